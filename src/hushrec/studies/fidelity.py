"""What a synthetic log keeps of the real one, and what it gives away."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hushrec import defaults
from hushrec.data.log import Log
from hushrec.data.output import replacing
from hushrec.data.paths import Place
from hushrec.errors import InputError
from hushrec.evaluation.bench import Bench
from hushrec.evaluation.splits import Split, by_person
from hushrec.fitting import fit
from hushrec.models.likes import is_like, min_rating_of
from hushrec.models.mf import MatrixFactorization
from hushrec.models.model import Model
from hushrec.models.topn import TopN
from hushrec.progress import muted
from hushrec.recipe import Recipe
from hushrec.reports.sections import as_text
from hushrec.studies import fidelity_report
from hushrec.studies.linking import link
from hushrec.studies.resemblance import resemblance
from hushrec.synthesis import drawing

_notes = logging.getLogger("hushrec")


@dataclass(frozen=True)
class Fidelity:
    """`utility` and `linkage` need real people who were left out, so they are of a twin that is thrown away."""

    resemblance: dict[str, Any]
    utility: list[dict[str, Any]]
    linkage: list[dict[str, Any]]
    note: str = defaults.RAW_FIGURES

    def __str__(self) -> str:
        return as_text(fidelity_report.sections(self), self.note)


class Trial:
    """All of a report that needs only the twin. It comes before the charge, so that its failure costs nothing."""

    def __init__(self, recipe: Recipe, log: Log, output: Place) -> None:
        self._recipe, self._log, self._output, self._parts = recipe, log, output, by_person(log)
        _notes.info("For the report, training a twin on four fifths of the people. It is not kept or charged.")
        self._twin = drawing.as_log(fit(recipe, self._parts.train, masks=False))
        with muted():
            self._utility = _utility(recipe, self._parts, self._twin)
            self._linkage = _linkage(log, self._parts.train, self._twin, recipe.unrated)

    def report(self, generator: Model | None) -> Fidelity:
        """Without the `generator` that was released, the twin stands in for it."""
        real, made = (self._parts.train, self._twin) if generator is None else (self._log, drawing.as_log(generator))
        result = Fidelity(_resemblance(self._recipe, real, made), self._utility, self._linkage)
        with replacing(self._output) as file:
            file.write(fidelity_report.report(result, self._log.name).encode())
        return result


def _resemblance(recipe: Recipe, real: Log, made: Log) -> dict[str, Any]:
    in_order, everything = made.has_times, real.items.joined(made.items)
    histories = real.histories(everything, recipe.unrated, in_order=in_order)
    if not recipe.kind.predicts_ratings:
        histories = histories.where(is_like(histories, min_rating_of(histories, recipe.scale, recipe.min_rating)))
    return resemblance(histories, made.histories(everything, recipe.unrated, in_order=in_order), len(everything))


def _utility(recipe: Recipe, parts: Split, made: Log) -> list[dict[str, Any]]:
    rows = []
    for kind in (TopN, MatrixFactorization) if recipe.kind.predicts_ratings else (TopN,):
        plain = replace(recipe.without_privacy(), kind=kind)
        try:
            bench = Bench.suiting(plain, parts, defaults.EVALUATED_LENGTH)
        except InputError:  # too few likes or ratings to hide any
            continue
        found = {name: bench.score(fit(plain, own)) for name, own in (("synthetic", made), ("real", parts.train))}
        rows += [{"model": kind.name, "trained_on": name, **result.figures} for name, result in found.items()]
        rows.append({"model": bench.plain, "trained_on": "real", **bench.baselines()[bench.plain].figures})
    if not rows:
        raise InputError("The log is too small for --report, which has to leave some people out.")
    return rows


def _linkage(log: Log, members: Log, made: Log, unrated: float | None) -> list[dict[str, Any]]:
    outsiders = log.where((np.diff(members.rows.starts) == 0)[log.rows.owners()])
    inside, outside = (link(own, made, unrated).rows for own in (members, outsiders))
    figures = ("reidentified", "false_matches")
    return [
        {key: ours[key] for key in ("known", "wrong", "days")}
        | {name: {key: own[key] for key in figures} for name, own in (("members", ours), ("outsiders", theirs))}
        for ours, theirs in zip(inside, outside, strict=True)
    ]
