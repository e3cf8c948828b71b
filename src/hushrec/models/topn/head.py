"""The items that get factors, and the round that reads which of them are liked together."""

import numpy as np

from hushrec.models.census import averaged, floored, most_popular
from hushrec.models.memory import Matrix
from hushrec.models.rounds import Round, Rounds, Sum
from hushrec.models.scorer import slots_of
from hushrec.models.topn.query import co_likes
from hushrec.privacy.budget import Reading, UnevenReading


class Reader:
    """How a round of `co_likes` is put to people, and how large a model that leaves affordable."""

    most_items, most_axes = 20_000, 96
    margin = 1.1  # by which an item must stand out of the noise to be in the head

    def read(self, head: Head, current: Round) -> Rounds[Reading]:
        return (yield current)["co_likes"]


class Head:
    """Some of the items, on which people spend their whole length, and what is known of their popularity."""

    def __init__(self, popularity: Reading, count: int, boost: float, min_rating: float, reader: Reader) -> None:
        self._reader = reader
        self.items = most_popular(popularity, count)
        self.size = floored(popularity)[self.items]
        self.weights = self.size**-boost
        self._popularity, self._masses = popularity, Reading(np.zeros(len(self.items)), np.inf)
        self._public = {
            "min_rating": min_rating,
            "slots": slots_of(self.items, len(popularity.values)),
            "weights": self.weights.astype(np.float32),
            "chances": (self.size / self.size.sum()).astype(np.float32),
        }

    def ask(self, probes: Matrix, part: float, share: float, purpose: str) -> Rounds[Reading]:
        """Read co-occurrence times `probes`, and with `part` of people's squared length, each item's mass."""
        table = np.c_[np.zeros(len(probes)), probes * self.weights[:, None]].astype(np.float32, order="C")
        public = self._public | {"probes": table, "popularity_part": part}
        sums = {"co_likes": Sum(len(table), table.shape[1], share, purpose)}
        values, sigma = yield from self._reader.read(self, Round(co_likes.__name__, public, sums))
        self._masses = averaged(self._masses, Reading(values[:, 0] / np.sqrt(part), sigma / np.sqrt(part)))
        return Reading(values[:, 1:], sigma)

    def popularity(self) -> Reading:
        """Every item's popularity, improved by the masses. The deviation is that of the head's typical item."""
        first, second, variance = self._two_readings()
        values, variances = self._popularity.values.copy(), self._popularity.variances() + 1e-12
        gain = variances[self.items] / (variances[self.items] + variance + (0.03 * first) ** 2)
        values[self.items] += gain * (second - first)
        variances[self.items] *= 1 - gain
        return UnevenReading.of(values, variances, float(np.sqrt(np.average(variances[self.items], weights=self.size))))

    def mass(self) -> Matrix:
        """The weight that each item gets from people, improved by its popularity."""
        first, second, variance = self._two_readings()
        prior = self._popularity.variances()[self.items] + (0.1 * first) ** 2 + 1e-12
        estimate = first + (second - first) * prior / (prior + variance)
        return self.weights * np.maximum(estimate, 0.3 * np.sqrt(variance) + 1e-3)

    def _two_readings(self) -> tuple[Matrix, Matrix, Matrix]:
        """Popularity; the masses, which measure nearly the same thing, in its units; and their variance."""
        first = self._popularity.values[self.items]
        expected = self.weights * first
        unit = self.weights * max(float(expected @ self._masses.values / (expected @ expected + 1e-9)), 0.05)
        return first, self._masses.values / unit, (self._masses.sigma / unit) ** 2
