import subprocess
import sys
from pathlib import Path

import pytest

import hushrec

FORMATS = Path(__file__).parents[1] / "formats"
PROGRAM = """
import sys
sys.modules.update(torch=None, dp_accounting=None)
import hushrec
from hushrec.cli.main import main

for name in ("rnn", "gru", "transformer", "hybrid-topn", "hybrid-ratings"):
    assert len(hushrec.load(f"{sys.argv[1]}/{name}-2.safetensors").recommend({0: 5, 8: 4})) == 10
assert main("train log.csv -o model --epsilon 5 --model markov".split()) == 0
sys.exit(main("train log.csv -o model --epsilon 5 --model transformer".split()))
"""


def test_only_training_a_deep_model_needs_it(walks):
    walks.write_csv("log.csv")
    done = subprocess.run([sys.executable, "-c", PROGRAM, FORMATS], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "pip install '.[deep]'" in done.stderr.splitlines()[-1], done.stderr
    assert hushrec.budget().runs == 1


@pytest.mark.parametrize("trust", ["federated --elect 2", "local"])
def test_no_device_is_asked_for_a_sampled_step(cli, trust):
    Path("items.csv").write_text("item\n1\n2\n")
    outcome = cli(f"fed server --state state -o model --model gru --epsilon 5 --items items.csv --trust {trust}")
    assert "secret sample" in outcome.err
