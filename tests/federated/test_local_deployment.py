"""A local run's server and devices as real processes, over TLS on loopback."""

import json
import shutil
from pathlib import Path

import pytest

import hushrec

FORMATS = Path(__file__).parents[1] / "formats"
LOCAL = {"trust": "local", "accept_elected": False}


def crowd(deployment, name, numbers, **changes):
    """All have the items 3 and 5."""
    options = LOCAL | {"epsilon": 10, "delay": 2} | changes
    devices = [(deployment.client_options(n) | options, {"5": 5, "3": 5}) for n in numbers]
    Path(f"{name}.json").write_text(json.dumps(devices))
    return deployment.launch(name, f"{Path(__file__).with_name('crowd.py')} {name}.json")


def test_devices_report_once_though_the_server_is_killed_and_a_rerun_is_free(deployment, cli):
    """A true item gets about 30 hits, and the false ones under 0.1 in all: the order is wrong once in 10^7."""
    deployment.start("--trust local --model popular --scale 1 5 --epsilon 10", devices=160, mergers=0)
    server, devices = deployment.server, crowd(deployment, "devices", range(160))
    server.wait_for("Round 1 is summed")
    server.kill()
    server.start()
    assert devices.process.wait(120) == 0, devices.said()
    assert "needs about 5,000 people, and the list of tokens has 160" in server.said()

    model = hushrec.load("device-0/model.safetensors")
    assert set(model.recommend([], 2)["item"]) == {"3", "5"}
    assert (model.privacy.trust, model.privacy.epsilon, model.privacy.delta) == ("local", 10, 0)
    assert model.privacy.estimates[0] == "reports used: about 160"
    assert "Also the server, even if it lies" in " ".join(str(model.privacy).split())
    assert (hushrec.budget().runs, hushrec.budget().epsilon_spent) == (1, 10)

    server.kill()
    options = "fed server --trust local --state server -o model --items items.csv --model popular --scale 1 5"
    assert "was begun with --epsilon 10" in cli(f"{options} --epsilon 9").err
    server.start("--run second")
    assert crowd(deployment, "again", range(160), token=None).process.wait(120) == 0
    assert hushrec.load("device-0/model.safetensors").recommend([]).equals(model.recommend([]))
    balances = [hushrec.budget(f"device-{number}/ledger.sqlite") for number in range(160)]
    assert {(balance.runs, balance.epsilon_spent, balance.delta) for balance in balances} == {(1, 10, 0)}


@pytest.mark.parametrize("model", ["topn", "mf --scale 1 5", "bloom --bits 64", "perturbed --scale 1 5"])
def test_the_commands_of_one_device(deployment, cli, model):
    deployment.start(f"--trust local --model {model} --epsilon 4", devices=1, mergers=0)
    Path("history.csv").write_text("item,rating\n3,5\n")
    done = cli(
        f"fed client history.csv --trust local --state device --epsilon 4 --server {deployment.server.url}"
        f" --ca server/certificate.pem --token {deployment.tokens[0]} --delay 0.2 -n 3"
    )
    assert (done.status, len(done.rows)) == (0, 3)
    assert "spent epsilon 4 of its cap of 4, at delta 0" in done.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--trust local --epsilon 4", "tokens come first"),
        ("--trust local --epsilon inf", "as they are"),
        ("--trust local --epsilon 4 --elect 2", "no mergers"),
        ("--trust local --epsilon 4 --model knn", "cannot run under --trust local"),
        ("--trust central --epsilon 4", "federated or local"),
    ],
)
def test_bad_options_spend_nothing(cli, options, cause):
    Path("items.csv").write_text("item\n1\n")
    assert cause in cli(f"fed server --state server -o model --items items.csv --port 0 {options}").err
    assert hushrec.budget().runs == 0


def test_state_of_format_1_resumes_its_run(deployment):
    """Of two devices, one had answered, and this one had stored its report but not sent it, when all were killed."""
    shutil.copytree(FORMATS / "local-1", ".", dirs_exist_ok=True)
    options = "--trust local --model popular --scale 1 5 --epsilon 20 --deadline 1 --min-devices 2"
    deployment.start(options, devices=1, mergers=0, items=range(4))
    with deployment.client(0, state="device", token=None, epsilon=20, **LOCAL) as client:
        assert client.train({}).scorer.popularity == pytest.approx([0, 1, 1, 0], abs=0.01)
        assert (client.spent().runs, client.spent().epsilon_spent) == (1, 20)
