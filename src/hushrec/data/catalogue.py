"""The items that a model may name."""

from collections.abc import Set
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.columns import ROLES, Layout, plain, usual_role
from hushrec.data.tables import Source, Table, open_table
from hushrec.data.values import encode_ids
from hushrec.defaults import ENCODING
from hushrec.errors import InputError

_TITLE_NAMES = ("title", "movietitle", "booktitle", "name", "productname", "itemname")


@dataclass(frozen=True)
class Catalogue:
    """Distinct ids as text, sorted, so that neither their type nor their order tells of a log."""

    ids: pl.Series
    titles: pl.Series | None = None

    @classmethod
    def of(cls, distinct_ids: pl.Series, titles: pl.Series | None = None) -> tuple["Catalogue", NDArray[np.int32]]:
        """The catalogue, and the position in it of each of `distinct_ids`."""
        text = distinct_ids.cast(pl.String).rename("item")
        order = text.arg_sort().to_numpy()
        positions = np.empty(len(order), np.int32)
        positions[order] = np.arange(len(order))
        return cls(text, titles).take(order), positions

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, positions: NDArray[np.integer]) -> "Catalogue":
        return Catalogue(self.ids.gather(positions), None if self.titles is None else self.titles.gather(positions))

    def positions(self, ids: pl.Series) -> NDArray[np.int32]:
        """Where each id is, or -1."""
        return find(ids, self.ids)

    def positions_or_end(self, ids: pl.Series) -> NDArray[np.int32]:
        """Where each id is, or the position just past the end."""
        positions = self.positions(ids)
        positions[positions < 0] = len(self)
        return positions

    def ids_as(self, dtype: pl.DataType) -> pl.Series:
        """The ids as whole numbers, where the caller's are and no id would change; otherwise as text."""
        if dtype.is_integer():
            for candidate in (dtype, pl.Int64()):
                numbers = self.ids.cast(candidate, strict=False)
                if numbers.cast(pl.String).equals(self.ids):
                    return numbers
        return self.ids


def find(ids: pl.Series, among: pl.Series) -> NDArray[np.int32]:
    """The position of each id `among` distinct ids, or -1. Ids match as text: 7 is "7", and "007" is not."""
    known = among.cast(pl.String).to_frame("id").with_row_index("position")
    matched = ids.cast(pl.String).to_frame("id").join(known, on="id", how="left", maintain_order="left")
    return matched["position"].cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


def read_catalogue(source: Source, encoding: str = ENCODING) -> Catalogue:
    """Read items, and titles if there are any, from a file, a table or a plain list of ids."""
    if isinstance(source, Catalogue):
        return source
    if isinstance(source, list | tuple | range | Set) or len(getattr(source, "shape", ())) == 1:
        source = pl.DataFrame({"item": pl.Series(list(source), strict=False)})
    table = open_table(source, encoding)
    layout = _layout(table)
    cells, origin = table.columns(layout.positions, header=layout.header)
    ids, codes = encode_ids(cells["item"], origin, "item")
    titles = cells.get("title")
    if titles is not None:
        titles = titles.cast(pl.String).gather(np.unique(codes, return_index=True)[1])
    return Catalogue.of(ids, titles)[0]


def _layout(table: Table) -> Layout:
    is_movielens_log = table.separator == "::" and len(table.names) == len(ROLES)
    if is_movielens_log or (len(table.names) > 1 and "user" in map(usual_role, table.names)):
        raise InputError(
            f"{table.name} has a column of people, so it is a log and not a list of items. A list for --items is"
            " published, and must not be made from people's histories."
        )
    names = [plain(name) for name in table.names]
    items = [position for position, name in enumerate(table.names) if usual_role(name) == "item"]
    # Beside an id, a column such as `artist` describes the item.
    items = (
        [p for p in items if names[p] in ("item", "itemid")] or [p for p in items if names[p].endswith("id")] or items
    )
    items = items or [position for position, name in enumerate(names) if name == "id"]
    if len(items) == 1:
        titles = [names.index(name) for name in _TITLE_NAMES if name in names]
        return Layout({"item": items[0]} | ({"title": titles[0]} if titles else {}), header=True)
    if len(names) == 1:
        return Layout({"item": 0}, header=not table.is_text or _is_word_above_numbers(table.frame.to_series()))
    if not items and (table.separator == "::" or PurePath(table.name).name == "u.item"):
        return Layout({"item": 0, "title": 1}, header=False)
    raise InputError(
        f"{table.name} does not say which column holds the item ids. Give it a header in which that column is"
        " named `item`, and any titles `title`."
    )


def _is_word_above_numbers(cells: pl.Series) -> bool:
    is_number = cells.str.contains(r"^\s*\d+\s*$").drop_nulls()
    return len(is_number) > 1 and not is_number[0] and is_number[1:].all()
