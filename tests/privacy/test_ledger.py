import math
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

import hushrec
from hushrec import BudgetError
from hushrec.privacy.accounting import Cost
from hushrec.privacy.ledger import Ledger


def charge(epsilon, delta=1e-7):
    return Ledger().charge(Cost.gaussian(epsilon, delta), "topn", "central")


def test_a_named_ledger_must_have_been_made(tmp_path):
    with pytest.raises(BudgetError, match="budget --new"):
        hushrec.budget("missing")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("content", [b"", b"user,item\n" * 200])
def test_another_file_is_not_taken_for_a_ledger(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(BudgetError, match=r"not a (hushrec ledger|database)"):
        hushrec.budget("file")
    assert (tmp_path / "file").read_bytes() == content


def test_a_newer_ledger_is_refused(ledger):
    with closing(sqlite3.connect(ledger)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(BudgetError, match="newer"):
        charge(1)


def test_new_never_resets_a_ledger():
    charge(1)
    with pytest.raises(BudgetError, match="exists already"):
        hushrec.budget(new=True)
    assert hushrec.budget().epsilon_spent == 1


def test_the_default_ledger_is_made_and_each_run_says_where(monkeypatch, tmp_path, ratings, caplog):
    monkeypatch.delenv("HUSHREC_LEDGER")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    for runs in (1, 2):
        caplog.clear()
        balance = hushrec.train(ratings, epsilon=2, model="popular").balance
        assert balance.runs == runs
        assert balance.ledger.startswith(str(tmp_path))
        assert balance.ledger in caplog.text


def test_what_is_left_can_be_spent_and_no_more():
    hushrec.budget(cap=5)
    left = charge(3).epsilon_left
    assert 3 < left < 4  # more than 5 - 3, since Gaussian runs compose in squares
    with pytest.raises(BudgetError, match="would exceed the cap"):
        charge(left + 0.01)
    assert charge(left).epsilon_spent == pytest.approx(5, abs=0.01)
    assert hushrec.budget().runs == 2


def test_one_run_may_take_the_whole_cap_but_not_at_a_looser_delta():
    hushrec.budget(cap=5)
    with pytest.raises(BudgetError):
        charge(5, 1e-5)
    assert charge(5).epsilon_left == 0


def test_a_non_private_run_is_recorded_or_refused_by_a_cap(tmp_path):
    charge(2)
    balance = charge(math.inf)
    assert (balance.epsilon_spent, balance.epsilon_spent_privately, balance.non_private_runs) == (math.inf, 2, 1)
    hushrec.budget("capped", new=True, cap=1000)
    with pytest.raises(BudgetError, match="not private"):
        Ledger("capped").charge(Cost.gaussian(math.inf, 1e-7), "topn", "central")


def test_a_cap_below_what_is_spent_is_refused():
    charge(3)
    with pytest.raises(BudgetError, match="already"):
        hushrec.budget(cap=2)
    assert hushrec.budget().cap is None


def test_of_processes_racing_for_a_cap_one_passes():
    hushrec.budget(cap=5)
    program = (
        "import time; from hushrec.privacy import ledger; from hushrec.privacy.accounting import Cost\n"
        "read = ledger._runs; ledger._runs = lambda database: (read(database), time.sleep(0.1))[0]\n"
        "print(flush=True); input(); ledger.Ledger().charge(Cost.gaussian(4, 1e-7), 'topn', 'central')"
    )
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    racers = [subprocess.Popen([sys.executable, "-c", program], **pipes) for _ in range(4)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.write(b"\n")
        racer.stdin.flush()
    assert sum(b"would exceed the cap" in racer.communicate()[1] for racer in racers) == 3
    assert hushrec.budget().runs == 1


@pytest.mark.parametrize("moment", ["hushrec.privacy.noise.gaussian", "os.fsync"])
def test_a_killed_run_keeps_its_charge_and_the_old_model(ratings, tmp_path, moment):
    ratings.write_csv("log.csv")
    (tmp_path / "model").write_bytes(b"the old model")
    program = (
        f"import os, hushrec.training; {moment} = lambda *_: os.kill(os.getpid(), 9);"
        "hushrec.train('log.csv', epsilon=2, output='model')"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    assert hushrec.budget().epsilon_spent == 2
    assert (tmp_path / "model").read_bytes() == b"the old model"


def test_a_cap_does_not_inherit_a_runs_loose_delta():
    charge(0.1, 0.01)
    assert hushrec.budget(cap=5).delta == 1e-7
    hushrec.budget(cap=5, delta=1e-6)
    assert hushrec.budget(cap=6).delta == 1e-6


def test_a_cap_that_is_short_only_of_slack_says_so():
    hushrec.budget(cap=50)
    charge(1)
    with pytest.raises(BudgetError, match="a smaller --delta"):
        Ledger().charge(Cost.gaussian(1, 1e-4, needs_slack=True), "topn", "central")


def test_numpy_numbers_are_numbers():
    hushrec.budget(cap=np.int64(8), delta=np.float32(2**-20))
    assert charge(np.float32(5), np.float32(2**-20)).epsilon_spent == 5
