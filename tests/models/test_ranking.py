import numpy as np
import pytest

from hushrec.data.histories import Histories
from hushrec.models.popular import Popular
from hushrec.models.ranking import Ranker
from hushrec.models.scorer import without_factors


@pytest.mark.parametrize("n", [1, 2, 7, 300, 500])
def test_a_list_is_a_stable_sort_of_the_unseen_items(n):
    random = np.random.default_rng(n)
    scores, seen = random.choice([-2, -0.5, -0.0, 0, 1e-30, 0.5, 1], 400), np.arange(0, 400, 9, dtype=np.int32)
    block = Histories(np.array([0, len(seen)]), seen, np.ones(len(seen), np.float32))
    listed = Ranker(Popular(without_factors(scores), len(scores))).top(block, n, allow_seen=False).items[0].tolist()
    expected = [item for item in np.argsort(-scores, kind="stable") if item not in seen]
    assert listed == [*expected, *[-1] * n][:n]
