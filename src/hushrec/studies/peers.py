"""What each way of obfuscating profiles costs a community of peers."""

import logging
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from hushrec import defaults
from hushrec.data.histories import Histories
from hushrec.data.log import read_log
from hushrec.data.output import check_writable, replacing
from hushrec.data.paths import Place, Source, is_path
from hushrec.data.reading import Reading, ReadingOptions
from hushrec.errors import InputError
from hushrec.options import check_whole, checked_rating, checked_scale
from hushrec.peers import simulation
from hushrec.peers.neighbours import MOST_NEIGHBOURS, means_of
from hushrec.peers.obfuscation import obfuscate
from hushrec.peers.policy import REPLACEMENTS, TARGETS, Obfuscation, Replacement, Target
from hushrec.privacy.randomised_response import chance_of_redrawing
from hushrec.progress import Progress

RATES = [step / 10 for step in range(10)]
_EPSILONS = (0.5, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12)
_HELD_OUT = 0.1
_ENOUGH_PREDICTIONS = 500
# Everyone asks everyone, so the work grows with the square of the community.
_MOST_PEERS = 10_000
_MOST_SHOWN = 30_000_000
_notes = logging.getLogger("hushrec")

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class PeerExperiment:
    """Mean absolute errors. `rows`: policy, target, rate, obfuscated (the share of all ratings) and mae.

    `equal_counts` sets as many extreme ratings against moderate ones, and `linearity` has, for each policy on all
    ratings, the R squared of a straight line through error against rate.
    """

    people: int
    items: int
    predictions: int
    k: int
    no_obfuscation: float
    own_mean: float
    rows: Rows
    equal_counts: Rows
    linearity: dict[str, float]
    randomised_response: Rows
    note: str = defaults.RAW_FIGURES

    def curve(self, policy: str, target: str) -> list[float]:
        return [row["mae"] for row in self.rows if (row["policy"], row["target"]) == (policy, target)]

    def __str__(self) -> str:
        lines = [
            f"{self.people:,} peers, {self.predictions:,} predictions, K = {self.k}. Mean absolute error:"
            f" {self.no_obfuscation:.4f} with no obfuscation, {self.own_mean:.4f} by each person's own mean.",
            "",
            f"{'no guarantee; rate':<22}" + "".join(f"{rate:>7.1f}" for rate in RATES),
        ]
        for target in TARGETS:
            for policy in REPLACEMENTS:
                lines.append(f"{policy:<13}{target:<9}" + "".join(f"{mae:>7.3f}" for mae in self.curve(policy, target)))
        lines += ["", "randomised response: epsilon for one item, for the whole profile, and error"]
        for row in self.randomised_response:
            lines.append(f"{row['epsilon_per_item']:>22g}{row['epsilon_profile']:>14,.0f}{row['mae']:>14.3f}")
        return "\n".join([*lines, "", self.note])


@dataclass(frozen=True)
class _Community:
    true: Histories
    hidden: Histories
    items: int
    plain: Obfuscation
    k: int
    progress: Progress

    def error(self, **how: Any) -> float:
        """Every run starts from one seed, so that a curve shows the rate and not the draw. Nothing here is exposed."""
        obfuscation = Obfuscation(scale=self.plain.scale, step=self.plain.step, **how)
        shown = obfuscate(self.true, obfuscation, self.items, np.random.default_rng(1))
        predictions = simulation.predict(self.true, shown, self.hidden, self.items, self.plain.scale, self.k)
        self.progress()
        return float(np.abs(predictions - self.hidden.ratings).mean())

    def error_under(self, policy: Replacement, target: Target, rate: float) -> float:
        """The community's own distribution of ratings stands in for a public one."""
        counts = np.bincount(self.plain.level_of(self.true.ratings), minlength=len(self.plain.levels))
        distribution = tuple(counts.tolist()) if policy == "distribution" else None
        return self.error(replacement=policy, target=target, rate=rate, distribution=distribution)


def peer_experiment(
    data: Source,
    *,
    scale: tuple[float, float],
    step: float | None = None,
    unrated: float | None = None,
    k: int = defaults.NEIGHBOURS,
    output: Place | None = None,
    **reading: Unpack[ReadingOptions],
) -> PeerExperiment:
    """Hide a tenth of the ratings, make each person a peer, and have them ask all the others. `output` is a page."""
    scale, unrated = checked_scale(scale), None if unrated is None else checked_rating("--unrated", unrated)
    check_whole("-k", k, MOST_NEIGHBOURS)
    if output is not None:
        check_writable(output, filter(is_path, [data]))
    log = read_log(data, how := Reading(**reading)).on_scale(scale, unrated, how, "Give the right --scale or --unrated")
    community = _community(log.histories(log.items, unrated).rated(), scale, step, k, log.name)
    true, hidden = community.true, community.hidden
    if len(hidden.items) < _ENOUGH_PREDICTIONS:
        _notes.warning("Only %d ratings are hidden, so differences in error are mostly chance.", len(hidden.items))

    plain = community.error_under("neutral", "all", 0.0)
    extreme = float(community.plain.is_extreme(true.ratings).mean())
    shares, rows = {"all": 1.0, "extreme": extreme, "moderate": 1 - extreme}, []
    for policy, target, rate in ((p, t, r) for p in REPLACEMENTS for t in TARGETS for r in RATES):
        mae = community.error_under(policy, target, rate) if rate else plain
        rows.append({"policy": policy, "target": target, "rate": rate, "obfuscated": rate * shares[target], "mae": mae})
    result = PeerExperiment(
        people=true.people,
        items=community.items,
        predictions=len(hidden.items),
        k=k,
        no_obfuscation=plain,
        own_mean=float(np.abs(means_of(true, sum(scale) / 2)[hidden.owners()] - hidden.ratings).mean()),
        rows=rows,
        equal_counts=_equal_counts(community, shares),
        linearity={},
        randomised_response=_randomised_response(community),
    )
    result.linearity.update({policy: _r_squared(result.curve(policy, "all")) for policy in REPLACEMENTS})
    if output is not None:
        from hushrec.studies.peers_report import report  # the plotting library is slow to load

        with replacing(output) as file:
            file.write(report(result, log.name).encode())
    return result


def _community(rated: Histories, scale: tuple[float, float], step: float | None, k: int, name: str) -> _Community:
    random, raters = np.random.default_rng(0), np.flatnonzero(np.diff(rated.starts))
    if len(raters) > _MOST_PEERS:
        _notes.warning("The community is %s of the %s people, at random.", f"{_MOST_PEERS:,}", f"{len(raters):,}")
        raters = random.choice(raters, _MOST_PEERS, replace=False)
    rated = rated.of(np.isin(np.arange(rated.people), raters))
    items, positions = np.unique(rated.items, return_inverse=True)
    rated, is_hidden = rated._replace(items=positions.astype(np.int32)), random.random(len(positions)) < _HELD_OUT
    if len(raters) < 2 or is_hidden.all() or not is_hidden.any():
        raise InputError(f"{name} has too few people or ratings to hide a tenth and ask others about them.")
    try:
        step = _step_of(rated.ratings, scale) if step is None else step
        plain = Obfuscation(scale=scale, step=step, replacement="neutral", rate=0.0)
    except (ValueError, ZeroDivisionError) as error:
        raise InputError("--step must divide the scale into 1 to 200 equal steps.") from error
    return _Community(rated.where(~is_hidden), rated.where(is_hidden), len(items), plain, k, Progress("Simulation"))


def _step_of(ratings: np.ndarray, scale: tuple[float, float]) -> float:
    """The coarsest levels that hold every rating, or else a hundredth of the scale."""
    width = scale[1] - scale[0]
    places = (np.unique(ratings) - scale[0]) / width
    return width / next((n for n in range(1, 101) if np.allclose(places * n, np.rint(places * n), atol=1e-3)), 100)


def _equal_counts(community: _Community, shares: dict[str, float]) -> Rows:
    share, kinds = RATES[-1] * min(shares.values()), TARGETS[1:]
    return [
        {"policy": policy, "obfuscated": share}
        | {kind: community.error_under(policy, kind, share / shares[kind]) for kind in kinds}
        for policy in (REPLACEMENTS if share else ())
    ]


def _randomised_response(community: _Community) -> Rows:
    cells, outcomes = community.true.people * community.items, len(community.plain.levels) + 1
    epsilons = [epsilon for epsilon in _EPSILONS if cells * chance_of_redrawing(epsilon, outcomes) <= _MOST_SHOWN]
    if len(epsilons) < len(_EPSILONS):
        _notes.warning("Randomised response is left out where it would make up over %s ratings.", f"{_MOST_SHOWN:,}")
    return [
        {
            "epsilon_per_item": epsilon,
            "epsilon_profile": epsilon * community.items,
            "mae": community.error(replacement="randomised_response", epsilon_per_item=epsilon),
        }
        for epsilon in epsilons
    ]


def _r_squared(errors: list[float]) -> float:
    return float(np.corrcoef(RATES, errors)[0, 1] ** 2) if np.ptp(errors) > 1e-12 else 1.0
