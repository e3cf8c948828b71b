"""A device under local trust, against a server that is a script and may lie."""

import math
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from kinds import options_of
from msgspec import msgpack, structs
from parties import IDS, PUBLIC, Script, terms_for

import hushrec
from hushrec import BudgetError, InputError, NetworkError, ProtocolError
from hushrec.fed import client as client_module
from hushrec.fed import reporting
from hushrec.fed.purse import Purse
from hushrec.models.registry import KINDS
from hushrec.models.rounds import QUERIES
from hushrec.privacy.randomisers import BitFlips
from hushrec.trust.federated.messages import Call
from hushrec.trust.local import device
from hushrec.trust.local.questions import Poll, Question
from hushrec.trust.messages import decode, encode, pack


@pytest.fixture
def answer(take_part):
    return partial(take_part, trust="local", merger=[])


def poll(run=b"r", epsilon=2.0, min_rating=3.0, form="vector"):
    return Poll(run * 32, Question("liked_items", pack({"min_rating": min_rating}), "items", 160, 1, epsilon, form))


def spent():
    balance = hushrec.budget("device/ledger.sqlite")
    return balance.runs, balance.epsilon_spent


def test_the_same_question_gets_the_stored_report_in_any_run_whatever_the_history(answer):
    scripts = [Script([poll()]), Script([poll()]), Script([poll(b"s", min_rating=4.0)]), Script([poll(b"t")])]
    for script, history in zip(scripts, [{"0": 5}, {}, {"1": 5}, {"2": 5}], strict=True):
        answer(script, history)
    assert scripts[0].uploads == scripts[1].uploads == scripts[3].uploads != scripts[2].uploads
    assert spent() == (2, 4)


@pytest.mark.parametrize("changes", [{"items": sorted([*IDS[1:], "new"])}, {"scale": (0, 5)}])
def test_the_same_question_about_other_items_is_another_question(answer, changes):
    answer(Script([poll()]))
    answer(Script([poll(b"s")], **changes))
    assert spent() == (2, 4)


def test_questions_past_the_cap_are_refused_whatever_their_run(answer):
    polls = [poll(bytes([number]), min_rating=float(number)) for number in range(4)]
    answer(script := Script([poll(b"x", epsilon=5.01), *polls, poll(b"y", epsilon=1.0)]))
    assert (len(script.uploads), spent()) == (3, (3, 5))


def test_reports_that_happen_to_be_equal_are_each_charged(answer, monkeypatch):
    monkeypatch.setattr(BitFlips, "randomise", lambda *_: np.zeros((1, 2), np.uint8))
    answer(script := Script([poll(form="size"), poll(b"s", min_rating=4.0, form="size")]))
    assert (script.uploads, spent()) == ([bytes(2)] * 2, (2, 4))


def test_a_run_gets_one_answer_which_is_sent_again_if_it_asks_anything_else(answer):
    answer(Script([poll(b"s", min_rating=1.0)]))
    answer(script := Script([poll(), poll(min_rating=4.0), poll(min_rating=1.0)]), epsilon=50)
    assert (len(set(script.uploads)), spent()) == (1, (2, 4))
    assert len({path for _, path, *_ in script.requests if path.startswith("/uploads")}) == 1


def test_a_crash_before_the_charge_or_the_upload_changes_no_report(answer, monkeypatch):
    script = Script([poll()] * 3, failures=1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Purse, "pay", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        answer(script)
    assert (script.uploads, spent()) == ([], (0, 0))
    with pytest.raises(NetworkError):
        answer(script)
    answer(script)
    assert (script.uploads, spent()) == ([script.uploads[0]] * 2, (1, 2))


def test_federated_rounds_share_the_ledger_and_leave_reports_stored(answer, take_part):
    answer(first := Script([poll(epsilon=0.2)]))
    take_part(Script([Call(terms_for(1, 5.0, run=b"f" * 32), pack({}))]))
    answer(second := Script([poll(b"s", epsilon=0.2)]))
    assert (first.uploads, spent()[0]) == (second.uploads, 2)


def test_a_device_whose_ledger_is_gone_does_not_start_from_zero(answer):
    answer(Script([poll()]))
    Path("device/ledger.sqlite").unlink()
    with pytest.raises(BudgetError, match="Restore"):
        answer(Script([]))


def test_a_report_that_is_drawn_again_after_the_store_was_lost_is_charged_again(answer):
    scripts = [Script([poll(bytes([number]))]) for number in range(3)]
    for script in scripts:
        answer(script)
        Path("device/device.sqlite").unlink()
    assert ([len(script.uploads) for script in scripts], spent()) == ([1, 1, 0], (2, 4))


@pytest.mark.parametrize(
    ("query", "head", "width"), [("liked_pairs", 2001, 0), ("like_equations", 2001, 5), ("like_equations", 100, 22)]
)
def test_a_small_report_cannot_call_for_vast_work_on_long_histories(query, head, width):
    def question(head, width):
        ones, table = np.ones(head, np.float32), np.ones((head, width), np.float32)
        public = {"min_rating": 3.0, "slots": np.r_[:head, [-1] * (3000 - head)].astype(np.int32), "weights": ones}
        if not width:
            return Question(query, pack(public), "pairs", 1, 1, 1.0, "set")
        public |= {"chances": ones, "probes": table, "directions": table, "fill": 0.1, "popularity_part": 0.1}
        return Question(query, pack(public), "everyone", 1, width * (width + 1) // 2, 1.0, "vector")

    device.round_of(question(min(head, 2000), min(width, 21)), 3000)
    with pytest.raises(ProtocolError, match="is more than"):
        device.round_of(question(head, width), 3000)


def test_a_server_of_the_other_trust_gets_nothing(answer, take_part):
    for client, news in ((answer, Call(terms_for(1, 5.0), pack({}))), (take_part, poll())):
        with pytest.raises(ProtocolError, match="The server has --trust"):
            client(script := Script([news]))
        assert (script.uploads, spent()[0]) == ([], 0)


@pytest.mark.parametrize("trouble", [MemoryError, ZeroDivisionError, "hangs", None])
def test_a_failure_or_a_time_out_sends_a_blank_report_on_the_same_schedule(answer, monkeypatch, request, trouble):
    """At epsilon 20, a favoured report is past 5.2 along the person's vector. Chance gives that once in 10^7."""
    if trouble != "hangs":
        request.getfixturevalue("unhurried")
    honest, release, waits = QUERIES["liked_items"], threading.Event(), []

    def fragile(block, **public):
        if 7 in block.items and trouble:
            if trouble != "hangs":
                raise trouble
            release.wait()
        return honest(block, **public)

    monkeypatch.setitem(QUERIES, "liked_items", fragile)
    monkeypatch.setattr(type(poll().question.randomiser), "favouring", 1.0)
    monkeypatch.setattr(client_module, "time", type("Clock", (), {"monotonic": staticmethod(lambda: 100.0)}))
    for module in (reporting, client_module):
        monkeypatch.setattr(module, "wait_until", waits.append)
    answer(script := Script([poll(epsilon=20.0)]), {IDS[7]: 5}, epsilon=20, delay=8)
    release.set()
    report = np.frombuffer(*script.uploads, np.int8)
    assert (waits, len(report), report[7] / 16 > 5.2, report.std() > 8) == ([106, 108], 160, trouble is None, True)


def test_every_real_question_is_answered_and_none_of_another_shape(answer, crowd, films, monkeypatch):
    questions, round_of = {}, device.round_of
    with monkeypatch.context() as patch:
        patch.setattr(
            device,
            "round_of",
            lambda own, n: round_of(questions.update({(own.query, own.table, own.form): own}) or own, n),
        )
        for kind in (kind for kind in KINDS if "local" not in kind.refusals):
            hushrec.train(crowd, trust="local", epsilon=5, items=films, **options_of(kind))
    assert {query for query, *_ in questions} >= {"co_likes", "co_liked_bits", "item_gradients", "rounded_ratings"}
    answer(script := Script(Poll(bytes([n]) * 32, own) for n, own in enumerate(questions.values())), epsilon=1000)
    assert list(map(len, script.uploads)) == [own.randomiser.report_bytes for own in questions.values()]
    for own in questions.values():
        for change in (
            {"rows": 70_000},
            {"columns": own.columns + 1},
            {"table": "x"},
            {"public": b"x"},
            {"query": "x"},
        ):
            with pytest.raises(ProtocolError):
                device.round_of(structs.replace(own, **change), 160)


@pytest.mark.parametrize(
    "change",
    [
        *({"epsilon": epsilon} for epsilon in (0.0, -1.0, math.nan, math.inf)),
        *({"members": members} for members in (0, 10**6)),
        {"form": "plain"},
        {"rows": 2**24, "columns": 2},
    ],
)
def test_a_malformed_question_is_refused(change):
    with pytest.raises(ProtocolError):
        decode(encode(msgpack.decode(encode(poll().question)) | change), Question)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"merger": [PUBLIC[0].hex()]}, "no mergers"),
        ({"accept_elected": True}, "no mergers"),
        ({"trust": "x"}, "--trust"),
    ],
)
def test_bad_options_are_refused_before_any_request(answer, options, cause):
    with pytest.raises(InputError, match=cause):
        answer(script := Script([poll()]), **options)
    assert script.requests == []
