"""The parties of a local run, who are only the devices, and how many of them a budget needs."""

import math
from dataclasses import dataclass
from typing import ClassVar

from hushrec.models.scorer import Scorer
from hushrec.privacy.randomisers import BitFlips, PrivUnit
from hushrec.privacy.statement import Parties

_ITEMS_THAT_COUNT = (500, 10_000)  # outside this range, the leading items' share depends little on the catalogue
_DRAWING_VARIANCE = 0.05  # what is left of a set's noise at any epsilon, since few of its members are reported


@dataclass(frozen=True)
class Local:
    trust: ClassVar[str] = "local"
    simulated: bool

    def parties(self) -> Parties:
        return Parties("simulated" if self.simulated else "none", 0, 0)


def effective_mu(epsilon: float, people: int) -> float:
    """The mu at which a curator's sums would be as noisy as these people's reports. Models plan by it."""
    return 1 / math.sqrt(max(people, 1) * PrivUnit(epsilon).variance)


def people_needed(kind: type[Scorer], epsilon: float, items: int) -> float:
    """A rule of thumb, from public facts alone, for getting most of what the model could learn with no privacy."""
    variance = BitFlips(epsilon).variance + _DRAWING_VARIANCE if kind.only_counts else PrivUnit(epsilon).variance
    return kind.reports_per_item * min(max(items, _ITEMS_THAT_COUNT[0]), _ITEMS_THAT_COUNT[1]) * variance
