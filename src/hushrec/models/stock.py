"""What a model knows of its catalogue that no person's data has told it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hushrec.data.description import Description
from hushrec.data.runs import are_positions

_LISTS = ("placed", "retired")


@dataclass(frozen=True, repr=False)
class Stock:
    """Items at the positions `placed` have factors that were guessed from their `description`.

    Those that are `retired` are never listed, but still count in a history.
    """

    description: Description | None = None
    placed: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, np.intp))
    retired: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, np.intp))

    @classmethod
    def taken_from(cls, arrays: dict[str, np.ndarray], items: int) -> Stock:
        """Removes its own from a file's arrays. Raises ValueError or KeyError unless they fit."""
        placed, retired = (arrays.pop(name, np.zeros(0)).astype(np.intp) for name in _LISTS)
        if not (are_positions(placed, items) and are_positions(retired, items)):
            raise ValueError("the array placed or retired does not list distinct items in order")
        return cls(Description.taken_from(arrays, items), placed, retired)

    def arrays(self) -> dict[str, np.ndarray]:
        lists = {name: own.astype(np.int32) for name in _LISTS if len(own := getattr(self, name))}
        return lists | ({} if self.description is None else self.description.arrays())

    def on_offer(self, items: int) -> NDArray[np.bool_]:
        offered = np.ones(items, np.bool_)
        offered[self.retired] = False
        return offered
