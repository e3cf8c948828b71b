"""Carry on from an earlier model: weigh what it remembers against this run's readings.

A log either takes the place of the earlier one, as a longer one does, or adds to it, as a later month's does. One that
adds is a sample of everyone so far, so its sums are scaled up to them all.
"""

from dataclasses import dataclass

import numpy as np

from hushrec.models.memory import UNKNOWN, Matrix, Memory
from hushrec.privacy.budget import Reading, UnevenReading

ROUNDS = 2  # for factors, which start from where they were
FORGETTING = 1.35  # by which their variance grows in each, since earlier readings answered other questions
_CLEARLY_FEWER = 0.6  # of the earlier people. So small a log cannot be the earlier one, grown
_USUAL_DRIFT = 0.01
_USUAL_VOTE = 0.2  # what a person gives to one item's popularity


@dataclass
class Earlier:
    """`is_before` says that its rows all came before this run's, and then `fade` is what they still count for.

    `meet` sets the rest: `growth` leads from its sums to everyone's, and `widening` from this run's.
    """

    memory: Memory
    is_before: bool = False
    fade: float = 1.0
    growth: float = 1.0
    widening: float = 1.0
    drift: float = 0.0  # the variance of the change in a usual item's popularity, over its square

    @property
    def mu(self) -> float:
        """Of a run on everyone that would have known as much."""
        return self.memory.mu / self.growth

    def meet(self, people: float, sigma: float) -> float:
        """From a noisy count of this run's people, how many its sums will stand for."""
        before, people = self.memory.people, max(people, sigma)
        adds = self.is_before or people + 3 * sigma < _CLEARLY_FEWER * before
        # A log that takes another's place has as many people, unless the count clearly says otherwise.
        everyone = people + self.fade * before if adds else max(people, min(before, people + 2 * sigma))
        self.growth, self.widening = everyone / before, everyone / people if adds else 1.0
        return everyone

    def gain(self, before: Matrix, noise: Matrix | float, chance: Matrix, looks: int = ROUNDS) -> Matrix:
        """A reading's weight beside the estimate.

        `chance` is the variance that comes of having only so many people. Several `looks` at them do not lessen it.
        """
        if self.widening > 1:
            before = before + chance * self.widening / (self.widening - 1)
            noise = noise + looks * chance * self.widening
        return (before + 1e-30) / (before + noise + 1e-30)

    def popularity(self, reading: Reading) -> Reading:
        """Each item's, from both."""
        (new, sigma), memory = reading, self.memory
        noise, old = sigma**2 + 1e-12, self.growth * memory.popularity
        before, is_new = self.growth**2 * memory.popularity_variance, memory.popularity_variance > UNKNOWN / 2
        if is_new.any() and not is_new.all():  # one noisy reading must not put a new item ahead of all the rest
            usual = np.minimum(old[~is_new], np.quantile(old[~is_new], 0.99))
            old[is_new], before[is_new] = usual.mean(), usual.var() + before[~is_new].mean() + 0.01
        if self.widening == 1:
            old, before = self._since(old, before, new, noise)
        # An item that is further off than noise would take any has jumped, as one does when it first goes on sale.
        excess = np.maximum((new - old) ** 2 - (2 * np.log(len(old) + 1) + 5) * (before + noise), 0)
        before += excess * (is_new | (self.widening == 1))
        gain = self.gain(before, noise, _USUAL_VOTE * np.maximum(old, 1), looks=1)
        variance = (1 - gain) ** 2 * before + gain**2 * noise
        return UnevenReading.of(old + gain * (new - old), variance, float(np.sqrt(np.median(variance))))

    def _since(self, old: Matrix, variance: Matrix, new: Matrix, noise: float) -> tuple[Matrix, Matrix]:
        """What the old popularity says of today's. Its scale and drift are judged from how the two disagree."""
        clear = np.maximum(old - np.sqrt(variance), 0)
        weights = clear / (noise + variance + (0.3 * clear) ** 2)
        scale = float(np.clip((weights @ new + 20) / (weights @ (0.7 * clear + 0.3 * old) + 20), 0.1, 10))
        old, variance, clear = scale * old, scale**2 * variance, scale * clear
        squares, usual, self.drift = (new - old) ** 2, variance + noise, _USUAL_DRIFT
        for _ in range(3):
            spread = usual + self.drift * clear**2
            weights, excess = clear**2 / spread**2, np.minimum(squares, 12 * spread) - usual
            drift = (weights @ excess + 1 / _USUAL_DRIFT) / (weights @ clear**2 + _USUAL_DRIFT**-2)
            self.drift = float(np.clip(drift, 1e-4, 1))
        return old, variance + self.drift * clear**2
