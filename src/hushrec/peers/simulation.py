"""One peer for each person, on one machine."""

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.peers.neighbours import Raters, everyones_deviations, means_of, part_to_send
from hushrec.peers.policy import USUAL_SENT
from hushrec.threads import in_order

_PEOPLE_IN_A_TASK = 128


def predict(
    true: Histories, shown: Histories, wanted: Histories, items: int, scale: tuple[float, float], k: int
) -> NDArray[np.float64]:
    """What each person would get for their `wanted` items by asking all the others. Only their own mean is `true`."""
    middle = sum(scale) / 2
    raters, questions = Raters.of(shown, means_of(shown, middle), items), part_to_send(shown, USUAL_SENT)

    def ask(first: int) -> NDArray[np.float64]:
        last = min(first + _PEOPLE_IN_A_TASK, wanted.people)
        return everyones_deviations(questions.between(first, last), wanted.between(first, last), first, raters, k)

    apart = np.concatenate(list(in_order(ask, range(0, wanted.people, _PEOPLE_IN_A_TASK))))
    return (means_of(true, middle)[wanted.owners()] + apart).clip(*scale)
