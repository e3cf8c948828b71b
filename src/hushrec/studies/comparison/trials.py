"""Train and score every entry at every epsilon. No model is kept."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hushrec.errors import HushrecError
from hushrec.evaluation.bench import Bench, Result
from hushrec.fitting import fit
from hushrec.models.deep import Deep
from hushrec.progress import Progress, muted
from hushrec.studies.comparison.field import Entry
from hushrec.studies.comparison.tallies import Estimate, Tally
from hushrec.synthesis.drawing import as_log

_MOST_DEAR_RUNS = 2
_notes = logging.getLogger("hushrec")


class Trials:
    """`tallies` has what finished, by entry and epsilon. A model with no privacy is at infinity."""

    def __init__(self, bench: Bench, entries: Sequence[Entry], epsilons: Sequence[float]) -> None:
        self.bench, self.entries, self.epsilons = bench, entries, epsilons
        with muted():
            self.baselines = {name: Tally(bench, result) for name, result in bench.baselines().items()}
        self.tallies: dict[tuple[Entry, float], Tally] = {}
        self.failures: list[dict[str, Any]] = []

    def run(self, runs: int) -> None:
        """All are run once before any is run again, so that an interruption costs only precision."""
        firsts = {entry.kind: entry for entry in reversed(self.entries) if not entry.kind.generates}
        jobs = [(entry, math.inf) for entry in reversed(firsts.values())]
        for number in range(runs):
            due = [entry for entry in self.entries if number < _MOST_DEAR_RUNS or not _is_dear(entry)]
            jobs += [(entry, epsilon) for entry in due for epsilon in self.epsilons]
        progress, failed = Progress("Run", len(jobs)), set()
        for job in jobs:
            if job not in failed and not self._try(*job):
                failed.add(job)
            progress()

    def without_privacy(self, entry: Entry) -> Tally | None:
        same = (
            own for (other, epsilon), own in self.tallies.items() if epsilon == math.inf and other.kind is entry.kind
        )
        return next(same, None)

    def best_without_privacy(self) -> Entry | None:
        references = [entry for entry, epsilon in self.tallies if epsilon == math.inf]
        return max(references, key=lambda entry: self.tallies[entry, math.inf].merit, default=None)

    @property
    def top(self) -> Tally | None:
        return None if (best := self.best_without_privacy()) is None else self.tallies[best, math.inf]

    @property
    def plain(self) -> Tally:
        return self.baselines[self.bench.plain]

    def kept(self, tally: Tally) -> Estimate | None:
        """Its share of what the best model with no privacy gains over the plain baseline, if that clearly gains."""
        return tally.share_of(self.top, self.plain) if self.top and self.top.clearly_beats(self.plain) else None

    def _try(self, entry: Entry, epsilon: float) -> bool:
        try:
            with muted():
                result = self._score(entry, epsilon)
        except Exception as error:  # whatever stops one run, the others are still wanted
            reason = str(error) if isinstance(error, HushrecError) else f"{type(error).__name__}: {error}"
            _notes.warning("%s, %s, failed at epsilon %g. %s", entry.kind.name, entry.recipe.trust, epsilon, reason)
            self.failures.append(entry.facts() | {"epsilon": epsilon, "reason": reason})
            return False
        if (entry, epsilon) in self.tallies:
            self.tallies[entry, epsilon].add(result)
        else:
            self.tallies[entry, epsilon] = Tally(self.bench, result)
        return True

    def _score(self, entry: Entry, epsilon: float) -> Result:
        recipe = entry.recipe.without_privacy() if epsilon == math.inf else entry.recipe.at(epsilon)
        model = fit(recipe, self.bench.parts.train, masks=False)
        if entry.kind.generates:  # the lead model learns from its people, and needs no noise of its own
            model = fit(
                replace(self.entries[0].recipe.without_privacy(), features=None, catalogue=model.catalogue),
                as_log(model),
            )
        return self.bench.score(model)


def _is_dear(entry: Entry) -> bool:
    return entry.kind.generates or issubclass(entry.kind, Deep)
