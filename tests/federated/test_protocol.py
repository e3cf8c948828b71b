"""One round of Random Gradient Merge among honest parties. Statistical checks fail by chance once in 10^7 each."""

import hashlib
import hmac
import json
import math
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack, structs
from parties import KEYS, PUBLIC, answers, sent, summed, terms_for
from scipy import stats

from hushrec import ProtocolError
from hushrec.privacy import merging
from hushrec.privacy.terms import Table, Terms, choose_grid
from hushrec.trust.federated import device
from hushrec.trust.federated.messages import Call, most_upload_bytes, open_upload
from hushrec.trust.messages import decode, encode

CHANCE = 1e-7
quick = settings(max_examples=60, deadline=None, derandomize=True)


def has_variance(values, variance):
    low, high = stats.chi2(values.size).interval(1 - CHANCE)
    return low < np.sum(values**2) / variance < high


@quick
@given(st.integers(1, 5), st.sampled_from([1, 3, 4, 1000, 2**14, 2**14 + 1, 70_001]), st.integers(0, 6), st.booleans())
def test_masks_cancel_exactly(mergers, length, devices, short_words):
    terms = terms_for(length, mergers=PUBLIC[:mergers])
    if short_words:
        terms = structs.replace(terms, bits=32, tables=(Table("people", 1, length, 0.0, 2.0**14),))
    vectors = np.random.default_rng(length).integers(-64, 65, (devices, length)) / 64
    total = summed(terms, [sent(terms, vector) for vector in vectors])
    assert np.array_equal(total / terms.tables[0].steps, vectors.sum(axis=0))


def test_a_mask_is_aes_of_a_counter_under_a_key_from_hkdf():
    """Spelled out from RFC 5869 and SP 800-38A, across the pieces in which masks are made."""
    terms, secret = terms_for(20_000), bytes(range(32))
    derived = hmac.digest(secret, terms.digest + b"\x01", "sha256")
    counters = b"".join(((int.from_bytes(derived[16:]) + block) % 2**128).to_bytes(16) for block in range(10_000))
    expected = Cipher(algorithms.AES(derived[:16]), modes.ECB()).encryptor().update(counters)
    assert merging.merge(terms, [secret]).tobytes() == expected


def test_stored_messages_give_the_sum_that_they_gave():
    vector = json.loads((Path(__file__).parents[1] / "formats" / "round-1.json").read_text())
    terms = decode(bytes.fromhex(vector["call"]), Call).terms
    uploads = [open_upload(terms, bytes.fromhex(upload)) for upload in vector["uploads"]]
    assert [answer.tobytes().hex() for answer in answers(terms, uploads)] == vector["answers"]
    assert merging.read(terms, summed(terms, uploads), 2)["people"].values.tolist() == [vector["sum"]]
    for step, messages in vector["refused_by"].items():
        for message in map(bytes.fromhex, messages):
            opened = open_upload(terms, message) if step == "merger" else None
            with pytest.raises(ProtocolError):
                answers(terms, [opened]) if opened else open_upload(terms, message)


@pytest.mark.parametrize("value", [0, 1])
def test_a_remainder_is_uniform_whatever_the_vector(value):
    terms = terms_for(50_000, sigma=1.0)
    (first_seals, first), (second_seals, second) = sent(terms, value), sent(terms, value)
    assert not set(first_seals) & set(second_seals)
    for words in (first, first - second):
        assert stats.chisquare(np.bincount(words.view(np.uint8), minlength=256)).pvalue > CHANCE


@pytest.mark.parametrize(("mergers", "colluders"), [(1, 1), (2, 1), (2, 2), (5, 3)])
def test_the_parties_outside_any_coalition_add_the_whole_variance(mergers, colluders):
    terms = terms_for(40_000, sigma=3.0, mergers=PUBLIC[:mergers], colluders=colluders)
    own = [*answers(terms, []), merging.combine(terms, device.silence(terms), [])]
    for first in range(mergers + 1):
        honest = (own * 2)[first : first + mergers + 1 - colluders]
        assert has_variance(sum(honest) / terms.tables[0].steps, 9.0)
    values, sigma = merging.read(terms, summed(terms, []), 0)["people"]
    assert sigma**2 == pytest.approx(9 * (mergers + 1) / (mergers + 1 - colluders))
    assert has_variance(values, sigma**2)


@quick
@given(st.floats(-3.1, 6.5), st.integers(0, 38), st.integers(1, 16), st.data())
def test_words_hold_every_device_and_twelve_deviations(power, log_devices, mergers, data):
    sigma, devices, colluders = 10**power, 2**log_devices, data.draw(st.integers(1, mergers))
    bits, [steps] = choose_grid([sigma], devices, mergers, colluders)
    party = sigma / math.sqrt(mergers + 1 - colluders)
    assert (devices + 12 * party * math.sqrt(mergers + 1)) * steps < 2 ** (bits - 1)
    assert 4 <= party * steps <= 2**30


@pytest.mark.parametrize("sign", [1, -1])
def test_a_full_round_of_extreme_devices_does_not_wrap(sign):
    terms = terms_for(1, sigma=0.01, most_devices=200)
    total = merging.read(terms, summed(terms, [sent(terms, sign) for _ in range(200)]), 200)["people"].values
    assert terms.bits == 32
    assert total.item() == pytest.approx(200 * sign, abs=0.1)
    with pytest.raises(ProtocolError, match="more devices"):
        answers(terms, [sent(terms, sign) for _ in range(201)])


@pytest.mark.parametrize(
    "changes",
    [
        {"colluders": 0},
        {"colluders": 3},
        {"mergers": []},
        {"mergers": [PUBLIC[0], PUBLIC[0]]},
        {"mergers": [PUBLIC[0], b"short"]},
        {"bits": 16},
        {"most_devices": 0},
        {"most_devices": 2**20},
        {"number": 0},
        {"query": "a b"},
        {"more": 1},
        {"tables": []},
        *({"table": {"sigma": sigma}} for sigma in (1e-9, -1.0, 1e30, math.nan, math.inf)),
        *({"table": {"steps": steps}} for steps in (0.0, 2.0**25, math.nan)),
        {"table": {"rows": 0}},
        {"table": {"rows": -1, "columns": -1}},
        {"table": {"rows": 2**20, "columns": 2**20}},
    ],
)
def test_unsound_terms_cannot_be_received(changes):
    fields = msgpack.decode(encode(terms_for(sigma=1.0)))
    assert decode(encode(fields), Terms) == terms_for(sigma=1.0)
    changes = dict(changes)
    fields["tables"][0] |= changes.pop("table", {})
    with pytest.raises(ProtocolError):
        decode(encode(fields | changes), Terms)


@quick
@given(st.data())
def test_a_cut_or_changed_upload_is_refused_or_only_changes_the_remainder(data):
    terms = terms_for(4)
    whole = device.upload(terms, device.silence(terms))
    place = data.draw(st.integers(0, len(whole) - 33))
    changed = whole[:place] + bytes([whole[place] ^ data.draw(st.integers(1, 255))]) + whole[place + 1 :]
    for message in (whole[:place], whole + b"\0", changed):
        with pytest.raises(ProtocolError):
            answers(terms, [open_upload(terms, message)])


def test_deep_nesting_is_refused():
    with pytest.raises(ProtocolError):
        decode(b"\x82\xa5terms" + b"\x91" * 10**6, Call)


@pytest.mark.parametrize("mergers", [1, 5])
def test_an_upload_is_four_bytes_a_value_and_a_seal_for_each_merger(mergers):
    terms = terms_for(63_000, sigma=1.0, mergers=PUBLIC[:mergers])
    sizes = {len(device.upload(terms, np.full(63_000, value, terms.word))) for value in (0, 99)}
    assert len(sizes) == 1
    assert 4 * 63_000 + 80 * mergers < sizes.pop() <= most_upload_bytes(terms) < 4 * 63_000 + 82 * mergers + 200


def test_a_sum_that_its_devices_could_not_have_made_is_refused():
    terms = terms_for(400, sigma=0.05)
    honest = [sent(terms, 1 / 20) for _ in range(10)]
    assert np.linalg.norm(merging.read(terms, summed(terms, honest), 10)["people"].values) == pytest.approx(10, abs=1)
    for dishonest in (sent(terms, 10 / 20), (honest[0][0], honest[1][1])):
        with pytest.raises(ProtocolError, match="longer than 10 devices"):
            merging.read(terms, summed(terms, [dishonest, *honest[1:]]), 10)


def test_the_digest_is_of_every_term():
    terms = terms_for()
    assert terms.digest == hashlib.sha256(b"hushrec terms 1" + msgpack.encode(structs.asdict(terms))).digest()
    assert not merging.is_public_key(bytes(32))
    assert merging.is_public_key(merging.public_key_of(KEYS[0]))
