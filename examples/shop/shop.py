"""A shop that does not exist: its products week by week, and what its customers do."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl

OPENING = datetime(2025, 12, 1)
WEEKS = 57  # a month before the year, and the year
EVENTS = {"view": 0.8, "cart": 0.12, "purchase": 0.08}
_DEPARTMENTS, _AISLES, _BRANDS = 20, 10, 400
_CHURN = 0.005  # of the products, each week
_VISITS, _EVENTS_A_VISIT, _GUESTS = 2.0, 4, 0.02


@dataclass(frozen=True)
class Shop:
    """A product is on sale from its `first` week, and before its `last`."""

    products: pl.DataFrame
    events: pl.DataFrame
    identities: pl.DataFrame

    @classmethod
    def generated(cls, customers: int, products: int, seed: int = 0) -> Shop:
        random = np.random.default_rng(seed)
        table = _products(random, products)
        events = _events(random, table, customers)
        # Everyone has an account and a cookie, and is logged under either.
        numbers = pl.int_range(customers, eager=True).cast(pl.String)
        identities = pl.DataFrame({"id": "cookie-" + numbers, "person": "account-" + numbers})
        return cls(table, events, identities)

    def on_sale(self, day: datetime) -> pl.DataFrame:
        """The public catalogue: ids, titles and features."""
        week = (day - OPENING).days // 7
        return self.products.filter(pl.col("first") <= week, pl.col("last") > week).drop("first", "last", "appeal")

    def between(self, since: datetime, until: datetime) -> pl.DataFrame:
        return self.events.filter(pl.col("timestamp").is_between(since, until, closed="left"))


def _products(random: np.random.Generator, count: int) -> pl.DataFrame:
    changes = max(round(_CHURN * count), 1)
    first = np.r_[np.zeros(count, int), np.arange(1, WEEKS).repeat(changes)]
    last = np.full(len(first), WEEKS)
    for week in range(1, WEEKS):
        last[random.choice(np.flatnonzero((first < week) & (last == WEEKS)), changes, replace=False)] = week
    aisle, brand = random.integers(_DEPARTMENTS * _AISLES, size=len(first)), random.integers(_BRANDS, size=len(first))
    appeal = np.exp(random.normal(0, 1, _BRANDS)[brand] + random.normal(0, 1.6, len(first)))
    columns = {"aisle": aisle, "brand": brand, "price": random.lognormal(3, 1, len(first)).round(2)}
    return pl.DataFrame(columns | {"first": first, "last": last, "appeal": appeal}).select(
        item=pl.format("sku-{}", pl.int_range(pl.len())),
        department=pl.format("department-{}", pl.col("aisle") // _AISLES),
        aisle=pl.format("aisle-{}", "aisle"),
        brand=pl.format("brand-{}", "brand"),
        price="price",
        first="first",
        last="last",
        appeal="appeal",
    )


def _events(random: np.random.Generator, products: pl.DataFrame, customers: int) -> pl.DataFrame:
    """Each customer has two favourite departments, and spends a visit in one of them or in any other."""
    visitor = np.arange(customers).repeat(random.geometric(1 / _VISITS, customers))
    favourite = random.integers(_DEPARTMENTS, size=(customers, 2))[visitor, random.integers(2, size=len(visitor))]
    department = np.where(
        random.random(len(visitor)) < 0.8, favourite, random.integers(_DEPARTMENTS, size=len(visitor))
    )
    seconds, logged_as = random.integers(WEEKS * 7 * 86_400, size=len(visitor)), random.random(len(visitor))
    visit = np.arange(len(visitor)).repeat(random.geometric(1 / _EVENTS_A_VISIT, len(visitor)))

    products = products.sort("department", maintain_order=True)
    ends = np.r_[0, products.group_by("department", maintain_order=True).len()["len"].cum_sum().to_numpy()]
    (first, last, appeal), item = products.select("first", "last", "appeal").to_numpy().T, np.zeros(len(visit), int)
    for week in range(WEEKS):
        rows, heaped = (
            np.flatnonzero(seconds[visit] // (7 * 86_400) == week),
            np.r_[0, (appeal * (first <= week) * (week < last)).cumsum()],
        )
        low, high = (heaped[ends[department[visit[rows]] + step]] for step in (0, 1))
        item[rows] = np.searchsorted(heaped, random.uniform(low, high), "right") - 1
    kind = pl.Series(np.digitize(logged_as[visit], [_GUESTS, 0.5]))
    user = pl.Series(["guest", "cookie-", "account-"]).gather(kind) + pl.Series(visitor[visit]).cast(pl.String).set(
        kind == 0, ""
    )
    return pl.DataFrame(
        {
            "user": user,
            "item": products["item"].gather(item),
            "event": pl.Series(list(EVENTS)).gather(random.choice(len(EVENTS), len(visit), p=list(EVENTS.values()))),
            "timestamp": np.datetime64(OPENING, "us") + seconds[visit] * np.timedelta64(1, "s"),
        }
    ).sort("timestamp", maintain_order=True)


def mondays(year: int) -> list[datetime]:
    days = (OPENING + timedelta(weeks=week) for week in range(WEEKS))
    return [day for day in days if day.year == year]
