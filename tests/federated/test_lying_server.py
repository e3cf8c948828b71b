"""Each lie that a server can tell real mergers. Statistical checks fail by chance once in 10^7 each."""

import numpy as np
import pytest
from msgspec import structs
from parties import PUBLIC, sent, terms_for
from scipy import stats

from hushrec import ProtocolError
from hushrec.fed.merger import Merger
from hushrec.privacy import merging
from hushrec.privacy.terms import Table
from hushrec.trust.federated import device
from hushrec.trust.federated.messages import Merge, Vet, words_in

LENGTH, SIGMA, CHANCE = 20_000, 0.002, 1e-7
SECRET = np.full(LENGTH, LENGTH**-0.5)


@pytest.fixture
def mergers():
    return [Merger("first"), Merger("second")]


@pytest.fixture
def terms(mergers):
    return terms_for(LENGTH, SIGMA, [merger.key for merger in mergers])


def learnt(terms, mergers, remainders, lists):
    """What a server gets that adds no noise of its own, and gives each merger a list of its choice."""
    total = sum(remainders, device.silence(terms))
    for slot, (merger, listed) in enumerate(zip(mergers, lists, strict=True)):
        total += words_in(terms, merger.perform(Merge(terms, tuple(seals[slot] for seals, _ in listed))))
    return total


def is_secret_under_full_noise(terms, total):
    low, high = stats.chi2(LENGTH).interval(1 - CHANCE)
    steps = terms.tables[0].steps
    return low < np.sum((total - np.trunc(SECRET * steps)) ** 2) / (SIGMA * steps) ** 2 < high


def test_listing_one_device_alone_leaves_it_the_full_noise(terms, mergers):
    victim = sent(terms, SECRET)
    assert is_secret_under_full_noise(terms, learnt(terms, mergers, [victim[1]], [[victim]] * 2))


def test_invented_devices_take_no_noise_away(terms, mergers):
    everyone = [sent(terms, SECRET), *(sent(terms, 0) for _ in range(50))]
    assert is_secret_under_full_noise(terms, learnt(terms, mergers, [own[1] for own in everyone], [everyone] * 2))


def test_other_lists_for_each_merger_leave_a_mask_on(terms, mergers):
    victim = sent(terms, SECRET)
    total = learnt(terms, mergers, [victim[1]], [[victim], []])
    assert stats.chisquare(np.bincount(total.view(np.uint8), minlength=256)).pvalue > CHANCE


def test_a_message_listed_twice_is_refused_and_uses_up_nothing(terms, mergers):
    victim = sent(terms, SECRET)
    with pytest.raises(ProtocolError, match="twice"):
        learnt(terms, mergers, [], [[victim, victim]] * 2)
    assert is_secret_under_full_noise(terms, learnt(terms, mergers, [victim[1]], [[victim]] * 2))


def test_one_secret_in_two_seals_is_refused(terms, mergers, monkeypatch):
    monkeypatch.setattr(merging.secrets, "token_bytes", bytes)
    twins = [sent(terms, SECRET), sent(terms, SECRET)]
    assert twins[0][0] != twins[1][0]
    with pytest.raises(ProtocolError, match="twice"):
        learnt(terms, mergers, [], [twins] * 2)


def test_asking_again_gives_no_second_noise_even_after_a_restart(terms, mergers):
    victim, other = sent(terms, SECRET), sent(terms, 0)
    first = learnt(terms, mergers, [], [[victim, other]] * 2)
    for merger in mergers:
        merger.close()
    restarted = [Merger("first"), Merger("second")]
    assert np.array_equal(learnt(terms, restarted, [], [[victim, other]] * 2), first)
    for listed in ([other], [other, victim], []):
        with pytest.raises(ProtocolError, match="once only"):
            learnt(terms, restarted, [], [listed] * 2)


def test_a_round_stays_answered_when_its_answer_is_no_longer_kept(mergers):
    duties = [Merge(terms_for(4, 1.0, [mergers[0].key], number=number), ()) for number in range(1, 40)]
    answered = [mergers[0].perform(duty) for duty in duties]
    assert mergers[0].perform(duties[-2]) == answered[-2]
    with pytest.raises(ProtocolError, match="once only"):
        mergers[0].perform(duties[0])


def test_other_terms_than_the_device_was_told_unseal_nothing(terms, mergers):
    table, seal = terms.tables[0], sent(terms, SECRET)[0][0]
    tables = [{"sigma": 0.0}, {"sigma": SIGMA / 2}, {"steps": table.steps / 2}, {"columns": 10}]
    lies = [
        {"run": b"x" * 32},
        {"number": 2},
        {"query": "liked_items"},
        {"public": bytes(32)},
        {"bits": 64},
        {"most_devices": 5},
        {"colluders": 2},
        {"mergers": (*terms.mergers, PUBLIC[0])},
        *({"tables": (Table(**structs.asdict(table) | change),)} for change in tables),
    ]
    assert mergers[0].perform(Vet(terms, (seal,))) == b"\x01"
    for lie in (structs.replace(terms, **change) for change in lies):
        assert mergers[0].perform(Vet(lie, (seal,))) == b"\x00"
        with pytest.raises(ProtocolError, match="not sealed for"):
            mergers[0].perform(Merge(lie, (seal,)))


def test_a_merger_refuses_terms_that_do_not_name_it(mergers):
    with pytest.raises(ProtocolError, match="do not name"):
        mergers[0].perform(Merge(terms_for(), ()))
