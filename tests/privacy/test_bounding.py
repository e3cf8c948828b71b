import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushrec.privacy.bounding import MOST_STEPS, Cells, add_bounded

ROWS = 5
cell = st.tuples(st.integers(-1, ROWS), st.tuples(st.floats(width=32), st.floats(width=32)))


def total_of(people, steps=MOST_STEPS):
    cells = [cell for person in people for cell in person]
    starts = np.cumsum([0, *map(len, people)])
    values = np.array([values for _, values in cells], np.float32).reshape(-1, 2)
    total = np.zeros((ROWS, 2), np.int64)
    add_bounded(total, Cells(starts, np.array([row for row, _ in cells], np.int32), values), steps)
    return total


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.lists(cell, max_size=8), max_size=3), st.lists(cell, max_size=12), st.sampled_from([4, MOST_STEPS]))
def test_one_person_moves_the_total_by_their_own_cells_and_by_at_most_one(others, person, steps):
    change = total_of([person, *others], steps) - total_of(others, steps)
    assert np.array_equal(change, total_of([person], steps))
    assert sum(int(value) ** 2 for value in change.flat) <= steps**2


def test_short_vectors_are_kept_and_long_ones_scaled():
    total = total_of([[(0, (0.3, -0.4))], [(1, (30, 0)), (2, (0, -40))]]) / MOST_STEPS
    assert total[:3] == pytest.approx(np.array([[0.3, -0.4], [0.6, 0], [0, -0.8]]), abs=1e-6)


def test_repeated_cells_are_merged_before_the_length_is_measured():
    total = total_of([[(2, (0.1, 0)), (0, (0, 0.075))] * 100]) / MOST_STEPS
    assert (total[2, 0], total[0, 1]) == pytest.approx((0.8, 0.6), abs=1e-5)


def test_rounding_is_toward_zero():
    assert total_of([[(0, (0.49, -0.49))]], steps=4)[0].tolist() == [1, -1]


@pytest.mark.parametrize("bad", [(1, (np.nan, 0)), (1, (0, -np.inf)), (ROWS, (1, 1)), (-1, (1, 1))])
def test_one_bad_cell_zeroes_that_person_alone(bad):
    good = [(0, (0.5, 0.5))]
    assert np.array_equal(total_of([good, [*good, bad], good]), 2 * total_of([good]))


def test_a_total_does_not_wrap_at_32_bits():
    assert total_of([[(0, (1, 0))]] * 1000)[0, 0] / MOST_STEPS == pytest.approx(1000, rel=1e-6)
