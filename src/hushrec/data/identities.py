"""Which ids are one person's. The table is as private as the log, and each of its rows is about one id."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from hushrec.data.catalogue import find
from hushrec.data.columns import shown
from hushrec.data.formats.frames import listed
from hushrec.data.ids import clean_ids, id_cells, id_faults, is_placeholder
from hushrec.data.names import plain
from hushrec.data.opening import open_table
from hushrec.data.origins import refuse
from hushrec.data.paths import Source
from hushrec.data.reading import USUAL, Reading
from hushrec.data.rows import read_rows
from hushrec.data.tables import Sought
from hushrec.errors import InputError

_COLUMNS = ("id", "person")
_notes = logging.getLogger("hushrec")


@dataclass(frozen=True, repr=False)
class Identities:
    """Each of the distinct `ids` belongs to one of `persons`. Any other id is a person of that name.

    They are `apart` if some person's name is somebody else's id, as where both are numbered from 1.
    """

    name: str
    ids: pl.Series
    persons: pl.Series
    apart: bool

    def persons_of(self, ids: pl.Series) -> tuple[pl.Series, int]:
        """For clean ids. Also how many of them are listed."""
        text, places = ids.cast(pl.String), find(ids, self.ids)
        is_listed = pl.Series(places >= 0)
        if self.apart and len(doubtful := (others := text.filter(~is_listed)).filter(find(others, self._names) >= 0)):
            raise InputError(
                f"{self.name} does not list the id {doubtful[0]!r}, but has a person of that name, who may or may not"
                " be the same. Give that id a row."
            )
        return self.persons.gather(places.clip(0)).zip_with(is_listed, text), int(is_listed.sum())

    @cached_property
    def _names(self) -> pl.Series:
        return self.persons.unique()


def read_identities(source: Source, reading: Reading = USUAL) -> Identities:
    """From a table with the columns `id` and `person`, or a dict from one to the other."""
    if isinstance(source, Identities):
        return source
    if isinstance(source, dict):
        source = [dict(zip(_COLUMNS, pair, strict=True)) for pair in source.items()]
    table = open_table(listed(source), reading, Sought(lambda row: set(_COLUMNS) <= set(map(plain, row)), is_log=True))
    names = [plain(name) for name in table.names]
    if len(names) == len(_COLUMNS):  # the ids may be headed as in the log
        names = [name if name == "person" else "id" for name in names]
    if any(names.count(name) != 1 for name in _COLUMNS):
        raise InputError(f"{table.name} needs a header with the columns `id` and `person`. {shown(table)}")
    positions = {"user": names.index("id"), "person": names.index("person")}
    coded, cells, origin, _ = read_rows(table, positions, reading, header=True)
    has_commas = reading.has_commas(table.separator)
    persons, faults = id_cells(cells["person"], origin, "person", has_commas=has_commas)
    missing, rounded = id_faults(persons := clean_ids(persons.cast(pl.String).fill_null("")), "person")
    refuse([*(fault._replace(bad=fault.bad & fault.cells.is_not_null()) for fault in faults), rounded], origin)
    ids = coded["user"].ids.cast(pl.String).gather(coded["user"].codes)
    if (is_blank := missing.bad | is_placeholder(persons) | is_placeholder(ids)).any():
        _notes.warning(
            "%s rows of %s have a blank or a placeholder, such as %s. They join nobody.",
            *(f"{is_blank.sum():,}", table.name, origin.at(is_blank.arg_true()[0])),
        )
    pairs = pl.DataFrame({"id": ids, "person": persons}).with_row_index("row").filter(~is_blank)
    pairs = pairs.unique(list(_COLUMNS), keep="first", maintain_order=True)
    if not len(pairs):
        raise InputError(f"{table.name} gives no id a person.")
    if len(twice := pairs.filter(~pl.col("id").is_first_distinct())):
        raise InputError(
            f"{origin.at(twice['row'][0])}: the id {twice['id'][0]!r} has a second person. If they share it, leave its"
            " rows out of the log; if they are one, give all of their ids one name."
        )
    owners = find(pairs["person"], pairs["id"])
    crossed = np.flatnonzero((owners >= 0) & (pairs["person"].gather(owners.clip(0)) != pairs["person"]).to_numpy())
    if len(crossed):
        _notes.warning(
            "In %s, the person %r is also an id, of somebody else. They are taken to be two people: if they are one,"
            " give all of their ids one name.",
            *(table.name, pairs["person"][int(crossed[0])]),
        )
    return Identities(table.name, pairs["id"], pairs["person"], apart=bool(len(crossed)))
