"""The server's conductor with real mergers and stored state, stopped at each step of a run."""

import asyncio
import tracemalloc
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from parties import sent

import hushrec
from hushrec.fed import conductor as conducting
from hushrec.fed.board import Board
from hushrec.fed.conductor import Conductor
from hushrec.fed.journal import Journal
from hushrec.fed.merger import Merger
from hushrec.fed.pace import Pace
from hushrec.fed.roster import Roster
from hushrec.models.rounds import Round, Sum
from hushrec.privacy import merging
from hushrec.privacy.accounting import Cost
from hushrec.privacy.budget import Budget
from hushrec.privacy.ledger import Ledger
from hushrec.trust.federated.course import Course
from hushrec.trust.federated.federation import Federation
from hushrec.trust.federated.messages import Call, Merge, Upload
from hushrec.trust.messages import decode, encode

COST = Cost.gaussian(1000, 1e-7)


def no_answers(run):
    return False


class Killed(BaseException):
    pass


class Run:
    """Two rounds, in which each device adds `vector(device, round)`. Nothing but files outlives a `start`."""

    tolerated_losses = 1

    def __init__(self, devices=4, length=1, vector=lambda device, number: 1):
        self.devices, self.length, self.vector = devices, length, vector
        self.steps_left, self.shares = np.inf, (0.5, 0.5)
        hushrec.fed_tokens(state="server", n=devices)

    def start(self):
        with closing(Journal("server")) as journal, closing(Merger("a")) as first, closing(Merger("b")) as second:
            self.mergers = {first.key: first, second.key: second}
            run = journal.run_id("first", {}, no_answers)
            charge = partial(Ledger().charge, COST, "test", "federated", receipt=run)
            conductor = Conductor(run, journal, Board(), self, Pace(Roster("server"), 0.05, self.devices), charge)
            course = Course(self.rounds(), Budget(COST), Federation("pinned", 2, 1), run)
            return asyncio.run(self.together(conductor, course))

    def rounds(self):
        sums = []
        for share in self.shares:
            sums.append((yield Round("presence", {}, {"people": Sum(1, self.length, share, "a count")}))["people"])
        return sums

    async def together(self, conductor, course):
        work = asyncio.create_task(conductor.conduct(course))
        work.add_done_callback(lambda _: work.cancelled() or work.exception())  # or asyncio reports it as unseen
        while not work.done():
            for number in range(self.devices):
                await asyncio.sleep(0.005)
                if call := conductor.call_for(number, ""):
                    terms = decode(call, Call).terms
                    conductor.receive(number, terms.digest.hex(), self.message(terms, number))
                    self.step()
        return await work

    def message(self, terms, number):
        seals, remainder = sent(terms, self.vector(number, terms.number))
        return encode(Upload(terms.digest, seals, remainder.data.cast("B")))

    async def convene(self):
        return dict.fromkeys(self.mergers, 0)

    async def ask(self, key, holder, duty):
        self.step()
        if isinstance(duty, Merge):
            assert hushrec.budget().runs == 1
        answer = self.mergers[key].perform(duty)
        self.step()
        return answer

    def step(self):
        self.steps_left -= 1
        if self.steps_left < 0:
            raise Killed


@pytest.mark.parametrize("steps", range(32))
def test_a_run_killed_at_any_step_is_charged_once_and_noised_once(steps, monkeypatch):
    merges, totals, merge, combine = [], {}, merging.merge, merging.combine
    monkeypatch.setattr(merging, "merge", lambda terms, own: merges.append(terms.number) or merge(terms, own))
    monkeypatch.setattr(
        merging, "combine", lambda terms, *rest: totals.setdefault(terms.number, []).append(1) or combine(terms, *rest)
    )
    run = Run()
    run.steps_left = steps
    with pytest.raises(Killed):
        run.start()
    run.steps_left = np.inf
    sums = run.start()
    assert [reading.values.item() for reading in sums] == pytest.approx([4, 4], abs=0.5)  # 11 deviations
    assert [reading.values.item() for reading in run.start()] == [reading.values.item() for reading in sums]
    assert (merges, totals, hushrec.budget().runs) == ([1, 1, 2, 2], {1: [1], 2: [1]}, 1)


def test_a_restarted_server_takes_uploads_before_it_has_heard_from_the_mergers():
    run = Run()
    run.steps_left = 0
    with pytest.raises(Killed):
        run.start()
    with closing(Journal("server")) as journal:
        conductor = Conductor(journal.run_id("first", {}, no_answers), journal, Board(), None, None, None)
        entry = journal.open_entry(conductor.run)
        conductor.receive(3, entry.call.terms.digest.hex(), run.message(entry.call.terms, 3))
        assert journal.spooled(entry) == [3]


def test_a_run_that_opened_no_round_may_change_its_options():
    with closing(Journal("server")) as journal:
        assert journal.run_id("first", {"--epsilon": 5}, no_answers) != journal.run_id(
            "first", {"--epsilon": 1}, no_answers
        )


def test_an_overlong_sum_is_reported_and_asked_again_within_the_budget(caplog):
    sums = Run(vector=lambda device, number: 500 if (device, number) == (2, 1) else 1).start()
    assert "Round 1 is lost and is not used. The sum of people is longer than 4 devices" in caplog.text
    assert [reading.values.item() for reading in sums] == pytest.approx([4, 4], abs=0.7)  # 11 deviations
    assert sum(1.5 / reading.sigma**2 for reading in sums) == pytest.approx(COST.mu_squared / 2)


def test_a_device_that_keeps_spoiling_rounds_stops_the_run():
    run = Run(vector=lambda device, number: 500 if number < 3 else 1)
    with pytest.raises(hushrec.ProtocolError, match="2 rounds in a row"):
        run.start()
    assert len(run.start()) == 2


def test_a_lost_last_round_is_an_error_and_not_more_spending():
    run = Run(vector=lambda device, number: 500 if number == 2 else 1)
    for _ in range(2):
        with pytest.raises(hushrec.BudgetError, match="Too little"):
            run.start()


def test_a_run_is_not_resumed_with_other_rounds():
    run = Run()
    run.start()
    run.shares = (0.4, 0.6)
    with pytest.raises(hushrec.InputError, match="other rounds"):
        run.start()


def test_the_servers_memory_and_disk_do_not_grow_with_the_uploads(monkeypatch, tmp_path):
    monkeypatch.setattr(conducting, "SPOOL_BYTES", 2**21)
    run = Run(devices=250, length=50_000, vector=lambda *_: 1 / 256)
    run.shares = (1.0,)
    tracemalloc.start()
    [reading] = run.start()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert reading.values.mean() == pytest.approx(250 / 256, abs=0.01)
    assert peak < 250 * 200_000 / 10
    assert (tmp_path / "server" / "server.sqlite").stat().st_size < 250 * 200_000 / 5
