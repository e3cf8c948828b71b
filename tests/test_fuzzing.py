"""Whatever is done to a file or a message, it is read soundly or refused in words. `FUZZ_FACTOR` makes runs longer."""

import gzip
import json
import math
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from logs import workbook, written
from msgspec import msgpack, structs

import hushrec
from hushrec import BudgetError, InputError, ProtocolError
from hushrec.data.catalogue import read_catalogue
from hushrec.data.features import read_features
from hushrec.data.people import read_people
from hushrec.fed.wire import News, Run
from hushrec.models import file
from hushrec.peers.desk import _question
from hushrec.privacy import ledger_file
from hushrec.privacy.accounting import Cost
from hushrec.privacy.ledger import Ledger
from hushrec.trust.federated import device
from hushrec.trust.federated.messages import Call, Merge
from hushrec.trust.local import device as local
from hushrec.trust.local.questions import Poll, Question
from hushrec.trust.messages import decode, encode, pack

FORMATS = Path(__file__).parent / "formats"
FACTOR = int(os.environ.get("FUZZ_FACTOR", "1"))
ODD_VALUES = [None, True, -1, 0, 2**31, 2**63, -1.5, 1e300, "", "x", "\x1b", [], [[]], [1, 2], {}, {"a": 1}]
ODD_BYTES = [b'"', b",", b";", b"\t", b"\n", b"\r", b" ", b"::", b"\0", b"\xff", b"{", b"[", b"-", b"9" * 30, b"e+999"]


def damaged(content, count, places=None):
    """Copies that are cut short, or have a few bytes changed, added or taken out."""
    random = np.random.default_rng(0)
    for _ in range(count * FACTOR):
        copy = bytearray(content)
        for _ in range(random.integers(1, 4)):
            at = int(random.integers(len(content)) if places is None else random.choice(places))
            odd, any_byte = ODD_BYTES[random.integers(len(ODD_BYTES))], random.bytes(1)
            size, new = [(1, any_byte), (1, any_byte), (1, odd[:1]), (0, odd), (3, b""), (len(copy), b"")][
                random.integers(6)
            ]
            copy[at : at + size] = new
        yield bytes(copy)


def misshapen(tree):
    """Copies of parsed JSON or MessagePack in which one value is odd or missing."""
    yield from ODD_VALUES
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield {name: other for name, other in tree.items() if name != key}
            yield from (tree | {key: odd} for odd in misshapen(value))
    elif isinstance(tree, list) and tree:
        yield from ([odd, *tree[1:]] for odd in misshapen(tree[0]))


LOG = 'Title\nuser,item,rating,time,note\n1,a,4.5,2024-01-02 03:04:05+01:00,"x,\ny"\n1,a,3,1 Mar 2024,\n2,7.0,,17,z\n'
ROWS = {"user": [1, 1, 2], "item": ["a", "a", "b"], "rating": [4.5, 3, None], "time": [2, 1, 3]}


def as_parquet():
    pl.DataFrame(ROWS).write_parquet("log")
    return Path("log").read_bytes()


@pytest.mark.parametrize(
    "make",
    [
        LOG.encode,
        lambda: LOG.encode("utf-16"),
        lambda: gzip.compress(LOG.encode(), mtime=0),
        lambda: b"1::a::4::5\n1::a::3::4\n2::b::1::2\n",
        lambda: b'item  title\n 1 "a b"\n 2 c \n',
        lambda: b"id;age;tags\n1;3,5;a|b\n2;4;c\n",
        lambda: pl.DataFrame(ROWS).write_ndjson().encode(),
        lambda: b'{"id":1,"title":"a","tags":["a","b"],"v":[0.5,1]}\n{"id":2,"v":[1,0.5]}\n',
        lambda: Path(workbook(Log=[list(ROWS), *zip(*ROWS.values(), strict=True)])).read_bytes(),
        as_parquet,
    ],
)
def test_a_damaged_table_is_read_or_refused(make):
    readers = [
        lambda name: hushrec.read(name).times(),
        lambda name: hushrec.read(name, skip_bad_rows=True).times(),
        lambda name: hushrec.read(name, columns="1,2,3"),
        read_catalogue,
        read_people,
        lambda name: read_features(name, None),
    ]
    refused = 0
    for content in damaged(make(), 40):
        for read in readers:
            try:
                read(written(content))
            except InputError:
                refused += 1
    assert refused


@pytest.mark.parametrize("name", ["mf-1", "topn-2", "hybrid-ratings-2", "latent-ratings-2"])
def test_a_model_with_odd_metadata_and_a_right_checksum_works_or_is_refused(name, monkeypatch):
    metadata, catalogue, arrays = file.read(FORMATS / f"{name}.safetensors")
    opened = 0
    monkeypatch.setattr(os, "fsync", lambda _: None)
    changes = [(odd, catalogue, arrays) for odd in misshapen(metadata) if isinstance(odd, dict)]
    changes += [(metadata, odd, arrays) for odd in misshapen(catalogue)]
    for key, array in arrays.items():
        others = {other: value for other, value in arrays.items() if other != key}
        odd = (array.ravel()[:0], array[None], np.ravel(array)[1:], array.astype(np.int8), np.array(1.0))
        changes += [(metadata, catalogue, others | more) for more in ({}, *({key: each.copy()} for each in odd))]
    for change in changes[:: 1 if FACTOR > 1 else 3]:
        file.write("model", *change)
        with suppress(InputError):
            model = hushrec.load("model")
            assert str(model.privacy)
            assert model.inspect()
            opened += model.scorer.generates or len(model.recommend({0: 4})) > 0
    assert opened


def test_a_damaged_ledger_is_refused_or_has_all_of_its_spending(ledger):
    accounts = Ledger(ledger)
    hushrec.budget(cap=9)
    for number in range(3):
        accounts.charge(Cost.gaussian(2, 1e-7), "topn", "central", receipt=bytes([number]))
    accounts.use_stages(b"\0", 0, 5)

    def seen():
        return accounts.balance(), accounts.stages_used(b"\0"), accounts.admits(Cost.gaussian(9, 1e-7))

    whole, before, refused = ledger.read_bytes(), seen(), 0
    for content in damaged(whole, 400, np.flatnonzero(list(whole))):
        ledger.write_bytes(content)
        try:
            assert seen() == before
        except BudgetError:
            refused += 1
    assert refused > 200


@pytest.mark.parametrize(
    "edit",
    [
        "DELETE FROM runs WHERE id = 3",
        "UPDATE runs SET mu_squared = 0",
        "UPDATE cap SET epsilon = 99",
        "DELETE FROM cap",
        "DROP TABLE seal",
        "DELETE FROM runs; PRAGMA user_version = 1",
    ],
)
def test_an_edited_ledger_is_refused_once_it_has_been_upgraded(edit, ledger, cli):
    ledger.write_bytes(stored := (FORMATS / "ledger-1.sqlite").read_bytes())
    before = hushrec.budget()
    assert ledger.read_bytes() == stored
    assert Ledger().charge(Cost.gaussian(0.01, before.delta), "topn", "central").runs == before.runs + 1
    with closing(sqlite3.connect(ledger)) as database:
        database.executescript(edit)
    assert "cut short or altered" in cli("budget").err


@pytest.mark.parametrize("value", ["-1", "'x'"])
def test_a_ledger_of_format_1_with_an_impossible_amount_is_refused(value, ledger):
    ledger.write_bytes((FORMATS / "ledger-1.sqlite").read_bytes())
    with closing(sqlite3.connect(ledger)) as database:
        database.executescript(f"UPDATE runs SET mu_squared = {value}")
    with pytest.raises(BudgetError, match="altered"):
        hushrec.budget()


def test_a_default_ledger_that_is_cut_to_nothing_does_not_start_again(monkeypatch, tmp_path):
    monkeypatch.delenv("HUSHREC_LEDGER")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(ledger_file, "_SECONDS_TO_BE_MADE", 0)
    Path(hushrec.budget().ledger).write_bytes(b"")
    with pytest.raises(BudgetError, match="is empty"):
        hushrec.budget()


STORED = decode(bytes.fromhex(json.loads((FORMATS / "round-1.json").read_text())["call"]), Call)
TERMS = structs.replace(STORED.terms, tables=(structs.replace(STORED.terms.tables[0], columns=1),))
MESSAGES = {
    "call": encode(Call(TERMS, STORED.public)),
    "poll": encode(Poll(b"r" * 32, Question("presence", pack({}), "people", 1, 1, 2.0, "vector"))),
    "duty": encode(Merge(TERMS, ())),
    "run": encode(Run(b"r" * 32, "mf", 1.0, ["1", "2"], (1.0, 5.0), None)),
}


def received(message):
    """As far as a device takes it before it looks at its history."""
    news = decode(message, News | Run)
    if isinstance(news, Call):
        device.question(news, 2)
    elif isinstance(news, Poll):
        local.round_of(news.question, 2)
        assert news.question.randomiser.report_bytes > 0
    return news


@pytest.mark.parametrize("name", MESSAGES)
def test_a_damaged_message_is_refused_or_is_a_sound_one(name):
    whole = MESSAGES[name]
    assert encode(received(whole)) == whole
    for length in range(len(whole)):
        with pytest.raises(ProtocolError, match="malformed"):
            received(whole[:length])
    for message in [*damaged(whole, 1000), *map(encode, misshapen(msgpack.decode(whole)))]:
        with suppress(ProtocolError):
            assert received(encode(news := received(message))) == news


@pytest.mark.parametrize("change", [{"type": "Later"}, {"later": 1}])
@pytest.mark.parametrize("name", MESSAGES)
def test_a_message_of_a_later_version_asks_for_an_upgrade(name, change):
    with pytest.raises(ProtocolError, match="newer hushrec"):
        received(encode(msgpack.decode(MESSAGES[name]) | change))


def test_a_peers_damaged_question_is_refused_or_is_a_sound_one():
    whole = {"scale": [1, 5], "profile": {"a": 4, "b": 2}, "items": ["c"], "sender": None}
    odd = [json.dumps(tree).encode() for tree in misshapen(whole)]
    for message in [*damaged(json.dumps(whole).encode(), 1000), *odd, b"[" * 10**6]:
        with suppress(hushrec.HushrecError):
            question = _question(message)
            assert all(map(math.isfinite, [*question.scale, *question.profile.values()]))
    with pytest.raises(hushrec.HushrecError, match=r"`x`.* newer hushrec"):
        _question(json.dumps(whole | {"\x1bx": 1}).encode())
