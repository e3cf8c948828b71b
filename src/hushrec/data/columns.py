"""Decide which column is the person, the item, the rating and the time.

Taking items for people would void the guarantee, so where there is doubt this refuses to guess.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

from hushrec.data.names import (
    ALL_ROLES,
    EVENT,
    ID_KEYS,
    OTHER_HALF,
    ROLES,
    may_be_event,
    may_be_time,
    plain,
    usual_role,
)
from hushrec.data.reading import Columns
from hushrec.data.tables import Positions, Row, Sought, Table
from hushrec.data.values import GAPS
from hushrec.errors import InputError

_ONE_PERSONS_CURE = "For one person's own ratings, leave the user out, as in --columns item,rating or ,film,stars."
_SKIP = ("", "_")
_MOVIELENS_100K_FILES = r"(u\.data|u[1-5ab]\.(base|test))(\.gz)?"
_NAME_OF_IDS = r"(?i:^(id|code)$|[_ ](id|no|nr)$|_code$)|[a-z](Id|ID|Code)$"
_NUMBER = r"\s*[-+]?[\d.]+\s*"


class Layout(NamedTuple):
    positions: Positions
    header: bool
    by_position: bool = False

    def label(self, table: Table, role: str) -> str:
        """This is published. A first line that was only inferred to be a header may hold someone's id."""
        position = self.positions[role]
        return f"column {position + 1}" if self.by_position else f"the column {table.names[position]!r}"

    def names(self, table: Table) -> dict[str, str]:
        """What each role's column is called, in the table's order. These are published too."""
        roles = sorted(self.positions.keys() - {OTHER_HALF, EVENT}, key=self.positions.__getitem__)
        return {role: role if self.by_position else table.names[self.positions[role]] for role in roles}


def entries_of(columns: Columns) -> tuple[list[str], bool]:
    """`columns` as --columns has it, and whether its entries say what each of the file's columns is."""
    if isinstance(columns, Mapping):
        if not set(columns) <= set(ALL_ROLES):
            raise InputError(f"`columns` as a dict leads from {', '.join(ALL_ROLES)} to the table's own names.")
        return [str(columns.get(role, "")) for role in (ALL_ROLES if EVENT in columns else ROLES)], False
    entries = [str(entry).strip() for entry in (columns.split(",") if isinstance(columns, str) else columns or ())]
    return entries, all(entry in (*ROLES, *_SKIP) for entry in entries)


def sought_in_log(columns: Columns, *, one_person: bool) -> Sought:
    entries, are_roles = entries_of(columns)
    given = {role: entry for role, entry in zip(ROLES, entries, strict=False) if entry not in _SKIP}
    is_log = not one_person or len(given) > 1
    if not are_roles and (names := {plain(entry) for entry in given.values() if not entry.isdecimal()}):
        return Sought(lambda row: 2 * len(names & set(map(plain, row))) > len(names), is_log)  # one may be mistyped
    if are_roles:
        positions = {entry: position for position, entry in enumerate(entries) if entry in ROLES}
    else:
        positions = {role: int(entry) - 1 for role, entry in given.items()}

    def could_be_row(row: Row) -> bool:
        """It has the ids, and no word for a rating."""
        if len(row) <= max(positions.values()) or not all(row[positions[k]].strip() for k in ID_KEYS if k in positions):
            return False
        return "rating" not in positions or not _is_word(row[positions["rating"]])

    needed = set(ID_KEYS[one_person:])
    return Sought(lambda row: needed <= set(map(usual_role, row)), is_log, could_be_row if positions else None)


def find_layout(table: Table, columns: Columns, roles: Sequence[str] = ROLES, *, one_person: bool = False) -> Layout:
    """Find `roles`. With `one_person`, a table that plainly has no person column is allowed to lack it."""
    if columns is None and one_person and len(table.names) == 1 and usual_role(table.names[0]) in (None, "item"):
        return bare_list(table)
    alone = f"\n{_ONE_PERSONS_CURE}" if one_person else ""
    if columns is None:
        layout = _by_usual_names(table, roles, alone)
        one_person = one_person and all(map(_is_of_one_person, table.names))
    else:
        entries, are_roles = entries_of(columns)
        layout = _by_roles(table, entries, roles) if are_roles else _by_entries(table, entries, roles)
    if EVENT in roles and EVENT not in layout.positions and layout.header and not layout.by_position:
        free = [p for p, name in enumerate(table.names) if may_be_event(name) and p not in layout.positions.values()]
        free = [p for p in free if plain(table.names[p]) not in ("type", "kind")] or free
        layout.positions.update({EVENT: free[0]} if len(free) == 1 else {})
    for role in ID_KEYS[one_person:]:
        if role not in layout.positions:
            raise InputError(f"{table.name} has no {role} column. {_cure(table)}{alone}")
    if table.separator_in_doubt and (not layout.header or sought_in_log(columns, one_person=False).could_be_row):
        raise InputError(
            f"{table.name}: its first row holds more than one kind of separator. Say which divides the columns, as"
            " in --separator tab."
        )
    if not layout.header and any(_is_word_above_numbers(table, p) for p in layout.positions.values()):
        own = _option([table.names[layout.positions[role]] if role in layout.positions else "" for role in ROLES])
        raise InputError(
            f"{table.name}, {table.first} looks like a header. If it is, give its names: {own}. If not, add one."
        )
    return layout


def _is_of_one_person(name: str) -> bool:
    """Any other column could be that of people."""
    return bool(usual_role(name)) or may_be_time(name) or may_be_event(name) or plain(name) == "title"


def bare_list(table: Table) -> Layout:
    """One column of items, with or without a header."""
    first = table.names[0]
    header = not table.is_grid or usual_role(first) == "item" or bool(re.search(_NAME_OF_IDS, first))
    if not header and _is_word_above_numbers(table, 0) and not re.search(r"\d", first):
        raise InputError(
            f"{table.name}, {table.first}: {first[:40]!r} could be a header or an id. Put `item` in its place, or"
            " above it."
        )
    return Layout({"item": 0}, header)


def _by_usual_names(table: Table, roles: Sequence[str], advice: str) -> Layout:
    found = [usual_role(name) for name in table.names]
    is_100k = table.separator == "\t" and re.fullmatch(_MOVIELENS_100K_FILES, PurePath(table.name).name)
    if (
        len(found) == len(ROLES)
        and (table.separator == "::" or is_100k)
        and not (any(found) and _is_word(table.names[2]))
    ):
        return Layout({role: ROLES.index(role) for role in roles if role != EVENT}, header=False, by_position=True)
    if table.is_grid and not any(found):
        raise InputError(f"{table.name} has no header that says which column is the person. {_cure(table)}{advice}")
    positions = {}
    for role in roles:
        matches = [position for position, other in enumerate(found) if other == role]
        if len(matches) > 1 and role != "timestamp":
            rivals = " and ".join(repr(table.names[position]) for position in matches)
            raise InputError(f"{table.name}: {rivals} could each be the {role}. {_cure(table)}")
        if matches:
            positions[role] = matches[0]
    times = [position for position, name in enumerate(table.names) if may_be_time(name)]
    if "timestamp" in roles and len(times) == 1:
        positions.setdefault("timestamp", times[0])
    halves = {plain(name): p for p, name in enumerate(table.names) if plain(name) in ("date", "time")}
    if len(halves) == 2 and positions.get("timestamp") in halves.values():
        positions[OTHER_HALF] = max(halves.values())
    return Layout(positions, header=True)


def _by_roles(table: Table, entries: Sequence[str], roles: Sequence[str]) -> Layout:
    """`entries` say what each column is, in the file's order."""
    named = [entry for entry in entries if entry not in _SKIP]
    if len(set(named)) < len(named):
        raise InputError(f"--columns {','.join(entries)} names a column twice.")
    positions = {role: entries.index(role) for role in named if role in roles}
    if all(role in table.names for role in positions):
        if (by_name := {role: table.names.index(role) for role in positions}) != positions:
            _refuse_doubtful_header(table, positions)
        return Layout(by_name, header=True)
    return _by_position(table, positions)


def _by_entries(table: Table, entries: Sequence[str], roles: Sequence[str]) -> Layout:
    """`entries` are the header's names, or positions from 1, for each of the roles in order."""
    if len(entries) > len(ALL_ROLES):
        raise InputError(f"--columns takes at most five names or positions, for {', '.join(ALL_ROLES)}.")
    given = {role: own for role, own in zip(ALL_ROLES, entries, strict=False) if role in roles and own not in _SKIP}
    are_numbers = all(entry.isdecimal() for entry in given.values())
    # Unnamed columns of pandas are called 0, 1, 2. In a file that line could as well be somebody's row.
    is_numbered = table.names == [str(number) for number in range(len(table.names))]
    if are_numbers and is_numbered and table.is_grid and "0" not in entries:
        raise InputError(f"{table.name}, {table.first} could be a header or a person's row. Give it a header of words.")
    if are_numbers and not is_numbered and "0" in entries:
        raise InputError(f"Positions in --columns count from 1. {_cure(table)}")
    by_position = are_numbers and not is_numbered
    positions = {role: int(entry) - 1 if by_position else _named(table, entry, role) for role, entry in given.items()}
    if len(set(positions.values())) < len(positions):
        raise InputError(f"--columns {','.join(entries)} names a column twice.")
    if by_position:
        return _by_position(table, positions)
    _refuse_swap(table, positions)
    return Layout(positions, header=True)


def _named(table: Table, entry: str, role: str) -> int:
    matches = [p for p, name in enumerate(table.names) if name == entry]
    matches = matches or [p for p, name in enumerate(table.names) if plain(name) == plain(entry)]
    if not matches and entry.isdecimal() and 0 < int(entry) <= len(table.names):
        return int(entry) - 1
    if len(matches) != 1:
        raise InputError(f"{table.name} needs exactly one column {entry!r}, for the {role} alone. {_cure(table)}")
    return matches[0]


def _by_position(table: Table, positions: Positions) -> Layout:
    if (last := max(positions.values(), default=0) + 1) > len(table.names):
        raise InputError(f"--columns lists {last} columns, but {table.name} has {len(table.names)}. {shown(table)}")
    _refuse_swap(table, positions)
    # An item may really be called `book`, so its cell alone does not make a header. No rating is a word.
    header = any(usual_role(table.names[position]) == role != "item" for role, position in positions.items())
    header = header or ("rating" in positions and all(_is_word(table.names[p]) for p in positions.values()))
    if header:
        _refuse_doubtful_header(table, positions)
    return Layout(positions, header=header or not table.is_grid, by_position=True)


def _refuse_doubtful_header(table: Table, positions: Positions) -> None:
    """If line 1 could be somebody's row at these positions, it must not decide how everyone else's rows are read."""
    if not table.is_grid or "user" not in positions or max(positions.values()) >= len(table.names):
        return
    words = (_is_word(table.names[positions[role]]) for role in ROLES[2:] if role in positions)
    if not (any(words) or any(_is_word_above_numbers(table, p) for p in range(len(table.names)))):
        raise InputError(
            f"{table.name}, {table.first} could be a header or a person's row. If it is a header, leave out --columns,"
            " or give its own names in the file's order. If it is a row, add a header."
        )


def _is_word(cell: str) -> bool:
    """Whether it is neither a number, a date nor empty."""
    return cell.strip().lower() not in GAPS and bool(re.match(r"\s*[^\W\d](?!.*\d{4})", cell))


def _is_word_above_numbers(table: Table, position: int) -> bool:
    """Whether a column starts as one with a header would."""
    first = table.names[position]
    below = [row[position] for row in table.head[1:] if position < len(row) and row[position].strip()]
    is_word = first.lower() not in GAPS and not re.fullmatch(r"[-+]?[\d.,]+", first)
    return is_word and bool(below) and all(re.fullmatch(_NUMBER, cell) for cell in below)


def _refuse_swap(table: Table, positions: Positions) -> None:
    for role, position in positions.items():
        if {role, usual_role(name := table.names[position])} == set(ID_KEYS):
            raise InputError(
                f"--columns would take the column {name!r} of {table.name} as the {role}, which swaps people and items."
                " Change the order, or rename the column if this is meant."
            )


def _cure(table: Table) -> str:
    return f"{shown(table)}\n{_advice(table)}"


def shown(table: Table) -> str:
    def line(row: Row) -> str:
        return "  " + " | ".join(cell.strip()[:24].replace("\n", " ") for cell in row[:12])

    rows = [row for row in table.head if any(row)][:4] or [table.names]
    return "\n".join(["Its first rows are:" if table.is_grid else "Its columns are:", *map(line, rows)])


def _advice(table: Table) -> str:
    """Options that can be pasted, one for each way to read the table."""
    if table.is_grid and len(table.names) == 1 and re.search(r"[,;\t]", table.names[0]):
        return "All of a row is in one cell. Split it into columns, or give the file that it was made from."
    if table.is_grid and not all(_is_word(name) for name in table.names if name):
        left, entries = list(ROLES), []
        for cell in table.names[:12]:
            entries.append(left.pop(0) if left and cell and (len(left) > 2 or not _is_word(cell)) else "_")
        swapped = [{"user": "item", "item": "user"}.get(entry, entry) for entry in entries]
        return (
            f"Add {_option(entries)} if the first column is the person, or"
            f" {_option(swapped)} if the second is, as in Amazon's files. The list says what each"
            " column is, with _ for one to leave out."
        )
    found = {role: [name for name in table.names if usual_role(name) == role] for role in ROLES}
    for role in ID_KEYS:  # a guess would be pasted, and budget spent on it
        found[role] = found[role] or [f"{role.upper()}_COLUMN"]
    varied = next((role for role in ROLES if len(found[role]) > 1), "user")
    ways = [[name if role == varied else next(iter(found[role]), "") for role in ROLES] for name in found[varied][:4]]
    return (
        "Add --columns with the names or positions of the user, item, rating and timestamp, in that order, such as"
        f" {' or '.join(map(_option, ways))}. The first is the person whom the guarantee protects."
    )


def _option(entries: Sequence[str]) -> str:
    return f"--columns {shlex.quote(','.join(entry[:80] for entry in entries).rstrip(',').removesuffix(',_'))}"
