"""How often the people of one log are singled out in a file meant for release, which may be that log."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushrec.attacks.linkage import Knowledge, Records, Scoreboard, When
from hushrec.data.catalogue import Catalogue, find
from hushrec.data.dates import as_days
from hushrec.data.log import Log
from hushrec.errors import InputError
from hushrec.threads import in_order

FACTS = ((2, 0), (4, 1), (8, 2), (16, 4))  # how many items are known, and how many of those are wrong
DAYS = (3, 14)
_MOST_TARGETS = 2000
_SAME_PERSON = 0.5  # the likeness of two sets of items
_notes = logging.getLogger("hushrec")

Range = tuple[float, float]


@dataclass(frozen=True)
class Linkage:
    """`counterparts` is the share of `targets` who have a record in the release, found as `paired_by` says."""

    rows: list[dict[str, Any]]
    targets: int
    paired_by: str
    counterparts: float


def link(log: Log, release: Log, unrated: float | None) -> Linkage:
    """Nothing here is published, so the draws are seeded, and the same files give the same figures."""
    items = log.items if release is log else log.items.joined(release.items)
    truth = _records(log, items, unrated, scale := _range(log, unrated))
    shown = truth if release is log else _records(release, items, unrated, _range(release, unrated, scale))
    # A release may have spoilt its ratings, so its attacker tries without them too.
    views = [(truth, shown)] * (log.has_ratings and release.has_ratings)
    views += [(_without_ratings(truth), _without_ratings(shown))] * (release is not log or not views)
    boards = [(own, Scoreboard(theirs, len(items))) for own, theirs in views]
    targets = np.random.default_rng(0).permutation(np.flatnonzero(np.diff(log.rows.starts)))[:_MOST_TARGETS]
    own, paired_by = (targets, "id") if release is log else _counterparts(log, release, *boards[0], targets)

    def shares(known: int, wrong: int, days: int | None, when: When) -> dict[str, float]:
        found = []
        for records, board in boards:
            random = np.random.default_rng([known, days or 0])
            facts = Knowledge.about(records, targets, known, wrong, days, random, bare=not log.has_ratings and not days)
            matches = board.match(facts, when, own)
            is_first = (matches.best == own) & (own >= 0)
            found.append(
                [float(np.mean(each)) for each in (is_first & matches.is_clear, is_first, matches.is_clear_without)]
            )
        return dict(zip(("reidentified", "ranked_first", "false_matches"), max(found), strict=True))

    def row(setting: tuple[int, int, int | None]) -> dict[str, Any]:
        known, wrong, days = setting
        with_order = shares(*setting, "order")["reidentified"] if days is None and log.has_times else None
        found = shares(*setting, "unknown" if days is None else "date")
        return {"known": known, "wrong": wrong, "days": days, **found, "reidentified_with_order": with_order}

    settings = [(*facts, days) for days in (*(DAYS if truth.dated and shown.dated else ()), None) for facts in FACTS]
    return Linkage(list(in_order(row, settings)), len(targets), paired_by, float(np.mean(own >= 0)))


def check_same_items(log: Log, release: Log) -> None:
    """New ids for items would stop this attack, but not one that first undoes them by their popularity."""
    positions, counts = release.items.positions(log.items.ids), np.bincount(log.rows.items, minlength=len(log.items))
    theirs = np.bincount(release.rows.items, minlength=max(len(release.items), len(log.items)))
    aligned, ranked = np.where(positions < 0, 0, theirs[positions]), np.sort(theirs)[-len(counts) :]
    is_renamed = not aligned.any()
    if counts.var() > 4 * counts.mean() and aligned.var() and ranked.var():  # popularity is uneven beyond chance
        is_renamed = np.corrcoef(counts, aligned)[0, 1] < 0.7 and np.corrcoef(np.sort(counts), ranked)[0, 1] > 0.98
    if is_renamed:
        raise InputError(
            f"The items in {release.name}, given as --against, seem to have other ids than in {log.name}."
            " That hides little, since popularity gives the old ones away. Test a copy with the real ids of items."
        )


def _range(log: Log, unrated: float | None, usual: Range | None = None) -> Range:
    """Of the ratings, apart from a few strays. If they keep within the `usual` one, it is that."""
    ratings = log.rows.ratings[~np.isnan(log.rows.ratings) & (log.rows.ratings != unrated)]
    low, high = np.quantile(ratings, [0.001, 0.999]).tolist() if len(ratings) else (0.0, 0.0)
    if usual is not None and usual[0] <= low and high <= usual[1]:
        return usual
    return low, high if high > low else low + 4


def _records(log: Log, items: Catalogue, unrated: float | None, scale: Range) -> Records:
    """A repeated item has its latest time. Without times, rows are in the file's order."""
    histories, times = log.histories(items, unrated), log.times()
    days = None if times is None else as_days(times)
    if times is None:
        times = log.source_rows.astype(np.float64)
    elif days is None:
        _notes.warning("The times in %s are not dates, so only their order is used.", log.name)
    times = np.where(np.isfinite(times), times, np.nan) if days is None else days
    if len(times) > len(histories.items):
        times = np.fmax.reduceat(times, np.flatnonzero(log.opens_item()))
    stars = (histories.ratings - np.float32(scale[0])) * np.float32(4 / (scale[1] - scale[0]))
    return Records(histories._replace(ratings=stars), times, days is not None)


def _without_ratings(records: Records) -> Records:
    histories = records.histories
    return records._replace(histories=histories._replace(ratings=np.full_like(histories.ratings, np.nan)))


def _counterparts(
    log: Log, release: Log, truth: Records, board: Scoreboard, targets: NDArray[np.int64]
) -> tuple[NDArray[np.int64], str]:
    """Each target's record, or -1. Ids may have been changed, so they count only if namesakes are plainly alike."""
    namesakes = find(log.users.gather(targets), release.users).astype(np.int64)
    strangers = namesakes.copy()
    strangers[namesakes >= 0] = np.roll(namesakes[namesakes >= 0], 1)
    nearest, likenesses = board.most_alike(truth.histories.take(targets), np.c_[namesakes, strangers])
    best, of_namesake, of_stranger = likenesses.T
    claims = np.zeros(len(release.users))
    np.maximum.at(claims, nearest, best)
    by_items, signs = (
        np.where(best >= np.maximum(claims[nearest], _SAME_PERSON), nearest, -1),
        np.sign(of_namesake - of_stranger),
    )
    if signs.sum() <= 5 * np.sqrt(np.count_nonzero(signs)):
        return by_items, "items"
    return np.where((by_items >= 0) & (best > 1.2 * of_namesake), by_items, namesakes), "id"
