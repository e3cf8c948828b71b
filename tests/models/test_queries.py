"""Every query, with the public values of real runs, against the bound and against its blocks."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import pytest

import hushrec
from hushrec.data.histories import Histories
from hushrec.data.runs import Runs
from hushrec.models.registry import KINDS
from hushrec.models.rounds import QUERIES, Round, Sum
from hushrec.privacy.bounding import MOST_STEPS, Cells
from hushrec.trust import central

ITEMS = 160
EVERY_ITEM = np.arange(ITEMS)
HISTORIES = {
    "empty": ([], []),
    "one item": ([0], [5]),
    "every item": (EVERY_ITEM, 1 + 4 * (EVERY_ITEM % 2)),
    "huge": (np.tile(EVERY_ITEM, 10), np.full(10 * ITEMS, 5)),
    "repeated": ([1] * 1000, [5] * 1000),
    "unsorted": ([9, 2, 9, 5, 2], [5] * 5),
    "extreme": ([0, 1, 2], [3e38, -3e38, 1e-40]),
    "infinite": ([0, 1, 2], [np.inf, -np.inf, 5]),
    "NaN": ([0, 1, 2], [np.nan, 5, np.nan]),
    "all NaN": ([0, 1], [np.nan, np.nan]),
}


def block_of(*people, weighed=False):
    items, ratings = (np.concatenate([person[part] for person in people]) for part in (0, 1))
    starts = np.cumsum([0, *(len(person[0]) for person in people)])
    block = Histories(starts, items.astype(np.int32), ratings.astype(np.float32))
    if weighed:  # any number may be a level
        block = block._replace(levels=block.ratings.astype(float) - 5)
    # Each person goes over the first half of their rows twice, and has a trait for each item.
    trail = (np.arange(len(items)) - starts[block.owners()]) % np.maximum(np.diff(starts) // 2, 1)[block.owners()]
    return block._replace(trail=Runs(starts, trail.astype(np.int32)), traits=Runs(starts, block.items))


def totals(current, histories, threads=1, block_values=2**19):
    with ThreadPoolExecutor(threads) as pool:
        steps = dict.fromkeys(current.sums, MOST_STEPS)
        return central.add_up(current, histories, ITEMS, steps, pool, threads, block_values)


@pytest.fixture(scope="module")
def recorded(ratings, films, seeded_noise, few_steps):
    """The first and last round of each query in each kind of run, and the people that it ran on."""
    rounds, add_up = {}, central.add_up

    def record(current, histories, *rest):
        kind = current.query, run, len(this_run.setdefault(current.query, [])) > 0
        this_run[current.query].append(current)
        rounds[kind] = current, histories.between(0, 300)
        return add_up(current, histories, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(central, "add_up", record)
        for run in [(kind, *rest) for kind in KINDS for rest in [(5, True), (math.inf, kind.randomises)]]:
            (kind, epsilon, public), this_run = run, {}
            scale = (1, 5) if kind.predicts_ratings else None
            people = ratings.select("user", age=pl.col("user") % 5) if kind.reads_attributes else None
            items = films if public else None
            hushrec.train(ratings, model=kind.name, epsilon=epsilon, scale=scale, items=items, people=people)
        for run in (kind for kind in KINDS if kind.weighs):
            scale, this_run = (1, 5) if run.predicts_ratings else None, {}
            hushrec.train(ratings, model=run.name, epsilon=5, scale=scale, items=films, half_life=200)
    return list(rounds.values())


def test_every_registered_query_is_tested(recorded):
    assert {current.query for current, _ in recorded} == set(QUERIES)


@pytest.mark.parametrize("history", HISTORIES)
def test_no_history_passes_the_bound_or_touches_anothers_cells(recorded, history):
    person, others = HISTORIES[history], [([0, 3, 8], [5, 1, 4]), ([1, 2], [4, 4])]
    for current, people in recorded:
        block = partial(block_of, weighed=people.levels is not None)
        without, alone = totals(current, block(*others)), totals(current, block(person))
        for name, total in totals(current, block(others[0], person, others[1])).items():
            assert np.array_equal(total - without[name], alone[name]), (current.query, name)
            assert np.sum(alone[name].astype(object) ** 2) <= MOST_STEPS**2, (current.query, name)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_no_public_arrays_pass_the_bound(recorded, value):
    for current, _ in recorded:
        arrays = {name: a for name, a in current.public.items() if isinstance(a, np.ndarray) and a.dtype.kind == "f"}
        for name, array in arrays.items():
            crafted = current._replace(public={**current.public, name: np.full_like(array, value)})
            for total in totals(crafted, block_of(HISTORIES["every item"])).values():
                assert np.sum(total.astype(object) ** 2) <= MOST_STEPS**2


@pytest.mark.parametrize(("threads", "block_values"), [(1, 1), (3, 1000), (2, 20_000)])
def test_sums_are_identical_for_any_blocks_and_threads(recorded, threads, block_values):
    for current, people in recorded:
        expected = totals(current, people)
        assert any(total.any() for total in expected.values())
        for name, total in totals(current, people, threads, block_values).items():
            assert np.array_equal(total, expected[name]), (current.query, name)


@pytest.mark.parametrize("error", [np.linalg.LinAlgError, TypeError, RuntimeWarning])
def test_a_query_that_fails_on_someone_loses_only_them(monkeypatch, error):
    def fragile(block):
        if 13 in block.items:
            raise error
        return {"count": Cells.dense(np.ones((block.people, 1)))}

    monkeypatch.setitem(QUERIES, "fragile", fragile)
    people = block_of(*[([item], [5]) for item in range(20)])
    total = totals(Round("fragile", {}, {"count": Sum(1, 1, 1, "a count")}), people)["count"]
    assert total.item() / MOST_STEPS == pytest.approx(19)


def test_a_query_that_fails_on_nobody_is_a_bug_and_is_raised(monkeypatch):
    monkeypatch.setitem(QUERIES, "broken", lambda block: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        totals(Round("broken", {}, {"count": Sum(1, 1, 1, "a count")}), block_of(([1], [5])))


def test_a_persons_scattered_and_repeated_rows_are_bounded_together():
    log = pl.DataFrame({"user": ["heavy", "a", " heavy", "b"] * 100, "item": [1, 2, 1, 2] * 100})
    scores = hushrec.train(log, model="popular", epsilon=math.inf).recommend([])
    assert scores["score"].to_list() == pytest.approx([1, 0.5])
