"""The most liked items, the same for everyone."""

import numpy as np

from hushrec.data.histories import Histories
from hushrec.models.census import Choice, count_people, look_at_popularity, with_earlier
from hushrec.models.likes import find_min_rating
from hushrec.models.rounds import Plan, Rounds
from hushrec.models.scorer import Arrays, Scorer, Tastes, without_factors


class Popular(Scorer):
    name = "popular"
    reports_per_item, only_counts = 200, True
    weighs = carries_on = True

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        people = yield from count_people(plan)
        min_rating = yield from find_min_rating(plan, people)
        choice, named = Choice.likes(min_rating), None
        if plan.items is None and plan.has_weights:  # selection counts every item alike
            named = len((yield from look_at_popularity(plan, choice, 0.7 * plan.unspent)).values)
        if named == 0:
            return without_factors(np.zeros(0))
        popularity = yield from look_at_popularity(plan, choice, plan.unspent, named)
        return without_factors(with_earlier(plan, popularity).values)

    def tastes(self, block: Histories) -> Tastes:
        nothing = np.zeros(block.people, np.float32)
        return Tastes(nothing, nothing, np.zeros(len(block.items), np.float32))
