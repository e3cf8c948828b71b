"""A killed run goes on from its checkpoint, for no more budget, and the checkpoint gives nothing away."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from journeys import RING, hit_rate, ring_walks
from processes import Process, eventually

import hushrec
from hushrec import checkpoint, fitting
from hushrec.models import file
from hushrec.models.deep import Schedule
from hushrec.privacy import noise
from hushrec.privacy.sampling import SampledSteps
from hushrec.trust import central
from hushrec.trust.descent import Descent

OPTIONS = {"model": "rnn", "epsilon": 5, "items": range(RING), "output": "model"}
SAVED, STEPS = Path("model.checkpoint"), 6
STORED = Path(__file__).parents[1] / "formats" / "checkpoint-1"
EAGER = """
import time, hushrec.checkpoint, hushrec.cli.main
hushrec.checkpoint.Checkpoint.is_due = lambda _: time.sleep(0.5) or True
hushrec.cli.main.main()
"""


@pytest.fixture
def steps(monkeypatch):
    """Each step that is published, in runs of six that keep a checkpoint after each."""
    published, publish = [], SampledSteps.publish
    monkeypatch.setattr(Schedule, "suiting", lambda *_, **__: Schedule(STEPS, 1.0, 1.0, 1e-3))
    monkeypatch.setattr(checkpoint, "_SECONDS_BETWEEN", 0)
    monkeypatch.setattr(SampledSteps, "publish", lambda *arguments: published.append(1) or publish(*arguments))
    return published


@pytest.fixture
def log(walks):
    return walks.head(6000)


def killed(log, owner, name, calls, **options):
    """Stop a run as it makes that many calls and one more."""
    original, allowed = getattr(owner, name), iter(range(calls))

    def mortal(*arguments, **keywords):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return original(*arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, mortal)
        with pytest.raises(KeyboardInterrupt):
            hushrec.train(log, **OPTIONS | options)


def test_a_killed_process_resumes_and_is_charged_once(walks, cli):
    walks.head(24_000).write_csv("log.csv")
    command = "train log.csv -o model --model gru --epsilon 5"
    Path("eager.py").write_text(EAGER)
    run = Process("run", f"eager.py {command}").start()
    eventually(lambda: SAVED.exists() and "updates" in file.read(SAVED)[2])
    run.kill()
    assert not Path("model").exists()
    assert SAVED.stat().st_mode & 0o077 == 0
    outcome = cli(command)
    assert (outcome.status, "Resuming" in outcome.err, SAVED.exists()) == (0, True, False)
    assert (hushrec.budget().runs, hushrec.budget().epsilon_spent) == (1, 5)
    assert "the network's steps" in hushrec.load("model").privacy.shares


@pytest.mark.parametrize("model", ["gru", "hybrid"])
@pytest.mark.parametrize(
    "moment", [(fitting, "_from_rounds", 0), (Descent, "add_up", 0), (Descent, "add_up", 4), (hushrec.Model, "save", 0)]
)
def test_resuming_changes_nothing(log, steps, moment, model):
    options = {"model": model, "epsilon": math.inf, "items": None}
    whole = hushrec.train(log, **options)
    killed(log, *moment, **options)
    resumed = hushrec.train(log, **OPTIONS | options)
    assert (len(steps), hushrec.budget().runs, resumed.inspect()) == (2 * STEPS, 2, whole.inspect())
    for name, array in whole.scorer.arrays.items():
        np.testing.assert_array_equal(array, resumed.scorer.arrays[name], name)


def test_a_release_with_another_schedule_keeps_to_the_one_that_was_accounted_for(log, steps, monkeypatch):
    killed(log, Descent, "add_up", 4)
    monkeypatch.setattr(Schedule, "suiting", lambda *_, **__: Schedule(100, 1.0, 1.0, 1e-3))
    hushrec.train(log, **OPTIONS)
    assert len(steps) == STEPS


@pytest.mark.parametrize("writes", [1, 2, STEPS + 1])
def test_a_write_that_fails_loses_nothing(log, steps, writes):
    killed(log, file, "write", writes)
    model = hushrec.train(log, **OPTIONS)
    assert (model.balance.runs, model.privacy.warnings) == (1, [])


def test_a_file_of_the_same_name_elsewhere_is_another_log(log, steps):
    Path("other").mkdir()
    for name in ("log.csv", "other/log.csv"):
        log.write_csv(name)
    killed("log.csv", Descent, "add_up", 2)
    with pytest.raises(hushrec.InputError, match="another file"):
        hushrec.train("other/log.csv", **OPTIONS)
    assert hushrec.train(Path("log.csv").absolute(), **OPTIONS).balance.runs == 1


def test_a_run_that_filled_the_cap_can_be_resumed(log, steps):
    hushrec.budget(cap=5)
    killed(log, Descent, "add_up", 2)
    assert hushrec.train(log, **OPTIONS).balance.runs == 1
    with pytest.raises(hushrec.BudgetError):
        hushrec.train(log, **OPTIONS)
    assert not SAVED.exists()


def test_a_copy_of_a_checkpoint_buys_no_more_steps(log, steps):
    killed(log, Descent, "add_up", 2)
    shutil.copy(SAVED, "copy")
    killed(log, Descent, "add_up", 1)
    for _ in range(2):
        shutil.copy("copy", SAVED)
        assert "lost some steps" in str(hushrec.train(log, **OPTIONS).privacy.warnings)
    assert (len(steps), hushrec.budget().runs) == (STEPS, 1)


def test_a_copy_from_before_the_rounds_buys_no_more_rounds(log, steps):
    killed(log, central, "run", 0)
    shutil.copy(SAVED, "copy")
    hushrec.train(log, **OPTIONS)
    shutil.copy("copy", SAVED)
    with pytest.raises(hushrec.InputError, match="older than"):
        hushrec.train(log, **OPTIONS)


def test_of_two_processes_on_one_run_only_one_goes_on(log, steps, monkeypatch):
    killed(log, Descent, "add_up", 2)
    add_up = Descent.add_up

    def overtaken(*arguments):
        monkeypatch.setattr(Descent, "add_up", add_up)
        hushrec.train(log, **OPTIONS)
        return add_up(*arguments)

    monkeypatch.setattr(Descent, "add_up", overtaken)
    with pytest.raises(hushrec.BudgetError, match="Another process"):
        hushrec.train(log, **OPTIONS)
    assert not SAVED.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *((change, "other options") for change in ({"epsilon": 50}, {"model": "gru"}, {"items": range(9)})),
        ({"columns": {"user": "timestamp", "item": "item"}}, "other options"),
        ({"ledger": "other"}, "ledger that paid"),
    ],
)
def test_another_run_does_not_take_over_a_checkpoint(log, steps, change, message):
    hushrec.budget("other", new=True)
    killed(log, Descent, "add_up", 2)
    with pytest.raises(hushrec.InputError, match=message):
        hushrec.train(log, **OPTIONS | change)
    assert (hushrec.budget().runs, hushrec.budget("other").runs, SAVED.exists()) == (1, 0, True)


def test_a_damaged_checkpoint_spends_nothing_and_a_whole_one_is_no_model(log, steps):
    killed(log, Descent, "add_up", 2)
    with pytest.raises(hushrec.InputError, match="not a hushrec model"):
        hushrec.load(SAVED)
    SAVED.write_bytes(SAVED.read_bytes()[:-1])
    with pytest.raises(hushrec.InputError, match="damaged"):
        hushrec.train(log, **OPTIONS)
    assert hushrec.budget().runs == 1


def test_the_data_reach_a_checkpoint_only_through_noisy_sums(log, steps, monkeypatch):
    sums, contents, originals = [], [], {owner: owner.add_up for owner in (central, Descent)}
    monkeypatch.setattr(noise, "gaussian", lambda shape, deviation: np.full(shape, int(deviation)))
    monkeypatch.setattr(checkpoint.secrets, "token_hex", lambda *_: "same")
    for number, data in enumerate((log, log.head(2))):
        for owner, add_up in originals.items():
            recorded = lambda *arguments, add_up=add_up: sums.append(add_up(*arguments)) or sums[-1]  # noqa: E731
            monkeypatch.setattr(owner, "add_up", (lambda *_: sums.pop(0)) if number else recorded)
        killed(data, Descent, "add_up", 3, ledger=hushrec.budget(f"ledger{number}", new=True).ledger)
        contents.append(SAVED.read_bytes())
        SAVED.unlink()
    assert contents[0] == contents[1]


def test_a_stored_checkpoint_resumes(log, seeded_noise):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    model = hushrec.train(log, **OPTIONS, ledger="ledger.sqlite")
    assert (model.balance.runs, model.privacy.warnings) == (1, [])
    assert hit_rate(model, ring_walks(300, seed=1)) > 0.5
