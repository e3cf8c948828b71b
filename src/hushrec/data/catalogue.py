"""The items that a model may name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.columns import Layout, bare_list, shown
from hushrec.data.formats.frames import listed
from hushrec.data.ids import Coded, clean_ids
from hushrec.data.names import ROLES, TITLE_NAMES, plain, usual_role
from hushrec.data.opening import open_table
from hushrec.data.origins import Origin
from hushrec.data.paths import Source
from hushrec.data.reading import USUAL, Reading
from hushrec.data.rows import read_rows
from hushrec.data.tables import Sought, Table
from hushrec.data.values import as_text
from hushrec.errors import InputError

_FEW_IDS, _QUICKLY_INDEXED = 2000, 20_000


@dataclass(frozen=True)
class Catalogue:
    """Distinct ids as text, sorted, so that neither their type nor their order tells of a log."""

    ids: pl.Series
    titles: pl.Series | None = None

    @classmethod
    def of(cls, distinct_ids: pl.Series, titles: pl.Series | None = None) -> tuple[Catalogue, NDArray[np.int32]]:
        """The catalogue, and the position in it of each of `distinct_ids`."""
        text = distinct_ids.cast(pl.String).rename("item")
        order = text.arg_sort().to_numpy()
        positions = np.empty(len(order), np.int32)
        positions[order] = np.arange(len(order))
        return cls(text, titles).take(order), positions

    @classmethod
    def checked(cls, ids: list[str], titles: list[str | None] | None = None) -> Catalogue:
        """From lists that were stored or sent. Raises ValueError or TypeError unless they are a catalogue's."""
        text = pl.Series("item", ids, pl.String)
        if text.has_nulls() or (text[1:] <= text[:-1]).any() or (titles is not None and len(titles) != len(text)):
            raise ValueError("its list of items is out of order, has one twice, or does not match its titles")
        return cls(text, None if titles is None else pl.Series(titles, dtype=pl.String))

    def as_lists(self) -> dict[str, list[str] | None]:
        """What `checked` takes."""
        return {"ids": self.ids.to_list(), "titles": None if self.titles is None else self.titles.to_list()}

    def __len__(self) -> int:
        return self._length

    @cached_property
    def _length(self) -> int:
        return len(self.ids)

    def take(self, positions: NDArray[np.integer]) -> Catalogue:
        return Catalogue(self.ids.gather(positions), None if self.titles is None else self.titles.gather(positions))

    def titled(self, name: str, positions: np.ndarray | pl.Series) -> list[pl.Series]:
        """A column of titles for a table, if there are any."""
        return [] if self.titles is None else [self.titles[positions].alias(name)]

    def joined(self, other: Catalogue) -> Catalogue:
        """The items of both, without titles."""
        return Catalogue.of(pl.concat([self.ids, other.ids]).unique())[0]

    def positions(self, ids: pl.Series) -> NDArray[np.int32]:
        """Where each id is, or -1."""
        if len(ids) > _FEW_IDS or len(self) > _QUICKLY_INDEXED:
            return find(ids, self.keys)
        return np.array(list(map(self.index.get, ids.cast(pl.String).to_list(), repeat(-1))), np.int32)

    @cached_property
    def index(self) -> dict[str, int]:
        return {key: position for position, key in enumerate(self.keys.to_list())}

    @cached_property
    def _index_of_numbers(self) -> dict[int, int]:
        numbers = self.keys.cast(pl.Int64, strict=False)
        positions = (numbers.cast(pl.String) == self.keys).arg_true()
        return dict(zip(numbers[positions].to_list(), positions.to_list(), strict=True))

    def numbered(self, ids: Sequence[str | int]) -> list[int]:
        """Where each clean id is. Each unknown one has a number of its own, past the end."""
        index: Mapping[Any, int] = self._index_of_numbers if ids and isinstance(ids[0], int) else self.index
        try:
            return list(map(index.__getitem__, ids))
        except KeyError:
            known, texts = self.index, list(map(str, ids))
        others = {
            text: number for number, text in enumerate(sorted({text for text in texts if text not in known}), len(self))
        }
        return [known[text] if text in known else others[text] for text in texts]

    @cached_property
    def keys(self) -> pl.Series:
        """The ids as they are read from a file. A stored model may have one such as 7.0, which is read as 7."""
        if (keys := clean_ids(self.ids)) is self.ids:
            return keys
        return keys.zip_with(~keys.is_duplicated(), self.ids)

    def positions_or_end(self, ids: pl.Series) -> NDArray[np.int32]:
        """Where each id is, or the position just past the end."""
        positions = self.positions(ids)
        positions[positions < 0] = len(self)
        return positions

    def ids_as(self, dtype: pl.DataType) -> pl.Series:
        """The ids as whole numbers, where the caller's are and no id would change; otherwise as text."""
        if (typed := self._typed.get(kind := dtype.base_type())) is None:
            casts = (self.ids.cast(each, strict=False) for each in (dtype, pl.Int64()) if dtype.is_integer())
            typed = self._typed[kind] = next((ids for ids in casts if ids.cast(pl.String).equals(self.ids)), self.ids)
        return typed

    @cached_property
    def _typed(self) -> dict[type, pl.Series]:
        return {}


def find(ids: pl.Series, among: pl.Series) -> NDArray[np.int32]:
    """The position of each id `among` distinct ids, or -1. Ids match as text: 7 is "7", and "007" is not."""
    known = among.cast(pl.String).to_frame("id").with_row_index("position")
    matched = ids.cast(pl.String).to_frame("id").join(known, on="id", how="left", maintain_order="left")
    return matched["position"].cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


def read_catalogue(source: Source, reading: Reading = USUAL) -> Catalogue:
    """Read items, and titles if there are any, from a file, a table or a plain list of ids."""
    table, layout = open_items(source, reading, "--items")
    ids, cells, origin, _ = read_rows(table, layout.positions, reading, header=layout.header)
    return catalogue_of(ids["item"], cells.get("title"), origin)


def catalogue_of(items: Coded, titles: pl.Series | None, origin: Origin) -> Catalogue:
    if titles is not None:
        titles = as_text(titles, origin, "titles").gather(np.unique(items.codes, return_index=True)[1])
        titles = titles.str.strip_chars()
    return Catalogue.of(items.ids, titles)[0]


def open_items(source: Source, reading: Reading, option: str) -> tuple[Table, Layout]:
    table = open_table(listed(source), reading, Sought(lambda row: any(map(_may_be_item, row))))
    return table, _item_layout(table, option)


def _may_be_item(name: str) -> bool:
    return usual_role(name) == "item" or plain(name) == "id"


def _item_layout(table: Table, option: str) -> Layout:
    is_movielens_log = table.separator == "::" and len(table.names) == len(ROLES)
    if is_movielens_log or (len(table.names) > 1 and "user" in map(usual_role, table.names)):
        raise InputError(
            f"{table.name} has a column of people, so it is a log and not a list of items. A list for {option}"
            " is published, and must not be made from people's histories."
        )
    names = [plain(name) for name in table.names]
    likely = [position for position, name in enumerate(names) if _may_be_item(name)]
    # Beside `track_id`, a column such as `artist` describes the item. Beside a bare `id`, it is a rival.
    named_item = [position for position in likely if names[position] in ("item", "itemid")]
    items = named_item or [position for position in likely if names[position][1:].endswith("id")] or likely
    if len(items) == 1:
        titles = [names.index(name) for name in TITLE_NAMES if name in names]
        return Layout({"item": items[0]} | ({"title": titles[0]} if titles else {}), header=True)
    if len(names) == 1:
        return bare_list(table)
    if not items and (table.separator == "::" or PurePath(table.name).name == "u.item"):
        return Layout({"item": 0, "title": 1}, header=False)
    raise InputError(
        f"{table.name} does not say which column holds the item ids. {shown(table)}\nGive it a header in which that"
        " column is named `item`, and any titles `title`."
    )
