"""What the models that end with DP-SGD share. Nothing here imports PyTorch, which only training needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.errors import InputError
from hushrec.models.scorer import Arrays, Scorer, as_stored
from hushrec.privacy.budget import Reading
from hushrec.privacy.sampling import MOST_IN_A_BATCH

if TYPE_CHECKING:
    from torch import Tensor

    from hushrec.privacy.clipping import Tape

NETWORK = "network."  # starts the names of the arrays that are a network's parameters

_USUAL_PEOPLE, _USUAL_EVENTS = 3500, 45_000  # each gives a signal of 1: people at a mu of 1, and events with no noise
_STEPS_RANGE = (15, 300)
_ENOUGH_SIGMA, _MOST_EPOCHS = 3.5, 15
_VISITS_RANGE = (100_000, 500_000)  # the most that steps have in all: one to each person, within these limits
_MOST_LEARNING_RATE = 0.01


class Schedule(NamedTuple):
    """`rate` is a person's chance of being in a step, and `clip` the most length that their gradient keeps."""

    steps: int
    rate: float
    clip: float
    learning_rate: float

    @classmethod
    def suiting(cls, people: float, events: float, mu: float, clip: float, stride: float) -> Schedule:
        """`clip` and `stride` are those for a signal of 1. The stride is how far noise alone moves a parameter."""
        # Both noise and chance limit what can be learnt. Going further would fit either.
        signal = float(np.hypot(_USUAL_PEOPLE / (people * mu), _USUAL_EVENTS / events)) ** -1
        steps = int(np.clip(35 * signal, *_STEPS_RANGE))
        # With less noise in a step than this, sampling's privacy has a long tail, which costs much more noise.
        epochs = min(_ENOUGH_SIGMA * mu * steps**0.5, np.clip(people, *_VISITS_RANGE) / people, _MOST_EPOCHS)
        rate, learning_rate = min(epochs / steps, 1.0), min(stride * signal / steps**0.5, _MOST_LEARNING_RATE)
        return cls(steps, float(rate), clip * float(np.clip(signal, 1, 25)) ** 0.5, float(learning_rate))

    def on_everyone(self) -> Schedule:
        """As much work in fewer steps, for when sampling would add no privacy."""
        steps = max(round(self.steps * self.rate), 1)
        learning_rate = min(self.learning_rate * (self.steps / steps) ** 0.5, _MOST_LEARNING_RATE)
        return Schedule(steps, 1.0, self.clip, learning_rate)


class Pace(NamedTuple):
    """A parameter's weight in a person's length, and its multiple of the learning rate."""

    weight: float = 1.0
    speed: float = 1.0


class Student(ABC):
    """A network in training. It starts from the `arrays` of its rounds, which have `crowd_of`'s."""

    has_adversary = False

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = as_stored(arrays)
        self.people, self.events = self.arrays["crowd"].tolist()

    @abstractmethod
    def schedule(self, mu: float) -> Schedule:
        """For steps that may spend `mu`."""

    @abstractmethod
    def pace(self, name: str) -> Pace: ...

    @abstractmethod
    def batches(self, sample: Histories, generator: np.random.Generator) -> Iterator[Arrays]:
        """Arrays whose first axis is people. Nobody is in two batches, and what each has depends on nobody else."""

    @abstractmethod
    def learn(self, tape: Tape, batch: dict[str, Tensor]) -> None:
        """Run the batch forward and backward."""

    def respond(
        self,
        gradient_of: Callable[[Histories], np.ndarray],
        parameters: dict[str, Tensor],
        step: int,
        schedule: Schedule,
    ) -> np.ndarray | float:
        """An adversary's turn, which sees no people. It returns what to take from the step's noisy gradient."""
        return 0.0

    @abstractmethod
    def published(self, parameters: Arrays) -> Arrays:
        """The arrays of the model."""


class Deep(Scorer):
    """Its rounds give a start, and leave some of the budget to its student."""

    @staticmethod
    def refusing(cure: str) -> dict[str, str]:
        reason = f"its steps need a secret sample of people, which only a curator can draw. Use {cure}."
        return dict.fromkeys(("federated", "local"), reason)

    @classmethod
    def check_installed(cls) -> None:
        if not all(map(find_spec, ("torch", "dp_accounting"))):
            raise InputError(
                f"Training {cls.name} needs PyTorch and an accountant. In hushrec's folder, run"
                " pip install '.[deep]'. Using a trained model needs neither."
            )

    @classmethod
    @abstractmethod
    def student(cls, arrays: Arrays) -> Student: ...


def crowd_of(people: float, popularity: Reading) -> Arrays:
    """Noisy counts of people and of their items. Popularity adds up the roots of the lengths of histories."""
    roots = popularity.values[popularity.values > 2 * popularity.sigma].sum()
    return {"crowd": np.array([people, max(roots**2 / people, people)])}


def parameters_of(arrays: Arrays) -> Arrays:
    return {name.removeprefix(NETWORK): array for name, array in arrays.items() if name.startswith(NETWORK)}


def as_network(parameters: Arrays) -> Arrays:
    return {NETWORK + name: array for name, array in parameters.items()}


def groups(sizes: NDArray[np.integer], most: int) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """People of one size, other than 0, in groups whose sizes total `most` or less. `sampling` needs fixed cuts."""
    for size in np.unique(sizes[sizes > 0]).tolist():
        people, count = np.flatnonzero(sizes == size), int(np.clip(most // size, 1, MOST_IN_A_BATCH))
        for first in range(0, len(people), count):
            yield size, people[first : first + count]
