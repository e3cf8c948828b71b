"""The three steps of asking, over obfuscated profiles and with no input or output: ask, answer, combine."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from hushrec.data.catalogue import Catalogue
from hushrec.data.histories import Histories
from hushrec.errors import ProtocolError
from hushrec.peers import neighbours
from hushrec.peers.messages import MOST_ASKED, Answer, Question
from hushrec.peers.neighbours import Raters


class Face:
    """What one peer shows: a table of item and rating, in order of id. It never holds the true ratings."""

    def __init__(self, shown: pl.DataFrame, scale: tuple[float, float], peer: str) -> None:
        self._ids, self._scale, self._peer = shown["item"].to_list(), scale, peer
        self._positions = {item: position for position, item in enumerate(self._ids)}
        ratings = shown["rating"].to_numpy(writable=True)
        self._block = Histories(np.array([0, len(shown)]), np.arange(len(shown), dtype=np.int32), ratings)
        self._means = neighbours.means_of(self._block, sum(scale) / 2)
        self._raters = Raters.of(self._block, self._means, len(shown))
        self._best = np.argsort(-ratings, kind="stable")[:MOST_ASKED]

    def question(self, most_sent: int, items: list[str] | None, sender: str | None) -> Question:
        sent = neighbours.part_to_send(self._block, most_sent).items
        return Question(self._scale, self._ratings(sent), items, sender)

    def answer(self, question: Question, peers: list[str]) -> Answer:
        if question.scale != self._scale:
            raise ProtocolError(f"This peer's scale is {self._scale[0]:g} to {self._scale[1]:g}.")
        sent = sorted(question.profile)
        items = np.array([self._positions.get(item, -1) for item in sent], np.int32)
        ratings = np.array([question.profile[item] for item in sent], np.float32)
        similarity = neighbours.similarities(items, ratings, self._raters).item()
        asked = self._best if question.items is None else [self._positions.get(item, -1) for item in question.items]
        return Answer(self._peer, similarity, self._means.item(), self._ratings(np.array(asked, np.intp)), peers)

    def _ratings(self, positions: np.ndarray) -> dict[str, float]:
        positions = positions[positions >= 0]
        return dict(zip(map(self._ids.__getitem__, positions), self._block.ratings[positions].tolist(), strict=True))


def check_answer(question: Question, answer: Answer) -> None:
    low, high = np.array(question.scale, np.float32)
    values = np.array([answer.mean, *answer.ratings.values()], np.float32)
    if values.min() < low or values.max() > high:
        raise ProtocolError("Its answer is off the scale.")
    if question.items is not None and answer.ratings.keys() - question.items:
        raise ProtocolError("It answered about items that it was not asked about.")


def combine(answers: Sequence[Answer], own_mean: float, scale: tuple[float, float], k: int) -> pl.DataFrame:
    """For each item in any answer, in order of id: item, prediction, and the peers that this rests on."""
    ids = pl.Series("item", [item for answer in answers for item in answer.ratings], pl.String)
    among = Catalogue(ids.unique().sort())
    ratings = np.array([rating for answer in answers for rating in answer.ratings.values()], np.float32)
    block = Histories(np.cumsum([0, *(len(answer.ratings) for answer in answers)]), among.positions(ids), ratings)
    raters = Raters.of(block, np.array([answer.mean for answer in answers], np.float64), len(among))
    similarity = np.array([answer.similarity for answer in answers], np.float32)
    apart, support = neighbours.deviations(similarity, raters, np.arange(len(among), dtype=np.int32), k)
    return pl.DataFrame({"item": among.ids, "prediction": (own_mean + apart).clip(*scale), "peers": support})
