"""Who stands out in a log, and what is too small to be seen through the noise. Only counts and shares come out."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from hushrec.data.histories import Histories
from hushrec.data.log import Log
from hushrec.data.people import Attributes
from hushrec.data.tokens import GROUP_NAME
from hushrec.models.census import LEAST_SIGNAL
from hushrec.privacy import selection
from hushrec.privacy.accounting import Cost

FEW = 5  # a group of fewer is small
_CLEAR = 2  # deviations of the noise


def smallest_groups(log: Log, attributes: Attributes | None, costs: Sequence[Cost]) -> dict[str, Any]:
    histories = log.histories(log.items)
    values = None if attributes is None else _values(log, attributes)
    own = pl.DataFrame({"person": histories.owners(), "mark": pl.Series(histories.items).hash()})
    marks = own.group_by("person").agg(pl.col("mark").sum()).drop("person")  # sums of hashes tell sets apart
    return {
        "unique_by_items": _share(_sizes(marks) == 1),
        "items_of_one_person": _share(np.bincount(histories.items) == 1),
        "attributes": None if values is None else _uniqueness(values),
        "noise": _drowned(histories, values, costs),
    }


def _values(log: Log, attributes: Attributes) -> pl.DataFrame:
    """A row for each person of the log who is listed, with a code for all that they have in each column."""
    people = attributes.places_in(log.users, log.name)
    listed, columns = pl.DataFrame({"person": np.unique(people[people >= 0])}), {}
    for label, parts in zip(attributes.labels, attributes.parts, strict=True):
        value = GROUP_NAME.hash()
        own = parts.select(person=people[attributes.owners[parts["row"].to_numpy()]], value=value).unique()
        own = own.group_by("person").agg(pl.col("value").sum())
        columns[label] = listed.join(own, on="person", how="left", maintain_order="left")["value"]
    return pl.DataFrame(columns)


def _uniqueness(values: pl.DataFrame) -> dict[str, Any]:
    sizes = _sizes(values)
    return {
        "people": len(values),
        "unique": _share(sizes == 1),
        "in_small_groups": _share(sizes < FEW),
        "columns": [
            {
                "column": name,
                "groups": values[name].n_unique(),
                "smallest": int(_sizes(values[[name]]).min()),
                "unique_by_it": _share(_sizes(values[[name]]) == 1),
                "unique_without_it": _share(_sizes(values.drop(name)) == 1) if values.width > 1 else 0.0,
            }
            for name in values.columns
        ],
    }


def _drowned(histories: Histories, values: pl.DataFrame | None, costs: Sequence[Cost]) -> list[dict[str, Any]]:
    """At best: as if the whole budget went on counting items, to each of which a person with t gives 1 / sqrt(t)."""
    lengths, rows = np.diff(histories.starts), np.bincount(histories.items)
    weights = np.bincount(histories.items, np.repeat(np.maximum(lengths, 1) ** -0.5, lengths))
    sizes = {} if values is None else {name: _sizes(values[[name]]) for name in values.columns}
    found = []
    for cost in costs:
        sigma = 1 / math.sqrt(cost.mu_squared)
        drowned, least = weights < _CLEAR * sigma, math.ceil(LEAST_SIGNAL * sigma)
        found.append(
            {
                "epsilon": cost.epsilon,
                "items_drowned": _share(drowned),
                "rows_on_them": float(rows[drowned].sum() / rows.sum()),
                "items_named": int(np.sum(weights > selection.threshold(sigma, cost.slack / selection.MOST_LOOKS))),
                "least_group": least,
                "people_in_smaller_groups": {name: _share(own < least) for name, own in sizes.items()},
            }
        )
    return found


def _sizes(values: pl.DataFrame) -> np.ndarray:
    """For each row, how many are equal to it."""
    _, groups, sizes = np.unique(values.hash_rows().to_numpy(), return_inverse=True, return_counts=True)
    return sizes[groups]


def _share(chosen: np.ndarray) -> float:
    return float(chosen.mean())
