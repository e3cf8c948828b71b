"""One short history skips the table readers, and must get what they would give."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import hushrec

FORMATS = Path(__file__).parents[1] / "formats"
MODELS = [hushrec.load(FORMATS / f"{name}.safetensors") for name in ("topn-2", "mf-1", "markov-2", "knn-ratings-2")]
THE_LONG_WAY = {"encoding": "utf-8"}

numbers = st.integers(-1, 45)
odd_ids = st.sampled_from([" 7", "7.0", "07", "", "\\N", "1E+12", "new", True, None, 7.0, 2**70, "x" * 2000])
id_lists = st.one_of(*(st.lists(ids, max_size=8) for ids in (numbers, numbers.map(str), numbers.map(str) | odd_ids)))
cells = {
    "rating": st.integers(1, 5) | st.sampled_from([2.5, 2.5, 2.5, 9, None, float("nan"), float("inf"), "4"]),
    "timestamp": st.integers(0, 3) | st.sampled_from([1.7e9, 1.7e12, 9e10, None]),
    "userId": st.sampled_from([3] * 20 + [4]),
}


@st.composite
def histories(draw):
    items = draw(id_lists)
    columns = {name: [draw(cells[name]) for _ in items] for name in draw(st.sets(st.sampled_from(list(cells))))}
    records = [dict(zip(["item", *columns], row, strict=True)) for row in zip(items, *columns.values(), strict=True)]
    forms = [
        items,
        np.array(items),
        np.array(items, object),
        records,
        dict(zip(items, columns.get("rating", [4] * 8), strict=False)),
    ]
    if set(map(type, items)) in ({int}, {str}) and 2**70 not in items:
        frame = pl.DataFrame({"item": items} | columns, strict=False)
        forms += [
            frame,
            frame["item"].shrink_dtype(),
            frame.to_pandas(),
            frame.to_arrow(),
            frame.cast({pl.Int64: pl.Int16}, strict=False),
        ]
    return draw(st.sampled_from(forms))


def assert_alike(ask):
    try:
        expected = ask(**THE_LONG_WAY)
    except hushrec.InputError as error:
        expected = error
    if isinstance(expected, pl.DataFrame):
        assert_frame_equal(ask(), expected, abs_tol=1e-5)
    else:
        with pytest.raises(hushrec.InputError) as refusal:
            ask()
        assert str(refusal.value) == str(expected)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(MODELS), histories(), st.none() | id_lists, st.none() | id_lists, st.booleans())
def test_lists_and_predictions_are_those_of_the_readers(model, history, only, exclude, flag):
    options = {"only": only, "exclude": exclude, "explain": flag, "allow_seen": not flag}
    assert_alike(lambda **reading: model.recommend(history, 3, **reading))
    assert_alike(lambda **reading: model.recommend(history, 3, **options, **reading))
    assert_alike(lambda **reading: model.predict(history, only or [1, 99], **reading))


def test_usual_histories_do_skip_the_readers():
    frame = pl.DataFrame({"user": "ann", "item": [3, 1, 99, 3], "rating": [5.0, 4, 3.5, 1], "timestamp": [4, 3, 2, 1]})
    forms = [frame, frame.to_pandas(), frame.to_arrow(), frame.to_dicts(), [3, 1], ("3", "new"), {3: 5}, np.arange(3)]
    assert all(MODELS[0].plain(history) is not None for history in forms)
