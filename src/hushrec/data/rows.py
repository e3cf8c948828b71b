"""From a table's cells to ids and values. Logs, histories, pairs, catalogues, people and features all come this way."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.ids import Coded, Coder, id_cells
from hushrec.data.names import ID_KEYS, OTHER_HALF
from hushrec.data.origins import BadRows, Fault, Origin, Stretch
from hushrec.data.reading import Reading
from hushrec.data.tables import Batch, Parse, Positions, Table, check_height
from hushrec.data.times import parse_times, with_clock
from hushrec.data.values import as_text, joined, narrowed, parse_ratings, with_points
from hushrec.progress import Progress
from hushrec.threads import in_order

_SPACES = " \t\xa0\ufeff"


class Rows(NamedTuple):
    """`ids` has the user and the item. In `cells` the rating is a number, and the rest are as they were."""

    ids: dict[str, Coded]
    cells: dict[str, pl.Series]
    origin: Origin
    height: int


class Collector:
    """Joins cleaned batches and numbers their ids. `names` has each column's own, and `as_text` is for ids."""

    def __init__(self, names: dict[str, str], *, as_text: bool) -> None:
        self._names, self.height = names, 0
        self._coders = {key: Coder(key, as_text=as_text) for key in names if key in ID_KEYS}
        self._others = {key: list[pl.Series]() for key in names if key not in (*ID_KEYS, OTHER_HALF)}

    def add(self, cells: dict[str, pl.Series]) -> None:
        self.height += len(next(iter(cells.values())))
        for key, column in cells.items():
            (self._coders[key].add if key in ID_KEYS else self._others[key].append)(column)

    def finish(self, origin: Origin, bad: BadRows) -> Rows:
        """It keeps nothing."""
        finished = {key: self._coders.pop(key).finish() for key in list(self._coders)}
        ids = {key: coded for key, (coded, _) in finished.items()}
        cells = {key: joined(self._others.pop(key)).alias(self._names[key]) for key in list(self._others)}
        if (good := bad.sift([fault for _, faults in finished.values() for fault in faults], origin)) is None:
            return Rows(ids, cells, origin, self.height)
        ids, cells = {k: c.where(good) for k, c in ids.items()}, {k: c.filter(good) for k, c in cells.items()}
        return Rows(ids, cells, origin.take(np.flatnonzero(good)), int(good.sum()))


def read_rows(table: Table, positions: Positions, reading: Reading, *, header: bool) -> Rows:
    """Bad rows are refused, or skipped and counted.

    `positions` has each column under its role, or as `title`; one of attributes or features, under its own number.
    """
    collector = Collector(table.names_of(positions), as_text=table.is_grid)
    stretches, bad = list[Stretch](), BadRows(reading.skip_bad_rows)
    for batch in clean_batches(table, positions, reading, bad, header=header):
        stretches.append(batch.stretch)
        check_height(table.name, collector.height + len(batch.stretch.numbers))
        collector.add(batch.cells)
    rows = collector.finish(Origin(table.name, stretches), bad)
    bad.report(table.name, rows.height)
    return rows


def clean_batches(
    table: Table, positions: Positions, reading: Reading, bad: BadRows, *, header: bool
) -> Iterator[Batch]:
    """Without the rows that are empty, that repeat the header, or that can be seen to be `bad`."""
    progress, names = Progress(f"Reading {table.name}: block"), table.names_of(positions)
    may_recur = header and table.is_grid and len(table.names) > 1 and not any(map(str.isdecimal, names.values()))
    clean = partial(_cleaned, table, names if may_recur else None, reading)
    for batch, own in in_order(clean, table.batches(positions, header)):
        bad.include(own)
        yield batch
        progress()


def _cleaned(table: Table, header: dict[str, str] | None, reading: Reading, parse: Parse) -> tuple[Batch, BadRows]:
    batch = parse(bad := BadRows(reading.skip_bad_rows))
    batch = batch.where(_in_use(batch.cells, header))
    cells, origin, faults = dict(batch.cells), Origin(batch.stretch.name, [batch.stretch]), list[Fault]()
    has_commas = reading.has_commas(table.separator)
    for key in (key for key in ID_KEYS if key in cells):
        cells[key], own = id_cells(cells[key], origin, key, has_commas=has_commas)
        faults += own
    if "rating" in cells:
        ratings, own = parse_ratings(cells["rating"], origin, reading.decimal, has_commas=has_commas)
        cells["rating"], faults = pl.Series(ratings), faults + own
    if OTHER_HALF in cells:
        cells["timestamp"] = with_clock(
            *(as_text(c, origin, "times") for c in (cells["timestamp"], cells.pop(OTHER_HALF)))
        )
    elif "timestamp" in cells:
        cells["timestamp"] = narrowed(cells["timestamp"])
    if has_commas:
        cells |= {key: with_points(column) for key, column in cells.items() if key.isdecimal()}
    if "timestamp" in cells and bad.skip:
        # Always, and not only where times matter: one person's repeats must not decide if another's row is skipped.
        faults += [f for f in parse_times(cells["timestamp"], origin, reading.time_format)[1] if f.cure is None]
    return batch._replace(cells=cells).where(bad.sift(faults, origin)), bad


def _in_use(cells: dict[str, pl.Series], header: dict[str, str] | None) -> NDArray[np.bool_] | None:
    """Which rows are neither empty nor the header again, or None if all are. The first column rules out most."""
    key, first = next(iter(cells.items()))
    if first.dtype == pl.String:
        cell, name = pl.first(), header[key] if header else ""
        starts_so = cell.str.starts_with(name) | (cell == f"\ufeff{name}") if name else False
        suspects = (
            first.to_frame().select((cell < "!").fill_null(True) | cell.str.starts_with("---") | starts_so).to_series()
        )
    else:
        suspects = first.is_null()
    if not suspects.any():
        return None
    rows, is_empty, is_header = suspects.arg_true(), np.True_, np.bool_(header is not None)
    for key, column in cells.items():
        if (column := column.gather(rows)).dtype != pl.String:
            is_header &= False
        else:
            column = column.str.strip_chars(_SPACES).str.replace("^---+$", "").replace("", None)  # a ruled line
            is_header &= (column.fill_null("") == (header[key] if header else "")).to_numpy()
        is_empty &= column.is_null().to_numpy()
    in_use = np.ones(len(first), np.bool_)
    in_use[rows] = ~(is_empty | is_header)
    return in_use
