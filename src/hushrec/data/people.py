"""People's own attributes, which are as private as their histories.

No list of the values that occur is made, since it would show a rare one. Each value is hashed to one of a fixed
number of buckets, its traits, by that cell and its column's name alone.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.catalogue import find
from hushrec.data.formats.frames import listed
from hushrec.data.names import ROW_NUMBERS, plain, usual_role
from hushrec.data.opening import open_table
from hushrec.data.paths import Source
from hushrec.data.reading import USUAL, Reading
from hushrec.data.rows import read_rows
from hushrec.data.runs import Runs
from hushrec.data.tables import Row, Sought, Table
from hushrec.data.tokens import parts_of
from hushrec.errors import InputError

TRAITS = 2**14
_BANDS = (2, 5)  # to each factor of e, so that numbers which are close share traits


@dataclass(frozen=True, repr=False)
class People:
    """`users` is None for one person's attributes, given with no id."""

    name: str
    users: pl.Series | None
    traits: Runs

    def traits_of(self, users: pl.Series, *, lone: bool = False) -> Runs:
        """A `lone` person has no id, and is whoever is listed. One who is not listed has no traits."""
        if self.users is not None and not lone:
            return self.traits.take(find(users, self.users))
        self.check_named(len(users))
        if len(self.traits.starts) > 2:
            raise InputError(f"{self.name} has several people, and the history has no user column to say whose it is.")
        return self.traits.take(np.full(len(users), len(self.traits.starts) - 2))

    def check_named(self, people: int) -> None:
        if self.users is None and people > 1:
            raise InputError(f"{self.name} has no user column, but there are several people.")

    def mismatch(self, user: object, name: str) -> str:
        theirs = f", whose first is {str(self.users[0])!r}" if self.users is not None and len(self.users) else ""
        return f"Nobody in {name}, such as {str(user)!r}, has attributes in {self.name}{theirs}. Ids match as text."


@dataclass(frozen=True, repr=False)
class Attributes:
    """A table of people as it was given: for each column its `parts`, and for each row its owner among the `users`."""

    name: str
    users: pl.Series | None
    owners: NDArray[np.int32]
    labels: list[str]
    keys: list[str]  # of the columns, in hashes
    parts: list[pl.DataFrame]

    def places_in(self, users: pl.Series, name: str) -> NDArray[np.int32]:
        """Where each of its people is among the `users` of the log `name`, or -1. Some must be there."""
        places = np.full(1, -1, np.int32) if self.users is None else find(self.users, users)
        if not (places >= 0).any():
            raise InputError(self.people().mismatch(users[0], name))
        return places

    def people(self) -> People:
        tokens = pl.concat(map(_tokens, self.keys, self.parts, strict=True))
        distinct = tokens["token"].unique()
        hashes = pl.Series([zlib.crc32(token.encode()) % TRAITS for token in distinct], dtype=pl.Int64)
        buckets = hashes.to_numpy()[find(tokens["token"], distinct)]
        pairs = np.unique(self.owners[tokens["row"].to_numpy()].astype(np.int64) * TRAITS + buckets)
        starts = np.searchsorted(pairs, TRAITS * np.arange(2 if self.users is None else len(self.users) + 1))
        return People(self.name, self.users, Runs(starts, (pairs % TRAITS).astype(np.int32)))


def read_people(source: Source, reading: Reading = USUAL, user_column: str | None = None) -> People:
    return source if isinstance(source, People) else read_attributes(source, reading, user_column).people()


def read_attributes(source: Source, reading: Reading, user_column: str | None) -> Attributes:
    """A table with a row for each person, or one person's dict. `user_column` is the log's own name for its people."""

    def is_header(row: Row) -> bool:
        return any(name.strip() == user_column or usual_role(name) == "user" or plain(name) == "id" for name in row)

    table = open_table(listed([source] if isinstance(source, Mapping) else source), reading, Sought(is_header))
    user, header = _layout(table, user_column)
    names = [plain(name) if header else str(position) for position, name in enumerate(table.names)]
    if not (kept := [p for p, name in enumerate(names) if p != user and name not in ROW_NUMBERS]):
        raise InputError(f"{table.name} has no column of attributes beside the user's.")
    positions = ({} if user is None else {"user": user}) | {str(position): position for position in kept}
    ids, cells, origin, _ = read_rows(table, positions, reading, header=header)
    if user is None and len(cells[str(kept[0])]) > 1:
        raise InputError(f"{table.name} does not say whose rows they are. Give it a header, with a column `user`.")
    users, codes = ids.get("user") or (None, np.zeros(1, np.int32))
    labels = [table.names[p] if header and table.names.count(table.names[p]) == 1 else f"column {p + 1}" for p in kept]
    parts = [parts_of(column, origin) for column in cells.values()]
    return Attributes(table.name, users, codes, labels, [names[p] for p in kept], parts)


def _layout(table: Table, user_column: str | None) -> tuple[int | None, bool]:
    """The position of the user's id, if there is one, and whether there is a header."""
    roles, names = [usual_role(name) for name in table.names], [plain(name) for name in table.names]
    if table.separator == "::" or PurePath(table.name).name == "u.user":
        if user_column in table.names or "user" in roles or "id" in names:  # someone's values would name the columns
            raise InputError(
                f"{table.name}, {table.first} looks like a header, which a file in MovieLens's form does not have."
                " Save it as CSV, with a header."
            )
        return 0, False
    if user_column in table.names:
        return table.names.index(user_column), True
    users = [position for position, role in enumerate(roles) if role == "user"]
    if len(users) > 1:
        rivals = " and ".join(repr(table.names[position]) for position in users)
        raise InputError(f"{table.name}: {rivals} could each be the user. Name that column as the log does.")
    if users or "id" in names:
        return users[0] if users else names.index("id"), True
    return None, True


def _tokens(name: str, parts: pl.DataFrame) -> pl.DataFrame:
    number = pl.col("number")
    bands = [pl.format(f"{n}~{{}}", (number.sign() * number.abs().log1p() * n).floor().cast(pl.Int32)) for n in _BANDS]
    kinds = [pl.coalesce(number.cast(pl.String), "text"), *bands]
    return pl.concat(parts.select("row", token=pl.lit(f"{name}=") + kind) for kind in kinds).drop_nulls()
