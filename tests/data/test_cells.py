"""What single cells mean: ids, ratings and times."""

import json
import math
import uuid
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import as_given, cleaned, workbook, written

import hushrec
from hushrec import InputError
from hushrec.data import events, ids
from hushrec.data.catalogue import Catalogue
from hushrec.data.origins import Origin
from hushrec.data.times import parse_times

IDS = [
    "007",
    "7",
    "07",
    "NA",
    "null",
    "nan",
    "None",
    "日本",
    "Ωμέγα",
    "مرحبا",
    "a b",
    "1.5",
    "1.10",
    "1.1",
    "1e5",
    "-0",
]
IDS += [str(2**63), str(2**63 + 1), str(10**30), str(uuid.UUID(int=7)), "[deleted]", "{A1}", "7.00"]


def column(name, cells, separator="\t", **options):
    rows = (separator.join(("u", f"i{n:03}", str(cell))) for n, cell in enumerate(cells))
    return hushrec.read(written("\n".join([separator.join(("user", "item", name)), *rows])), **options)


def test_ids_are_kept_as_they_are_in_every_format():
    frame = pl.DataFrame({"user": IDS, "item": IDS[::-1]})
    frame.write_csv("a.csv")
    frame.write_ndjson("a.jsonl")
    frame.write_parquet("a.parquet")
    for name in ("a.csv", "a.jsonl", "a.parquet", workbook(Log=[frame.columns, *frame.rows()])):
        assert as_given(hushrec.read(name)) == frame.rows()


@pytest.mark.parametrize("odd", ["007", "+7", "7.0", " 7", "x", str(2**63), "\u0667"])
def test_one_odd_id_among_many_numbers_changes_no_other(odd):
    users = [str(number % 900) for number in range(30_000)]
    log = hushrec.read(written("user,item\n" + "".join(f"{user},1\n" for user in users) + f"{odd},1\n"))
    assert as_given(log) == [(user, "1") for user in [*users, "7" if odd in ("7.0", " 7") else odd]]


def test_many_plain_numbers_come_back_as_text():
    users = [str(number**4) for number in range(20_000)]
    assert hushrec.read(written("user,item\n" + "".join(f"{user},1\n" for user in users))).users.to_list() == users


def test_numbers_in_json_past_64_bits_keep_their_digits():
    lines = "\n".join(json.dumps({"user": 2**64 + number, "item": number}) for number in range(2))
    assert as_given(hushrec.read(written(lines))) == [(str(2**64), "0"), (str(2**64 + 1), "1")]


@pytest.mark.parametrize(
    "make",
    [
        lambda: written("user,item\n1,2\n1,9.78031E+12\n"),
        lambda: workbook(Log=[["user", "item"], [1, 2], [1, 1234567890123456]]),
    ],
)
def test_an_id_that_a_spreadsheet_has_rounded_is_refused(make):
    with pytest.raises(InputError, match=r"(line|row) 3: .* lost its last digits"):
        hushrec.read(make())


def test_an_id_is_the_same_as_a_number_in_one_file_and_as_text_in_another(ratings):
    model = hushrec.train(ratings, epsilon=math.inf, items=written("item\n" + "".join(f"{n}.0\n" for n in range(160))))
    expected = model.recommend([7, 8])["item"].to_list()
    for history in (written("item\n7.0\n8e+00\n"), ["7", 8.0], workbook(Mine=[["item"], [7], ["8"]])):
        assert model.recommend(history)["item"].cast(int).to_list() == expected
    assert model.similar("7.0").equals(model.similar("7"))


def test_a_stored_model_whose_ids_end_in_a_point_and_zero_still_knows_them(ratings):
    model = hushrec.train(ratings, epsilon=math.inf)
    replace(model, catalogue=Catalogue(model.catalogue.ids + ".0")).save("model")
    expected = [f"{item}.0" for item in model.recommend([7, 8], exclude=[0, 16])["item"]]
    assert hushrec.load("model").recommend(["7.0", "8.0"], exclude=["0.0", "16.0"])["item"].to_list() == expected


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.lists(st.integers(-3, 3) | st.just(2**62)), min_size=1), st.booleans())
def test_ids_are_numbered_in_order_of_appearance_however_they_are_divided(batches, as_text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ids, "_ROWS_IN_WAITING", 3)
        patch.setattr(ids, "_LEAST_IN_SHARE", 5)
        patch.setattr(ids, "_FEW_ROWS", 3)
        coder = ids.Coder("user", as_text=True)
        for number, batch in enumerate(batches):
            coder.add(pl.Series(batch, dtype=pl.Int64).cast(pl.String if as_text and number % 2 else pl.Int64))
        (distinct, codes), _ = coder.finish()
    cells = [str(cell) for batch in batches for cell in batch]
    assert distinct.to_list() == list(dict.fromkeys(cells))
    assert distinct.gather(codes).to_list() == cells


@pytest.mark.parametrize(("people", "distinct", "rows"), [(1, 1, 5), (3000, 50, 400_000), (70_000, 2**31 - 1, 300_000)])
def test_events_are_grouped_as_a_plain_sort_would(people, distinct, rows):
    random = np.random.default_rng(0)
    owners, items = (random.integers(count, size=rows, dtype=np.int32) for count in (people, distinct))
    times, ratings = random.integers(9, size=rows).astype(float), random.random(rows, np.float32)
    grouped, order = events.grouped(owners.copy(), people, items.copy(), distinct, ratings, times.__getitem__)
    assert np.array_equal(order, np.lexsort((times, items, owners)))
    assert np.array_equal(order[events.in_order(grouped, order, times[order])], np.lexsort((times, owners)))
    assert np.array_equal(
        [grouped.owners(), grouped.items, grouped.ratings], [owners[order], items[order], ratings[order]]
    )


RATINGS = {
    "4.5": 4.5,
    "4,5": 4.5,
    ",5": 0.5,
    "0,125": 0.125,
    "-9.75": -9.75,
    "\u22121": -1,
    "+1": 1,
    " 3 ": 3,
    "4e0": 4,
}
RATINGS |= {"0": 0, "352698": 352_698, "1,234,567": 1_234_567, "1.234,5": 1234.5, "1\xa0234": 1234, "1.125": 1.125}
RATINGS |= dict.fromkeys(["", " ", "NA", "n/a", "NULL", "\\N", "NaN", "None"])


def test_ratings_mean_the_same_alone_and_together():
    assert list(cleaned(column("rating", RATINGS)).values()) == list(RATINGS.values())
    assert [cleaned(column("rating", [cell]))["u", "i000"] for cell in RATINGS] == list(RATINGS.values())


@pytest.mark.parametrize(
    ("cell", "separator", "point", "comma"), [("1,125", "\t", 1125, 1.125), ("1.125", ";", 1.125, 1125)]
)
def test_a_mark_that_may_part_thousands_must_be_declared(cell, separator, point, comma):
    with pytest.raises(InputError, match=r"line 3: .* --decimal"):
        column("rating", ["2", cell], separator, skip_bad_rows=True)
    for mark, expected in ((".", point), (",", comma)):
        assert column("rating", [cell, "2.5"], separator, decimal=mark).rows.ratings.tolist() == [expected, 2.5]


@pytest.mark.parametrize("cell", ["good", "4/5", "4 stars", "#DIV/0!", "inf", "1e39", "4,5,6", "1 2", "--1"])
def test_other_ratings_are_refused(cell):
    with pytest.raises(InputError, match="line 3: the rating"):
        column("rating", ["4", cell])


def test_a_negative_scale_is_a_shifted_one(ratings):
    plain, shifted = (
        hushrec.train(ratings.with_columns(pl.col("rating") - by), epsilon=math.inf, model="mf", scale=(1 - by, 5 - by))
        for by in (0, 3)
    )
    expected = plain.predict({0: 5, 1: 1}, [8, 9])["prediction"] - 3
    assert shifted.predict({0: 2, 1: -2}, [8, 9])["prediction"].to_list() == pytest.approx(expected.to_list(), abs=0.02)


def test_zero_for_unrated_and_play_counts_give_the_models_of_the_plain_logs(ratings):
    def arrays(log, **options):
        return {k: v.tobytes() for k, v in hushrec.train(log, epsilon=math.inf, **options).scorer.arrays.items()}

    def rated(otherwise):
        return ratings.with_columns(rating=pl.when(pl.col("item") % 3 > 0).then("rating").otherwise(otherwise))

    assert arrays(rated(0), model="mf", scale=(1, 5), unrated=0) == arrays(rated(None), model="mf", scale=(1, 5))
    clicks = ratings.select("user", "item")
    assert arrays(clicks.with_columns(plays=pl.col("item") ** 2 + 1)) == arrays(clicks)


MOMENT = datetime(2024, 3, 1, 14, 5, tzinfo=UTC).timestamp()
SAME_TIME = [int(MOMENT), int(MOMENT) * 10**3, int(MOMENT) * 10**6, int(MOMENT) * 10**9, f"{int(MOMENT):,}"]
SAME_TIME += [
    "2024-03-01T14:05:00Z",
    "2024-03-01 15:05:00+01",
    "2024-03-01 19:35:00.000 +0530",
    "2024-03-01T09:05-05:00",
]
SAME_TIME += [
    "2024-03-01 14:05:00 UTC",
    "2024/3/1 14:05",
    "1 Mar 2024 14:05",
    "01-MAR-24 2:05 PM",
    "March 1, 2024 14:05",
]


def test_times_mean_the_same_alone_and_together():
    assert column("time", SAME_TIME).times().tolist() == [MOMENT] * len(SAME_TIME)
    assert [column("time", [cell]).times().item() for cell in SAME_TIME] == [MOMENT] * len(SAME_TIME)
    assert np.diff(column("time", ["1 Mar 2024", "1 Mar 2024 12:30 AM", "1 Mar 2024 12:30 PM"]).times()).tolist() == [
        1800,
        43_200,
    ]


@pytest.mark.parametrize("cell", ["01/03/2024", "1.3.24", "01-03-24", "01-03-2024 0:00"])
def test_a_date_that_could_be_either_way_round_needs_its_format_whatever_other_rows_show(cell):
    with pytest.raises(InputError, match=r"line 2: .* --time-format day-first"):
        column("time", [cell, "31/03/2024"], skip_bad_rows=True).times()
    for order, month, day in (("day-first", 3, 1), ("month-first", 1, 3)):
        assert (
            column("time", [cell], time_format=order).times().item()
            == datetime(2024, month, day, tzinfo=UTC).timestamp()
        )


@pytest.mark.parametrize(
    "cell", ["soon", "2024-02-30", "31/03/2024", "14:05", "2024-03-01 25:00", "2024-03-01 14:05 EST"]
)
def test_other_times_are_refused(cell):
    with pytest.raises(InputError, match="line 3: the time"):
        column("time", ["1", cell], time_format="month-first").times()


def test_counters_keep_their_order_or_are_refused():
    for numbers in (
        [0, 5, 10**9, 10**11],
        [20240301, 20240302],
        [20231231235959, 20240101000000],
        [-5, 0, 17 * 10**11],
    ):
        assert (np.diff(column("time", numbers).times()) > 0).all()
    with pytest.raises(InputError, match=r"line 2: .* --time-format"):
        column("time", [10**11, 10**12]).times()
    assert column("time", [10**11, 10**12], time_format="ms").times().tolist() == [10**8, 10**9]


@pytest.mark.parametrize(
    ("cells", "pattern"),
    [
        (["2024-01-01", 45400], None),
        (["2024-01-01", 20240331], None),
        (["01012024", 31132024], "%d%m%Y"),
        (["1/3/2024", "1/3/24"], "%d/%m/%Y"),
    ],
)
def test_a_time_that_would_fall_out_of_order_is_refused(cells, pattern):
    with pytest.raises(InputError, match=r"line 3: .* --time-format"):
        column("time", cells, time_format=pattern).times()


def test_a_uuid_in_parquet_is_its_text():
    one = uuid.UUID("f47ac10b-58cc-4372-a567-0e02b2c3d479")
    pq.write_table(pa.table({"user": pa.array([one.bytes], pa.uuid()), "item": [b"sixteen letters."]}), "log")
    assert as_given(hushrec.read("log")) == [(str(one), "sixteen letters.")]


@pytest.mark.parametrize("usual", ["2024-03-31T14:05:00.5", "2024-03-31 14:05:00+02:00", "2024-03-31"])
@pytest.mark.parametrize(
    "odd", ["2020-02-29", "2020-02-29 01:02:03", "24-03-31", "2024-02-30", "2024-03-31  14:05:00", "", None]
)
def test_a_time_means_the_same_in_a_long_column_as_by_itself(usual, odd):
    def parsed(cells):
        seconds, faults = parse_times(pl.Series(cells, dtype=pl.String), Origin("log", []))
        return seconds[-2:].tolist(), [fault.bad[-1] for fault in faults if fault.bad.any()]

    assert parsed([usual] * 20_000 + [odd]) == parsed([usual, odd])
    assert parsed([usual] * 20_000) == parsed([usual] * 2)
