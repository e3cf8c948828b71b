"""Divide a log into what trains a model, what people show it, and what it has to find."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.data.log import Log
from hushrec.errors import InputError

HELD_OUT = 0.2


class Split(NamedTuple):
    train: Log
    history: Log
    test: Log


def split_log(log: Log, how: str) -> Split:
    if how not in _SPLITS:
        raise InputError(f"--split must be one of {', '.join(_SPLITS)}, not {how!r}.")
    return _SPLITS[how](log)


def by_person(log: Log, seed: int = 0) -> Split:
    """A fifth of the people stay out of training. A fifth of their items is hidden, with any repeats of it."""
    random = np.random.default_rng(seed)
    new = _held_out(log, random)
    hidden = (random.random(len(log)) < HELD_OUT)[np.cumsum(log.opens_item()) - 1]
    return Split(log.where(~new), log.where(new & ~hidden), log.where(new & hidden))


def by_next(log: Log) -> Split:
    """The same people stay out of training, and the last row of each is hidden."""
    new, last = _held_out(log, np.random.default_rng(0)), np.zeros(len(log), np.bool_)
    last[log.rows_in_order[log.rows.starts[1:] - 1]] = True
    return Split(log.where(~new), log.where(new & ~last), log.where(new & last))


def by_time(log: Log) -> Split:
    """The latest fifth of the rows is hidden, and people show all that they did before."""
    times = log.times()
    if times is None:
        raise InputError(f"{log.name} has no timestamp column. Name it with --columns, or use --split person.")
    late = times > np.quantile(times, 1 - HELD_OUT, method="lower")
    if not late.any():
        raise InputError(f"The latest fifth of {log.name} all has one time. Use --split person.")
    before = log.where(~late)
    return Split(before, before, log.where(late))


def _held_out(log: Log, random: np.random.Generator) -> NDArray[np.bool_]:
    return (random.permutation(len(log.users)) < HELD_OUT * len(log.users))[log.rows.owners()]


_SPLITS = {"person": by_person, "next": by_next, "time": by_time}
