"""The arrays that each query takes. A device checks them, since compiled loops do not check their indexes."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from hushrec.models.rounds import Query

MOST_BITS = 2**16
_MOST_WIDTH = 128  # a person's work grows with its square


class Shape(NamedTuple):
    """An array's type, and its sizes by name: `items` is the catalogue's, and the others need only agree."""

    dtype: type[np.generic]
    sizes: tuple[str, ...]


# For each item, its row in the arrays whose first size is `head`, or -1.
SLOTS = Shape(np.int32, ("items",))
BIT_SLOTS = Shape(np.int32, ("bits",))  # likewise, for each bit of a filter
HEAD_WEIGHTS = Shape(np.float32, ("head",))
HEAD_TABLE = Shape(np.float32, ("head", "width"))

_TAKEN: dict[str, dict[str, Shape]] = {}
_LIMITS: dict[str, Mapping[str, int]] = {}
GIVEN: dict[str, str] = {}
ORDERED: set[str] = set()


def takes(most: Mapping[str, int] | None = None, /, **shapes: Shape) -> Callable[[Query], Query]:
    """Declare a query's arrays. Its other public values are floats.

    `most` limits sizes by name, where a long history would otherwise take memory that a short one does not.
    """

    def declare(function: Query) -> Query:
        _TAKEN[function.__name__], _LIMITS[function.__name__] = shapes, most or {}
        return function

    return declare


def gives(rows: Literal["pairs", "bits"]) -> Callable[[Query], Query]:
    """Declare that a query's cells are for pairs of the head's items or for a filter's bits, and not for items."""

    def declare(function: Query) -> Query:
        GIVEN[function.__name__] = rows
        return function

    return declare


def in_order(function: Query) -> Query:
    """Declare that a query reads people's trails."""
    ORDERED.add(function.__name__)
    return function


def check_arrays(query: str, arrays: Mapping[str, np.ndarray], items: int, rows: Iterable[int]) -> None:
    """Raise ValueError unless every index that the query can follow, for any history, is inside its array.

    The `rows` of the round's sums are checked too, so that the work is no more than the run's items call for.
    """
    shapes, sizes = _TAKEN.get(query, {}), {"items": items}
    if arrays.keys() != shapes.keys():
        raise ValueError(f"{query} takes the arrays {sorted(shapes)}")
    for name, (dtype, names) in shapes.items():
        array = arrays[name]
        expected = tuple(sizes.setdefault(size, actual) for size, actual in zip(names, array.shape, strict=False))
        if array.dtype != dtype or array.ndim != len(names) or array.shape != expected or not array.size:
            raise ValueError(f"the array {name} has the wrong type or shape")
    for size, most in {"width": _MOST_WIDTH, "bits": MOST_BITS, **_LIMITS.get(query, {})}.items():
        if sizes.get(size, 1) > most:
            raise ValueError(f"an array's {size} is more than {most:,}")
    head = sizes.get("head", 1)
    allowed = {"pairs": (1, head * (head - 1) // 2), "bits": range(MOST_BITS + 1), "items": (1, items, head)}
    if not all(count in allowed[GIVEN.get(query, "items")] for count in rows):
        raise ValueError("a sum has the wrong number of rows")
    for name in (name for name, shape in shapes.items() if shape in (SLOTS, BIT_SLOTS)):
        if not np.array_equal(arrays[name][arrays[name] != -1], np.arange(head)):
            raise ValueError(f"the array {name} does not name each row once, in order")
