"""Every model under every trust. By the audit's own bound, sound code fails each less than once in a million.

Of networks that share their steps and their student, one stands for the rest. `make audit` has them all.
"""

import math

import pytest
from kinds import PAIRINGS

import hushrec

ALIKE = ("Gru", "Transformer", "GanRatings")


@pytest.mark.usefixtures("few_steps")
@pytest.mark.parametrize("pairing", [each for each in PAIRINGS if not each.id.startswith(ALIKE)])
def test_the_claim_holds(pairing):
    kind, trust = pairing
    options = {"model": kind.name, "trust": trust, "scale": (1, 5) if kind.predicts_ratings else None}
    result = hushrec.audit(**options, epsilon=3, confidence=1 - 1e-6, runs=40, membership=False)
    assert result.passed, str(result)
    assert result.catches < math.inf  # so the test can fail
