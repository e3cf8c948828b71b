"""What a profile's owner lets others see."""

import math
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import numpy as np
from msgspec import Meta, Struct, ValidationError, convert, structs
from numpy.typing import NDArray

from hushrec.data.ids import clean_id
from hushrec.data.paths import Place
from hushrec.errors import InputError
from hushrec.privacy.randomised_response import MOST_EPSILON

PolicySource = Place | Mapping[str, Any] | None
Replacement = Literal["positive", "negative", "neutral", "random", "distribution"]
Target = Literal["all", "extreme", "moderate"]
REPLACEMENTS: tuple[Replacement, ...] = get_args(Replacement)
TARGETS: tuple[Target, ...] = get_args(Target)
USUAL_SENT, MOST_SENT = 200, 1000

_MOST_LEVELS = 201
_MOST_BYTES = 2**20
Share = Annotated[float, Meta(ge=0, le=1)]
Rating = Annotated[float, Meta(ge=-1e6, le=1e6)]


class Obfuscation(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The part of a policy by which a profile is drawn. It cannot change unnoticed once others have seen that."""

    scale: tuple[Rating, Rating]
    step: Annotated[float, Meta(gt=0)] = 1.0
    replacement: Replacement | Literal["randomised_response"]
    rate: Share | None = None
    target: Target = "all"
    distribution: tuple[Annotated[float, Meta(ge=0, le=1e18)], ...] | None = None
    hide_items: bool = False
    epsilon_per_item: Annotated[float, Meta(ge=0.01, le=MOST_EPSILON)] | None = None

    def __post_init__(self) -> None:
        if self.scale[0] >= self.scale[1]:
            raise ValueError("`scale` is the lowest rating and then the highest")
        steps = (self.scale[1] - self.scale[0]) / self.step
        if not 1 <= steps < _MOST_LEVELS or not math.isclose(steps, round(steps)):
            raise ValueError(f"the scale must rise by 1 to {_MOST_LEVELS - 1} whole steps of {self.step:g}; set `step`")
        if self.is_formal:
            if self.epsilon_per_item is None or self.rate is not None or self.target != "all":
                raise ValueError("randomised_response takes `epsilon_per_item`, and no `rate` or `target`")
        elif self.rate is None or self.epsilon_per_item is not None:
            raise ValueError(f"{self.replacement} takes `rate`, the share to replace, and no `epsilon_per_item`")
        if (self.replacement == "distribution") != (self.distribution is not None):
            raise ValueError('`distribution` goes with replacement = "distribution", which needs it')
        if self.distribution is not None and not (
            len(self.distribution) == len(self.levels) and any(self.distribution)
        ):
            raise ValueError(f"`distribution` needs a weight for each of the scale's {len(self.levels)} ratings")

    @property
    def is_formal(self) -> bool:
        return self.replacement == "randomised_response"

    @property
    def hides_items(self) -> bool:
        return self.hide_items or self.is_formal

    @property
    def middle(self) -> float:
        return sum(self.scale) / 2

    @property
    def levels(self) -> NDArray[np.float32]:
        return np.linspace(*self.scale, round((self.scale[1] - self.scale[0]) / self.step) + 1).astype(np.float32)

    def level_of(self, ratings: NDArray[np.float32]) -> NDArray[np.uint8]:
        return np.rint((ratings - self.scale[0]) / self.step).clip(0, len(self.levels) - 1).astype(np.uint8)

    def rounded(self, ratings: NDArray[np.float32]) -> NDArray[np.float32]:
        return self.levels[self.level_of(ratings)]

    def is_extreme(self, ratings: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Nearer to an end of the scale than to its middle: 1 and 5, of 1 to 5."""
        return np.abs(self.rounded(ratings) - self.middle) > (self.scale[1] - self.scale[0]) * 0.25001

    def is_target(self, ratings: NDArray[np.float32]) -> NDArray[np.bool_]:
        return (self.is_extreme(ratings) == (self.target == "extreme")) | (self.target == "all")

    def substitutes(self) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        """What may stand in for a rating, and the chance of each."""
        fixed = {"positive": self.scale[1], "negative": self.scale[0], "neutral": self.middle}
        if self.replacement in fixed:
            return np.array([fixed[self.replacement]], np.float32), np.ones(1)
        weights = np.array(self.distribution or np.ones(len(self.levels)), np.float64)
        return self.levels[weights > 0], weights[weights > 0] / weights.sum()

    def could_be_false(self, shown: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Whether some other rating could have been replaced by each of these."""
        targets = self.levels[self.is_target(self.levels)]
        possible = [value for value in self.substitutes()[0] if self.rate and (targets != value).any()]
        return np.isin(shown, possible) | self.is_formal


class Policy(Obfuscation, frozen=True, kw_only=True):
    """`items` is the path of the community's public list of items."""

    items: Annotated[str, Meta(pattern=r"\A[^\x00]+\Z")] | None = None
    never: tuple[str | int, ...] = ()
    unrated: Rating | None = None
    send: Annotated[int, Meta(ge=0, le=MOST_SENT)] = USUAL_SENT
    decline: Share = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hides_items and self.items is None:
            raise ValueError("hiding which items were rated needs `items`, the file of the community's list of items")

    @property
    def obfuscation(self) -> Obfuscation:
        return Obfuscation(**{name: getattr(self, name) for name in Obfuscation.__struct_fields__})

    @property
    def never_ids(self) -> set[str]:
        return {clean_id(str(item)) for item in self.never}


def read_policy(source: PolicySource) -> Policy:
    """An unknown key is an error, since a misspelt one would expose what it was meant to hide."""
    if source is None:
        raise InputError(
            "A peer needs a --policy, which says what others may see. For example, a file with these lines:\n"
            '  scale = [1, 5]\n  rate = 0.3\n  replacement = "distribution"\n  distribution = [6, 11, 27, 34, 22]'
        )
    keys, folder = (source, Path()) if isinstance(source, Mapping) else (_parsed(source), Path(source).parent)
    try:
        policy = convert(keys, Policy)
    except ValidationError as error:
        named = " ".join(hint for trigger, hint in _HINTS.items() if trigger in str(error))
        raise InputError(f"The policy cannot be used: {str(error).replace('$.', '')}. {named}".strip()) from error
    return structs.replace(policy, items=policy.items and str(folder / policy.items))


def _parsed(path: Place) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_MOST_BYTES + 1)
        if len(text) > _MOST_BYTES:
            raise InputError(f"The policy {path} is longer than {_MOST_BYTES:,} characters.")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read the policy {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"The policy {path} is not UTF-8 text. Save it as that.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f'The policy {path} cannot be used: {error}. It is TOML: words go in straight "quotes", true and false are'
            " in lower case, and paths take forward slashes."
        ) from error


_HINTS = {
    "unknown field": f"Its keys are {', '.join(Policy.__struct_fields__)}.",
    "$.replacement": f"Choose from {', '.join(REPLACEMENTS)} and randomised_response.",
    "$.target": f"Choose from {', '.join(TARGETS)}.",
    "$.rate": "It is a share from 0 to 1, such as 0.3.",
}
