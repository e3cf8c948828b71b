"""Draw what others see of profiles. A peer draws a block of one, and a simulation everyone's at once."""

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.peers.policy import Obfuscation
from hushrec.privacy.randomised_response import respond

_BLOCK_CELLS = 2**22


def obfuscate(rated: Histories, how: Obfuscation, items: int, random: np.random.Generator) -> Histories:
    """Decoys aside. `items` is the size of the catalogue, over all of which randomised response answers."""
    if how.epsilon_per_item is not None:
        return _responses(rated, how, how.epsilon_per_item, items, random)
    # A rating between the levels would stand out as true, since no substitute is one.
    ratings, (values, chances) = how.rounded(rated.ratings), how.substitutes()
    picked = how.is_target(ratings) & (random.random(len(ratings)) < (how.rate or 0))
    ratings[picked] = random.choice(values, np.count_nonzero(picked), p=chances)
    return rated._replace(ratings=ratings)


def decoys(
    shown: NDArray[np.float32], free: NDArray[np.integer], random: np.random.Generator
) -> tuple[NDArray[np.integer], NDArray[np.float32]]:
    """One of the `free` items for each shown rating, with the same values, so that no value marks a decoy."""
    count = min(len(shown), len(free))
    return random.choice(free, count, replace=False), random.permutation(shown)[:count]


def _responses(
    rated: Histories, how: Obfuscation, epsilon: float, items: int, random: np.random.Generator
) -> Histories:
    """The outcomes are "not rated", which is 0, and the scale's levels."""
    counts, shown_items, outcomes = [np.zeros(1, np.int64)], [], []
    for span in rated.spans(_BLOCK_CELLS, per_person=items):
        block = rated.between(*span)
        truth = np.zeros((block.people, items), np.uint8)
        truth[block.owners(), block.items] = how.level_of(block.ratings) + 1
        responses = respond(truth, len(how.levels) + 1, epsilon, random)
        counts.append(np.count_nonzero(responses, axis=1))
        shown_items.append(np.nonzero(responses)[1].astype(np.int32))
        outcomes.append(responses[responses > 0])
    starts = np.concatenate(counts).cumsum()
    return Histories(starts, np.concatenate(shown_items), how.levels[np.concatenate(outcomes) - 1])
