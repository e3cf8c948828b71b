"""What a log's layout says, before any row is read. It counts as public."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hushrec.data.columns import Layout, find_layout, sought_in_log
from hushrec.data.names import EVENT, ID_KEYS, ROLES, may_be_event, usual_role
from hushrec.data.opening import open_table
from hushrec.data.paths import Source, is_path
from hushrec.data.reading import Reading
from hushrec.data.tables import Table
from hushrec.errors import InputError

_notes = logging.getLogger("hushrec")


@dataclass(frozen=True)
class Heading:
    """`column_names` has what each role's column is called."""

    name: str
    has_ratings: bool
    has_times: bool
    has_events: bool
    person_column: str | None
    person_header: str | None
    unread_columns: list[str]
    column_names: dict[str, str]

    @property
    def is_one_person(self) -> bool:
        """Whether it came with no person column."""
        return self.person_column is None

    def warn_if_untimed(self) -> None:
        if not self.has_times:
            cure = f" If one of {self.unread_columns} is the time, name it with --columns." * bool(self.unread_columns)
            _notes.warning("%s has no timestamp column, so its rows are taken to be in order.%s", self.name, cure)


class OpenLog(NamedTuple):
    table: Table
    layout: Layout
    heading: Heading


def open_log(
    data: Source, reading: Reading, roles: Sequence[str] = ROLES, *, one_person: bool, is_second: bool = False
) -> OpenLog:
    """It may be `one_person`'s. A command's second log may have the first's `columns`, or the usual ones."""
    table = open_table(data, reading, sought_in_log(reading.columns, one_person=one_person))
    try:
        layout = find_layout(table, reading.columns, roles, one_person=one_person)
    except InputError:
        if not (is_second and set(ID_KEYS) <= set(map(usual_role, table.names))):
            raise
        layout = find_layout(table, None, roles, one_person=one_person)
    positions = layout.positions
    if not one_person or (is_path(data) and "user" in positions):
        taken = ", ".join(f"{role} is {layout.label(table, role)}" for role in positions)
        start = f", from {table.first}" * (table.first.split()[-1] != "1")
        _notes.info("%s%s: %s.", table.name, start, taken)
    unknown = [name for p, name in enumerate(table.names) if not (p in positions.values() or name == "title")]
    unknown = [name for name in unknown if name][:12] if reading.columns is None and layout.header else []
    if "rating" in roles and "rating" not in positions and (kinds := list(filter(may_be_event, unknown))):
        _notes.warning(
            "Each row of %s is a like, whatever its %r. A model that is trained with --event-weights tells them apart.",
            *(table.name, kinds[0]),
        )
    elif "rating" in roles and "rating" not in positions and unknown:
        _notes.warning(
            "%s has no rating column, so each row is a like. If one of %s is, name it with --columns.",
            table.name,
            unknown,
        )
    heading = Heading(
        name=table.name,
        has_ratings="rating" in positions,
        has_times="timestamp" in positions,
        has_events=EVENT in positions,
        person_column=layout.label(table, "user") if "user" in positions else None,
        person_header=table.names[positions["user"]] if "user" in positions and layout.header else None,
        unread_columns=unknown,
        column_names=layout.names(table),
    )
    return OpenLog(table, layout, heading)
