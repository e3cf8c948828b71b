"""Checks of plain options, with messages that name them as the command line does."""

from numbers import Integral, Real

import numpy as np

from hushrec.errors import InputError

_LARGEST_RATING = 1e9


def check_whole(option: str, value: int, most: int, least: int = 1) -> None:
    if not isinstance(value, Integral) or not least <= value <= most:
        raise InputError(f"{option} must be a whole number from {least} to {most:,}, not {value!r}.")


def check_seconds(**options: float) -> None:
    for name, seconds in options.items():
        if not isinstance(seconds, Real) or not 0 < seconds < 1e9:
            raise InputError(f"--{name} is a number of seconds above 0, not {seconds!r}.")


def checked_rating(option: str, value: float) -> float:
    if not isinstance(value, Real) or not abs(value) <= _LARGEST_RATING:
        raise InputError(f"{option} takes ordinary numbers, not {value!r}.")
    return float(value)


def checked_scale(scale: tuple[float, float]) -> tuple[float, float]:
    ends = [checked_rating("--scale", end) for end in np.ravel(np.array(scale, object))]
    if len(ends) != 2 or not np.float32(ends[0]) < np.float32(ends[1]):
        raise InputError(f"--scale takes the lowest rating and then the highest, as in --scale 1 5, not {scale!r}.")
    return ends[0], ends[1]
