"""The rounds of `topn`: popularity first, then noisy subspace iteration on the items that can afford it."""

import numpy as np

from hushrec.models.census import POPULARITY, Choice, count_people, measure_popularity, remembered, standing_out
from hushrec.models.likes import find_min_rating
from hushrec.models.rounds import Plan, Rounds
from hushrec.models.topn.head import Head, Reader
from hushrec.models.topn.projection import RARE_BOOST, Projection
from hushrec.models.topn.subspace import Subspace

_LEAST_HEAD = 300
# No axis is trusted until the strongest passes the first figure, and none fully until it passes the second.
_EVIDENCE_RANGE = (1.1, 1.55)
_ROUNDS_BEFORE_GIVING_UP = 4
_LEADERS = 80


def find_popular(plan: Plan, least: float = 0.02) -> Rounds[tuple[float, Projection]]:
    """How many people there are and what they like, with at least that share of the budget for popularity."""
    people = yield from count_people(plan)
    min_rating = yield from find_min_rating(plan, people)
    least = least if plan.items is not None else 0.15
    popularity = yield from measure_popularity(plan, people, Choice.likes(min_rating), least, plan.unspent)
    return people, Projection(popularity, min_rating)


def leaves_room(plan: Plan, popular: Projection) -> bool:
    return plan.unspent >= 1e-6 and len(popular.popularity.values) >= 4


def find_axes(plan: Plan, people: float, popular: Projection, reader: Reader) -> Rounds[Projection]:
    if not leaves_room(plan, popular):
        return popular
    popularity, min_rating = popular[:2]
    count = int(np.clip(standing_out(popularity, plan.whole_mu, reader.margin), _LEAST_HEAD, reader.most_items))
    head = Head(popularity, count, RARE_BOOST, min_rating, reader)
    signal = np.average(head.size, weights=head.size) * plan.whole_mu  # a typical liked item over the noise
    rank = int(np.clip(2.2 * np.sqrt(signal), 2, np.clip(len(head.items) // 4, 2, reader.most_axes)))
    part = float(np.clip(0.06 * (signal / 100) ** -0.3, 0.01, 0.9))
    subspace = Subspace(head, rank, people * (1 - part), plan.earlier_factors)
    for number, share in enumerate(subspace.shares * plan.unspent):
        if number == _ROUNDS_BEFORE_GIVING_UP and subspace.evidence < 1:
            # Spending the rest on the leaders alone makes up for what the search for axes has cost.
            leaders = Head(head.popularity(), min(_LEADERS, count), 0.0, min_rating, reader)
            yield from leaders.ask(np.zeros((len(leaders.items), 0)), 1.0, plan.spend(plan.unspent), POPULARITY)
            return Projection(remembered(plan, leaders.popularity()), min_rating)
        reading = yield from head.ask(subspace.probes, part, plan.spend(share), "which items are liked together")
        subspace.update(reading, head.mass())
        subspace.leave_in(plan.memory)

    trust = subspace.trust * np.interp(subspace.evidence, _EVIDENCE_RANGE, (0, 1))
    axes = (subspace.axes * np.sqrt(trust))[:, trust > 0]
    return Projection(remembered(plan, head.popularity()), min_rating, head.items, head.size, head.mass(), axes)
