"""One model's answers."""

import asyncio
import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, chain, product

import numpy as np

from hushrec.data.runs import Runs
from hushrec.models import ranking
from hushrec.models.model import Model
from hushrec.models.remarks import NO_RATINGS
from hushrec.models.scoring_loops import Filters
from hushrec.serving import messages
from hushrec.serving.batching import Batcher
from hushrec.serving.histories import Own, Reader
from hushrec.serving.messages import Item, Predict, Predictions, Recommend, Scored, Scores
from hushrec.serving.search import TitleIndex
from hushrec.web.calling import Refusal

# A request past these gets a thread, so that it holds up no others.
_LIGHT_ITEMS, _LIGHT_LENGTH, _LIGHT_REASONS = 2500, 100, 20_000

Wish = tuple[Recommend, Own, list[int]]  # with the items to keep to if it has `only`, or else to leave out
Question = tuple[Predict, Own, list[int]]  # with the items to score


class Adviser:
    def __init__(self, model: Model) -> None:
        self._model, self._scorer, self._reader = model, model.scorer, Reader(model)
        self._ids, titles = self._reader.ids, model.catalogue.titles
        self._titles: list[str | None] = [None] * len(self._ids) if titles is None else titles.to_list()
        self._predictor = Batcher[Question, Predictions]()
        self._listers = {alike: Batcher[Wish, Scores]() for alike in product((False, True), repeat=2)}

    def warm(self) -> None:
        """Compile now, so that no caller waits for it."""
        history: list[messages.Event | messages.Id] = [*self._ids[:2], "?"]
        own = self._reader.own(wish := Recommend(history=history, explain=True))
        self._lists([(wish, own, []), (wish, self._reader.own(Recommend(history=[])), [])])
        self._predictions([(Predict(history=history, items=["?"]), own, [len(self._ids)])])

    async def recommend(self, asked: Recommend) -> Scores:
        own = self._reader.own(asked)
        asked.allow_seen = self._model.allow_seen if asked.allow_seen is None else asked.allow_seen
        if self._lacks_ratings(own):
            own.notes.append(NO_RATINGS)
        wish, length = (asked, own, self._filtered(asked, own)), len(own.events.items)
        is_heavy = length > _LIGHT_ITEMS or asked.n > _LIGHT_LENGTH or asked.explain * length * asked.n > _LIGHT_REASONS
        if is_heavy or asked.attributes:
            return (await asyncio.to_thread(self._lists, [wish]))[0]
        return await self._listers[asked.allow_seen, asked.explain](self._lists, wish)

    async def predict(self, asked: Predict) -> Predictions:
        own, items = self._reader.own(asked), self._reader.positions(asked.items, "items")
        if self._lacks_ratings(own):
            raise Refusal(422, "The history has no ratings, and predictions start from a person's ratings.")
        if not self._scorer.predicts_ratings:
            own.notes.append(f"This {self._scorer.name} model gives scores for ranking, not ratings.")
        if len(own.events.items) + len(items) > _LIGHT_ITEMS or asked.attributes:
            return (await asyncio.to_thread(self._predictions, [(asked, own, items)]))[0]
        return await self._predictor(self._predictions, (asked, own, items))

    async def similar(self, asked: messages.Similar) -> Scores:
        if not (positions := self._reader.known([asked.item], "item", [])):
            raise Refusal(404, "The model has no such item.")
        items, scores, is_known = self._model.most_alike(positions[0], asked.n)
        notes = [] if is_known else ["The model knows of no items like this one, so these are the popular items."]
        return Scores(self._scored(items.tolist(), scores.tolist(), asked.titles), notes)

    async def search(self, asked: messages.Search) -> messages.Found:
        found = await asyncio.to_thread(lambda: self._title_index.find(asked.query, asked.n))
        return messages.Found([Item(self._ids[item], self._titles[item]) for item in found])

    def privacy(self) -> messages.Privacy:
        model, statement = self._model, self._model.privacy
        return messages.Privacy(
            model=self._scorer.name,
            private=statement.private,
            unit=statement.unit,
            trust=statement.trust,
            epsilon=statement.epsilon if statement.private else str(math.inf),
            delta=statement.delta,
            statement=str(statement),
            clauses=[messages.Clause(*clause) for clause in statement.clauses()],
            item_count=int(model.offered.sum()),
            has_titles=model.catalogue.titles is not None,
            predicts_ratings=self._scorer.predicts_ratings,
            reads_order=self._scorer.reads_order,
            scale=None if model.scale is None else list(model.scale),
        )

    @cached_property
    def _title_index(self) -> TitleIndex:
        return TitleIndex(self._model)

    def _lacks_ratings(self, own: Own) -> bool:
        return self._scorer.predicts_ratings and bool(own.events.items) and bool(np.isnan(own.events.ratings).all())

    def _filtered(self, asked: Recommend, own: Own) -> list[int]:
        barred = self._reader.known(asked.exclude, "exclude", own.notes) if asked.exclude else []
        return barred if asked.only is None else list({*self._reader.known(asked.only, "only", own.notes)} - {*barred})

    def _lists(self, wishes: Sequence[Wish]) -> list[Scores]:
        """They agree on `allow_seen` and `explain`, and one with attributes comes alone."""
        asks, owns, filtered = zip(*wishes, strict=True)
        first, n = asks[0], max(asked.n for asked in asks)
        block = self._reader.described(self._reader.block(owns), first, owns[0].notes)
        filters = Filters(*_runs(filtered), np.array([asked.only is not None for asked in asks]))
        ranked = self._model.ranker.top(block, n, bool(first.allow_seen), filters)
        answers = [
            Scores(self._scored(items[: asked.n], scores, asked.titles), own.notes)
            for asked, own, items, scores in zip(asks, owns, ranked.items.tolist(), ranked.scores.tolist(), strict=True)
        ]
        if first.explain:
            reasons = ranking.reasons(self._scorer, block, ranked.tastes, ranked.items).tolist()
            for asked, answer, own_reasons in zip(asks, answers, reasons, strict=True):
                for entry, items in zip(answer.items, own_reasons, strict=False):
                    entry.because = [
                        Item(self._ids[i], self._titles[i] if asked.titles else None) for i in items if i >= 0
                    ]
        return answers

    def _predictions(self, questions: Sequence[Question]) -> list[Predictions]:
        asks, owns, items = zip(*questions, strict=True)
        block = self._reader.described(self._reader.block(owns), asks[0], owns[0].notes)
        pairs, end = _runs(items), len(self._ids)
        found = ranking.pair_scores(self._scorer, block, pairs.owners(), np.minimum(pairs.values, end))
        scores = iter(self._model.on_scale(found).tolist())
        return [
            Predictions(
                [
                    messages.Predicted(
                        str(item).strip(), next(scores), self._titles[at] if asked.titles and at < end else None
                    )
                    for item, at in zip(asked.items, positions, strict=True)
                ],
                own.notes,
            )
            for asked, own, positions in questions
        ]

    def _scored(self, items: list[int], scores: list[float], titles: bool) -> list[Scored]:
        return [
            Scored(self._ids[item], score, self._titles[item] if titles else None)
            for item, score in zip(items, scores, strict=False)
            if item >= 0
        ]


def _runs(lists: Sequence[list[int]]) -> Runs:
    starts = np.array([0, *accumulate(map(len, lists))], np.int64)
    return Runs(starts, np.fromiter(chain.from_iterable(lists), np.int32, starts[-1]))
