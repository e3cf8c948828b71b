"""The server's side of a local run, with stored state and devices that are absent, late or cut off."""

import asyncio
from collections import Counter
from contextlib import closing, suppress
from functools import partial

import numpy as np
import pytest

import hushrec
from hushrec.fed import pollster as polling
from hushrec.fed import wire
from hushrec.fed.board import Board
from hushrec.fed.pace import Pace
from hushrec.fed.pollster import Pollster, lots
from hushrec.fed.roster import Roster
from hushrec.fed.tallies import Tallies
from hushrec.models.rounds import Round, Sum
from hushrec.privacy.accounting import Cost
from hushrec.privacy.ledger import Ledger
from hushrec.privacy.randomisers import PrivUnit
from hushrec.trust.local.course import Course
from hushrec.trust.local.questions import Poll
from hushrec.trust.messages import decode
from hushrec.web.calling import Refusal

RUN = b"r" * 32
DESCRIBED = wire.Run(RUN, "test", 1.0, ["item"], None, None)


def digest_of(poll):
    return wire.poll_digest(RUN, DESCRIBED.key_of(poll.question)).hex()


@pytest.fixture(autouse=True)
def _short_grace(monkeypatch):
    monkeypatch.setattr(polling, "_GRACE_SECONDS", 0.05)


class Killed(BaseException):
    pass


class Run:
    """Three rounds, the second of two sums. Every report is the byte 16. Nothing but files outlives a `start`."""

    def __init__(self, devices, deadline=60.0):
        hushrec.fed_tokens(state="server", n=devices)
        self.devices, self.online, self.deadline = devices, range(1, devices + 1), deadline
        self.answered, self.reports_left, self.last_share = {}, np.inf, 0.5

    def rounds(self):
        readings = {}
        for shares in ({"a": 0.1}, {"b": 0.3, "c": 0.1}, {"d": self.last_share}):
            readings |= yield Round("presence", {}, {name: Sum(1, 1, share, name) for name, share in shares.items()})
        return {name: reading.values.item() / PrivUnit(4).variance ** 0.5 for name, reading in readings.items()}

    def start(self):
        with closing(Tallies("server")) as tallies, closing(Roster("server")) as roster:
            people = tallies.people(RUN, roster.size())
            charge = partial(Ledger().charge, Cost.pure(4), "test", "local", receipt=RUN)
            pollster = Pollster(DESCRIBED, tallies, Board(), Pace(roster, self.deadline, None), charge)
            return asyncio.run(asyncio.wait_for(self.together(pollster, Course(4.0, people)), 50))

    async def together(self, pollster, course):
        work = asyncio.create_task(pollster.conduct(course.steps(self.rounds())))
        while not work.done():
            await asyncio.sleep(0.01)
            for device in self.online:
                if call := pollster.call_for(device, ""):
                    self.visit(pollster, device, decode(call, Poll))
        return await work

    def visit(self, pollster, device, poll):
        assert device not in self.answered
        for _ in range(2):  # as after a lost reply
            pollster.receive(device, digest_of(poll), bytes([16]))
        assert hushrec.budget().runs == 1
        self.answered[device] = poll.question.table
        self.reports_left -= 1
        if self.reports_left == 0:
            raise Killed


def test_lots_fill_any_range_evenly():
    for first in (1, 10**6):
        assert np.histogram(lots(np.arange(first, first + 1000)), 10, (0, 1))[0] == pytest.approx([100] * 10, abs=3)


@pytest.mark.parametrize("reports", [1, 4, 5, 13, 20, 39, 40])
def test_a_run_killed_at_any_point_hears_each_device_once_and_is_charged_once(reports, monkeypatch):
    monkeypatch.setattr(polling, "SPOOL_BYTES", 3)
    run = Run(40)
    run.reports_left = reports
    with pytest.raises(Killed):
        run.start()
    assert run.start() == run.start() == pytest.approx(dict.fromkeys("abcd", 40))
    assert Counter(run.answered.values()) == pytest.approx({"a": 4, "b": 12, "c": 4, "d": 20}, abs=1)
    assert (len(run.answered), hushrec.budget().runs) == (40, 1)


def test_nothing_is_charged_and_the_run_is_planned_afresh_until_someone_answers():
    with closing(Tallies("server")) as tallies:
        assert (tallies.people(RUN, 5), tallies.people(RUN, 7)) == (5, 7)
    run = Run(10)
    run.reports_left = 1
    with pytest.raises(Killed):
        run.start()
    with closing(Tallies("server")) as tallies:
        assert tallies.people(RUN, 99) == 10


def test_a_run_ends_though_the_first_group_never_comes():
    run = Run(20, deadline=0.1)
    run.online = [device for device in run.online if lots(device) >= 0.1]
    assert run.start() == pytest.approx({"a": 0, "b": 20, "c": 20, "d": 20})


def test_the_last_round_waits_for_a_quorum_and_takes_those_who_missed_their_turn():
    class Slow(Run):
        def rounds(self):
            readings = yield Round("presence", {}, {"a": Sum(1, 1, 0.5, "a")})
            self.online = range(1, 5)
            return readings | (yield Round("presence", {}, {"b": Sum(1, 1, 0.5, "b")}))

    run = Slow(4, deadline=0.01)
    run.online = []
    assert run.start()["b"].values.item() > 0
    assert list(run.answered.values()) == ["b"] * 4


def test_a_late_or_malformed_report_is_refused_and_changes_no_sum():
    class Late(Run):
        held = None

        def visit(self, pollster, device, poll):
            if poll.question.table == "a" and self.held in (None, (device, poll)):
                self.held = device, poll
            elif poll.question.table == "d" and self.held[0] not in self.answered:
                self.lie(pollster, device, poll)
            elif self.held is None or device != self.held[0]:
                super().visit(pollster, device, poll)

        def lie(self, pollster, device, poll):
            with pytest.raises(Refusal, match="closed"):
                pollster.receive(self.held[0], digest_of(self.held[1]), bytes([100]))
            self.answered[self.held[0]] = "late"
            assert pollster.call_for(self.held[0], "") is None
            for digest, report in ((digest_of(poll), b""), (digest_of(poll), b"ab"), ("00", b"a")):
                with pytest.raises(hushrec.ProtocolError):
                    pollster.receive(device, digest, report)

    run = Late(40, deadline=0.2)
    assert run.start() == pytest.approx(dict.fromkeys("abcd", 40))
    assert "late" in run.answered.values()


def test_a_round_past_its_deadline_waits_for_a_device_that_has_its_question(monkeypatch):
    class Slow(Run):
        def visit(self, pollster, device, poll):
            self.online = [other for other in self.online if other != device]
            asyncio.get_running_loop().call_later(0.3, super().visit, pollster, device, poll)

    monkeypatch.setattr(polling, "_GRACE_SECONDS", 30)
    assert Slow(20, deadline=0.01).start() == pytest.approx(dict.fromkeys("abcd", 20))


def test_a_full_early_round_does_not_let_later_ones_close_empty():
    class Pausing(Run):
        def rounds(self):
            yield Round("presence", {}, {"a": Sum(1, 1, 0.45, "a")})
            everyone, self.online = self.online, []
            asyncio.get_running_loop().call_later(0.5, setattr, self, "online", everyone)
            yield Round("presence", {}, {"b": Sum(1, 1, 0.4, "b")})
            yield Round("presence", {}, {"c": Sum(1, 1, 0.15, "c")})

    (run := Pausing(100, deadline=0.01)).start()
    assert Counter(run.answered.values())["b"] == pytest.approx(40, abs=2)


def test_revoking_dead_tokens_lets_a_round_close():
    class Revoking(Run):
        def visit(self, pollster, device, poll):
            super().visit(pollster, device, poll)
            with closing(Roster("server")) as roster:
                roster.rows("DELETE FROM devices WHERE id > 5")

    run = Revoking(40)
    run.online = range(1, 6)
    run.start()
    assert len(run.answered) == 5


def test_a_run_is_not_resumed_with_other_questions():
    class Other(Run):
        def rounds(self):
            yield Round("presence", {}, {"other": Sum(1, 1, 1.0, "")})

    with suppress(Killed):
        Run(10).start()
    with pytest.raises(hushrec.InputError, match="other rounds"):
        Other(1).start()
