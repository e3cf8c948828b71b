"""A device, against a server that is a script and may lie."""

import hashlib
import math
import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from dp_accounting import get_sigma_gaussian
from msgspec import structs
from parties import IDS, PUBLIC, Script, recorded_calls, summed, terms_for

import hushrec
from hushrec import BudgetError, InputError, NetworkError, ProtocolError
from hushrec.fed import client as client_module
from hushrec.fed import reporting
from hushrec.fed.purse import Purse
from hushrec.fed.wire import Finished
from hushrec.models.registry import KINDS
from hushrec.models.rounds import QUERIES
from hushrec.trust.federated import device
from hushrec.trust.federated.messages import Call, open_upload
from hushrec.trust.messages import pack

HISTORIES = [{}, {"0": 5}, {"no such item": 5}, {"0": 99, "1": None}, dict.fromkeys(IDS, 4)]


@pytest.fixture(scope="module")
def real_calls(ratings, films):
    """The last call of each query of each model."""
    calls = {}
    for kind in (kind for kind in KINDS if "federated" not in kind.refusals):
        options = {"model": kind.name, "epsilon": 5, "items": films, "scale": (1, 5) if kind.predicts_ratings else None}
        calls |= {call.terms.query: call for call in recorded_calls(pytest.MonkeyPatch(), ratings, **options)}
    assert QUERIES.keys() - calls.keys() == {"rounded_ratings", "own_traits", "last_active"}
    return calls


def counting(number=1, sigma=5.0, **changes):
    return Call(terms_for(1, sigma, number=number, **changes), pack({}))


def crafted(call, **changes):
    public = pack({name: value for name, value in (call.values() | changes).items() if value is not None})
    return Call(structs.replace(call.terms, public=hashlib.sha256(public).digest()), public)


def quiet(call):
    tables = tuple(structs.replace(table, sigma=0.0) for table in call.terms.tables)
    return Call(structs.replace(call.terms, tables=tables), call.public)


def unmasked(call, message):
    return summed(call.terms, [open_upload(call.terms, message)]) / call.terms.tables[0].steps


def spent():
    return hushrec.budget("device/ledger.sqlite")


def test_a_device_refuses_rounds_past_its_budget_across_restarts(take_part):
    sigma = get_sigma_gaussian(5, 0.9e-7) * math.sqrt(3.001)
    first, second = Script([counting(1, sigma), counting(2, sigma)]), Script([counting(n, sigma) for n in (3, 4, 5)])
    take_part(first)
    take_part(second)
    assert (len(first.uploads), len(second.uploads), spent().runs) == (2, 1, 3)
    assert spent().epsilon_spent == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize("sigma", [0.0, 1e-6, 1e-3, 0.5])
def test_a_round_with_too_little_noise_is_refused(take_part, sigma):
    take_part(script := Script([counting(sigma=sigma)]))
    assert (script.uploads, spent().runs) == ([], 0)


def test_a_retry_is_the_stored_bytes_and_is_charged_once(take_part):
    script = Script([counting(), counting()], failures=1)
    with pytest.raises(NetworkError):
        take_part(script)
    assert spent().runs == 1
    take_part(script, history={})
    assert script.uploads == [script.uploads[0]] * 2
    assert spent().runs == 1


def test_a_crash_before_the_charge_sends_nothing_and_the_retry_pays(take_part, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Purse, "pay", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        take_part(script := Script([counting(sigma=2.0), counting(sigma=500.0), counting(sigma=2.0)]))
    assert script.uploads == []
    take_part(script)
    assert len(script.uploads) == spent().runs == 1
    assert spent().epsilon_spent > 2


def test_a_round_is_never_answered_with_a_second_message(take_part):
    """Two messages under one merger's noise would cost four times one, not twice."""
    take_part(script := Script([counting(1), counting(1), counting(2), counting(1), counting(2, sigma=9.0)]))
    assert len(set(script.uploads)) == spent().runs == 2


@pytest.mark.parametrize(
    ("lie", "options"),
    [
        ({"mergers": PUBLIC[:1]}, {}),
        ({"mergers": PUBLIC[:3]}, {}),
        ({"mergers": PUBLIC[2:4]}, {}),
        ({"colluders": 1}, {"colluders": 2}),
        ({"mergers": [PUBLIC[0], bytes(32)]}, {"merger": [], "accept_elected": True}),
        ({"query": "steal"}, {}),
        ({"public": bytes(32)}, {}),
    ],
)
def test_terms_that_the_owner_did_not_agree_to_get_nothing(take_part, lie, options):
    with pytest.raises(ProtocolError):
        take_part(script := Script([counting(**lie)]), **options)
    assert (script.uploads, spent().runs) == ([], 0)


def test_arrays_that_could_crash_a_query_are_refused_whatever_the_history(take_part, real_calls):
    lies = []
    for call in real_calls.values():
        values = call.values()
        lies += [crafted(call, extra=np.zeros(3)), crafted(call, extra=1.0)]
        for name, value in values.items():
            lies.append(crafted(call, **{name: None}))
            if value.ndim:
                wrong = [value[1:], value.astype(np.float16), value[None], value.ravel()[0].reshape(()), value[:0]]
                lies += [crafted(call, **{name: np.array(array)}) for array in wrong]
        if "slots" in values:
            for slot in (10**9, -2, 0):
                lies.append(
                    crafted(
                        call,
                        slots=np.where(np.arange(len(values["slots"])) == 7, slot, values["slots"]).astype(np.int32),
                    )
                )
        table = call.terms.tables[0]
        wider = (structs.replace(table, columns=table.columns + 1), *call.terms.tables[1:])
        taller = (structs.replace(table, rows=70_000 if table.columns < 200 else 2), *call.terms.tables[1:])
        lies += [Call(structs.replace(call.terms, tables=tables), call.public) for tables in (wider, taller)]
    lies.append(crafted(real_calls["co_likes"], probes=np.zeros((160, 129), np.float32)))
    for lie in lies:
        with pytest.raises(ProtocolError):
            device.question(lie, len(IDS))
    with pytest.raises(ProtocolError):
        take_part(Script(lies[-1:]), history={})
    assert spent().runs == 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("value", [np.nan, 1e30, 0.0])
def test_crafted_numbers_change_no_request_and_pass_no_bound(take_part, real_calls, unhurried, value):
    """One item's row is poisoned, so that the solver fails only for those who rated it."""
    table = real_calls["item_gradients"].values()["table"].copy()
    table[0] = value
    lie = quiet(crafted(real_calls["item_gradients"], table=table, ridge=np.zeros(table.shape[1])))
    scripts = [Script([lie], scale=(1, 4)) for _ in HISTORIES]
    for number, (script, history) in enumerate(zip(scripts, HISTORIES, strict=True)):
        take_part(script, history, state=f"device-{number}", epsilon=math.inf)
        assert script.requests == scripts[0].requests
        total = summed(lie.terms, [open_upload(lie.terms, *script.uploads)])
        assert all(np.linalg.norm(part / own.steps) <= 1 for own, part in lie.terms.tabulated(total))


@pytest.mark.parametrize(("history", "expected"), [({}, 0), ({"0": 5}, 1), ({"0": 99}, 0), ({"unlisted": 5}, 0)])
def test_a_device_sends_its_own_contribution(take_part, unhurried, history, expected):
    take_part(script := Script([call := counting(sigma=0.0)]), history, epsilon=math.inf)
    assert unmasked(call, *script.uploads).item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("trouble", [MemoryError, ZeroDivisionError, "hangs", None])
def test_a_failure_or_a_time_out_sends_zeros_on_the_same_schedule(take_part, monkeypatch, request, trouble):
    if trouble != "hangs":
        request.getfixturevalue("unhurried")
    honest, release, waits = QUERIES["presence"], threading.Event(), []

    def fragile(block):
        if 7 in block.items and trouble:
            if trouble != "hangs":
                raise trouble
            release.wait()
        return honest(block)

    monkeypatch.setitem(QUERIES, "presence", fragile)
    monkeypatch.setattr(client_module, "time", type("Clock", (), {"monotonic": staticmethod(lambda: 100.0)}))
    for module in (reporting, client_module):
        monkeypatch.setattr(module, "wait_until", waits.append)
    take_part(script := Script([call := counting(sigma=0.0)]), {IDS[7]: 5}, epsilon=math.inf, delay=8)
    release.set()
    assert waits == [106, 108]
    assert unmasked(call, *script.uploads).item() == pytest.approx(int(trouble is None), abs=1e-5)


@pytest.mark.parametrize("items", [[], ["b", "a"], ["a", "a"]])
def test_a_crafted_list_of_items_is_refused(take_part, items):
    with pytest.raises(ProtocolError, match="items"):
        take_part(Script([counting()], items=items))


def test_one_servers_credential_is_not_sent_to_another(take_part):
    take_part(first := Script([]))
    take_part(again := Script([]), token=None)
    (other := Script([])).host = "another"
    with pytest.raises(InputError, match="not enrolled at another"):
        take_part(other, token=None)
    take_part(other, token="another's")
    assert first.token == again.token != other.token


def test_a_bad_model_does_not_replace_a_good_one(take_part):
    good = (Path(__file__).parents[1] / "formats" / "mf-1.safetensors").read_bytes()
    client = take_part(Script([Finished()], model=good))
    assert client.recommend({0: 5, 8: 4, 1: 99}, 3).equals(client.model.recommend({0: 5, 8: 4}, 3))
    with pytest.raises(ProtocolError, match="cannot be used"):
        take_part(Script([Finished()], model=good[:-1]))
    assert Path("device/model.safetensors").read_bytes() == good


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_text("")])
def test_a_device_whose_ledger_is_gone_does_not_start_from_zero(take_part, lose):
    take_part(Script([counting()]))
    lose(Path("device/ledger.sqlite"))
    with pytest.raises(BudgetError, match="Restore"):
        take_part(Script([counting(2)]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"merger": []}, "either --merger"),
        ({"accept_elected": True}, "either --merger"),
        ({"merger": ["card.json"]}, "hexadecimal"),
        ({"ca": "missing.pem"}, "certificate"),
        ({"token": None}, "needs a --token"),
        ({"delay": 0}, "--delay"),
        ({"colluders": 3}, "--colluders"),
        ({"epsilon": -1}, "--epsilon"),
        ({"history": pl.DataFrame({"user": [1, 2], "item": [1, 2]})}, "one person"),
    ],
)
def test_bad_options_are_refused_before_any_request(take_part, options, cause):
    with pytest.raises(InputError, match=cause):
        take_part(script := Script([counting()]), **options)
    assert script.requests == []
