"""The arithmetic of asking peers, against a plain dense version and against the paper's setting."""

import numpy as np
import polars as pl
import pytest

from hushrec import ProtocolError
from hushrec.data.histories import Histories
from hushrec.peers import simulation
from hushrec.peers.exchange import Face, check_answer, combine
from hushrec.peers.messages import Answer, Question
from hushrec.peers.neighbours import part_to_send


def sparse(dense):
    people, items = np.nonzero(dense)
    starts = np.r_[0, np.count_nonzero(dense, axis=1).cumsum()]
    return Histories(starts, items.astype(np.int32), dense[people, items].astype(np.float32))


def means(dense):
    return dense.sum(axis=1) / np.count_nonzero(dense, axis=1)


@pytest.mark.parametrize(("seed", "k"), [(0, 1), (1, 3), (2, 10), (3, 100)])
def test_predictions_are_the_textbook_ones_from_what_is_shown(seed, k):
    random = np.random.default_rng(seed)
    true, shown = random.uniform(1, 5, (2, 40, 30)) * (random.random((2, 40, 30)) < 0.4)
    centred = (shown - means(shown)[:, None]) * (shown > 0)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    expected = np.empty((40, 30))
    for person, item in np.ndindex(40, 30):
        weights = np.maximum(unit @ unit[person], 0) * (shown[:, item] > 0) * (np.arange(40) != person)
        best = np.argsort(-weights)[:k]
        expected[person, item] = means(true)[person] + weights[best] @ centred[best, item] / (
            weights[best].sum() + 0.25
        )
    predicted = simulation.predict(sparse(true), sparse(shown), sparse(np.ones((40, 30))), 30, (1, 5), k)
    assert predicted == pytest.approx(expected.clip(1, 5).ravel(), abs=1e-5)


@pytest.mark.parametrize("most", [0, 1, 7, 200])
def test_only_a_part_of_a_long_profile_is_sent(most):
    lengths = np.array([0, 1, 6, 7, 8, 500])
    sent = part_to_send(sparse(np.arange(500) < lengths[:, None]), most)
    assert np.diff(sent.starts).tolist() == np.minimum(lengths, most).tolist()


def answer(rating, similarity=0.5, mean=3.0):
    return Answer("peer", similarity, mean, {"a": rating}, [])


def test_peers_who_tie_share_their_places_in_any_order():
    answers = [answer(5, 0.75), answer(5), answer(1), answer(4.5), answer(1, 0.1)]
    for order in (answers, answers[::-1]):
        assert combine(order, 3, (1, 5), 2).row(0) == ("a", pytest.approx(3 + (0.75 * 2 + 0.5 * 0.5) / 1.5), 2)


def test_no_answer_can_push_a_prediction_off_the_scale():
    assert combine([answer(5, 1, 1)] * 10, 4.9, (1, 5), 10)["prediction"].item() == 5
    assert combine([answer(1, 1, 5)] * 10, 1.1, (1, 5), 10)["prediction"].item() == 1
    for nonsense in (answer(6), answer(3, mean=0), Answer("peer", 1, 3, {"unasked": 3}, [])):
        with pytest.raises(ProtocolError):
            check_answer(Question((1, 5), {}, ["a"]), nonsense)


def test_a_newcomer_gets_what_everyone_thinks():
    faces = [Face(pl.DataFrame({"item": ["a", "b"], "rating": np.float32(own)}), (1, 5), "") for own in [(5, 1)] * 20]
    answers = [face.answer(Question((1, 5), {}), []) for face in faces]
    assert combine(answers, 3, (1, 5), 10)["prediction"].to_list() == pytest.approx([3 + 4 / 3, 3 - 4 / 3])
