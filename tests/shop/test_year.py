"""The example, at its full size."""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import hushrec

EXAMPLE = Path(__file__).parents[2] / "examples" / "shop" / "year.py"


def test_a_year_in_a_shop():
    """Hit rates are means over thousands of people, and their bound is over ten standard errors from what is usual."""
    done = subprocess.run([sys.executable, EXAMPLE, "shop"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    months = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(months) == 12
    assert all(month["spent"] <= 5 and month["failed"] == month["retired"] == 0 for month in months)
    assert all(later["answered"] > earlier["answered"] for earlier, later in pairwise(months))
    assert sum(month["hits"] for month in months) > 1.3 * sum(month["popular"] for month in months)
    assert sum(month["alike"] for month in months) > 60
    account, model = hushrec.budget("shop/shop.ledger", export=True), hushrec.load("shop/model.safetensors").inspect()
    assert (account.runs, account.records[-1].model_sha256, len(model["items"])) == (12, model["trained_as"], 50_000)
