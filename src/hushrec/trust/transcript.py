"""What a run's guarantee covers besides the model file. Only an audit asks for it."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hushrec.models.rounds import Round
from hushrec.privacy.budget import Reading

if TYPE_CHECKING:
    from hushrec.trust.descent import Descent
    from hushrec.trust.federated.messages import Call
    from hushrec.trust.local.questions import Question


@dataclass
class Transcript:
    """In a federated run, `sums` lack the noise of the server and of those who may collude with it.

    `reports` are each question's, with the numbers of their senders among those `seated`. `steps` have each noisy
    gradient, after the descent that it was taken from.
    """

    sums: list[tuple[Round, dict[str, Reading]]] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    reports: list[tuple[Question, NDArray[np.intp], NDArray[np.uint8]]] = field(default_factory=list)
    seated: NDArray[np.intp] | None = None
    steps: list[tuple[Descent, NDArray[np.float64]]] = field(default_factory=list)

    def add_sums(self, current: Round, readings: Mapping[str, Reading]) -> None:
        self.sums.append(deepcopy((current, dict(readings))))
