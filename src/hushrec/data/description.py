"""Items' public features, in the form in which a model keeps them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hushrec.data.runs import Runs, spread

if TYPE_CHECKING:
    from scipy import sparse

_PREFIX = "features."


@dataclass(frozen=True, repr=False)
class Description:
    """For each item, a row of `numbers` and a run of `tokens`, which have the `weights` beside them."""

    numbers: NDArray[np.float32]
    tokens: Runs
    weights: NDArray[np.float32]

    @classmethod
    def taken_from(cls, arrays: dict[str, np.ndarray], items: int) -> Description | None:
        """Removes its own from a file's arrays. Raises ValueError or KeyError unless they fit together."""
        if f"{_PREFIX}numbers" not in arrays:
            return None
        types = {"numbers": np.float32, "starts": np.int64, "tokens": np.int32, "weights": np.float32}
        numbers, starts, tokens, weights = (arrays.pop(_PREFIX + name).astype(kind) for name, kind in types.items())
        fits = (
            (numbers.ndim, len(numbers), starts.shape) == (2, items, (items + 1,))
            and tokens.shape == weights.shape == (starts[-1],)
            and np.all(np.diff(starts, prepend=0) >= 0)
            and starts[0] == 0
            and tokens.min(initial=0) >= 0
            and np.isfinite(numbers).all()
            and np.isfinite(weights).all()
        )
        if not fits:
            raise ValueError("the arrays of its features do not fit together")
        return cls(numbers, Runs(starts, tokens), weights)

    def arrays(self) -> dict[str, np.ndarray]:
        own = {"numbers": self.numbers, "starts": self.tokens.starts, "tokens": self.tokens.values}
        return {
            _PREFIX + name: np.ascontiguousarray(array) for name, array in (own | {"weights": self.weights}).items()
        }

    def take(self, items: NDArray[np.integer]) -> Description:
        """Of these items, among which -1 has no features."""
        starts, places = spread(self.tokens.starts, items)
        numbers = self.numbers[items] * (items >= 0)[:, None]
        return Description(numbers, Runs(starts, self.tokens.values[places]), self.weights[places])

    def token_matrix(self) -> sparse.csr_array:
        """With a column for each token that is used."""
        from scipy import sparse  # slow to load, and scoring does without it

        used, columns = np.unique(self.tokens.values, return_inverse=True)
        return sparse.csr_array((self.weights, columns, self.tokens.starts), shape=(len(self.numbers), len(used)))

    @cached_property
    def lengths(self) -> NDArray[np.float64]:
        """0 for an item of which nothing is said."""
        squares = np.bincount(self._owners, self.weights**2, len(self.numbers))
        return np.sqrt(squares + np.einsum("ij,ij->i", self.numbers, self.numbers))

    def cosines(self, item: int) -> NDArray[np.float64]:
        """How like that one each item is."""
        own, products = slice(*self.tokens.starts[item : item + 2]), (self.numbers @ self.numbers[item]).astype(float)
        order, tokens = self._by_token
        for token, weight in zip(self.tokens.values[own], self.weights[own], strict=True):
            sharing = order[np.searchsorted(tokens, token) : np.searchsorted(tokens, token, "right")]
            products[self._owners[sharing]] += weight * self.weights[sharing]
        return products / (self.lengths * self.lengths[item] + 1e-30)

    @cached_property
    def _owners(self) -> NDArray[np.int64]:
        return self.tokens.owners()

    @cached_property
    def _by_token(self) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
        return (order := np.argsort(self.tokens.values)), self.tokens.values[order]
