"""Show a profile's owner exactly what others can learn."""

import math
from contextlib import closing
from dataclasses import dataclass
from typing import Unpack

import numpy as np
import polars as pl

from hushrec.data.paths import Place, Source
from hushrec.data.reading import Reading, ReadingOptions
from hushrec.peers.owner import Owner
from hushrec.peers.policy import PolicySource
from hushrec.peers.profile import Profile
from hushrec.peers.versions import Version
from hushrec.privacy.statement import paragraph
from hushrec.state import claim

_STATUSES = ("withheld", "withdrawn", "made up", "seen before", "replaced", "certain", "true")
_TRADE = (
    "Berkovsky et al. found that extreme ratings help others' predictions most, and are the ones that people most want"
    " hidden."
)
_TARGETS = ' target = "extreme" hides those and costs the community more; "moderate" costs it less and hides less.'
_ALSO = "Your address, when you are online, the peers that you know, and any items that you ask about."


@dataclass(frozen=True)
class Disclosure:
    """`profile` has item, shown, yours and status. Others can learn its first two columns, where `shown` is not null.

    `pending` says what has not been published yet, and is None if this is what others see now.
    """

    profile: pl.DataFrame
    guarantee: str
    epsilon_per_item: float | None
    epsilon_profile: float | None
    epsilon_spent: float
    pending: str | None
    counts: dict[str, int]
    truthful: dict[str, tuple[int, int]]

    def __str__(self) -> str:
        counts, is_formal = self.counts, self.epsilon_per_item is not None
        shown, true = len(self.profile.drop_nulls("shown")), counts["true"] + counts["certain"]
        items = f"Shown: {shown:,}. Of those, not among your ratings: {counts['made up']:,}."
        if shown and not counts["made up"] and not is_formal:
            items = f"Shown: {shown:,}, and others can tell that you rated every one."
        items += f" Never shown: {counts['withheld']:,}. Withdrawn, but perhaps seen: {counts['withdrawn']:,}."
        ratings = (
            f"Whoever believes what is shown is right {true / max(shown, 1):.0%} of the time. Ratings that others can"
            f" know for certain: {counts['certain'] + counts['seen before']:,}."
        )
        kinds = " and ".join(f"{same:,} of your {count:,} {kind}" for kind, (same, count) in self.truthful.items())
        rows = [
            ("Guarantee", self.guarantee),
            ("Items", items),
            ("Ratings", ratings),
            ("Trade", f"You show {kinds} ratings as they are. {_TRADE}{'' if is_formal else _TARGETS}"),
            ("Also seen", _ALSO),
            ("State", self.pending or "This is published: it is what others see."),
        ]
        return "\n".join(["What others can learn", *(paragraph(label, text) for label, text in rows)])


def peer_show(
    history: Source,
    *,
    state: Place,
    policy: PolicySource = None,
    refresh: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Disclosure:
    """The profile that `peer_serve` and `peer_ask` would use. Others see no change, unless `refresh` publishes it."""
    owner = Owner.read(history, policy, Reading(**reading))
    claim(state, "peer")
    with closing(Profile(state)) as profile:
        version, seen = profile.prepare(owner, redraw=refresh), profile.published()
        if refresh and seen is not None:
            profile.publish(seen := version)
        spent, promised = profile.ledger.pure_epsilon(), guarantee(version, profile)
    table = _compared(version, seen, owner)
    own = table.filter(pl.col("yours").is_not_null())
    extreme, same = version.how.is_extreme(own["yours"].to_numpy()), own["status"].is_in(["true", "certain"]).to_numpy()
    kinds = {"extreme": extreme, "moderate": ~extreme}
    return Disclosure(
        profile=owner.presented(table),
        guarantee=promised,
        epsilon_per_item=version.how.epsilon_per_item,
        epsilon_profile=version.epsilon if version.how.is_formal else None,
        epsilon_spent=spent,
        pending=_pending(version, seen),
        counts={status: int((table["status"] == status).sum()) for status in _STATUSES},
        truthful={kind: (int(np.sum(same & among)), int(among.sum())) for kind, among in kinds.items()},
    )


def guarantee(version: Version, profile: Profile) -> str:
    """What holds once this version is published."""
    each = version.how.epsilon_per_item
    if each is None:
        return (
            f"No formal guarantee: the {version.how.replacement} policy only makes ratings less certain. Treat the"
            " profile that it shows as public."
        )
    spent = profile.ledger.pure_epsilon() + (0 if profile.has_published(version.receipt) else version.epsilon)
    whole = " That is too large to protect you as a whole person." if version.epsilon > 20 else ""
    if spent == math.inf:
        whole += " An earlier profile had no guarantee, and whoever saw it still knows it."
    elif spent > version.epsilon * 1.001:
        whole += f" With the earlier profiles it is {spent:,g}, and the epsilons for one item add up too."
    return (
        f"Differential privacy with epsilon {each:g} for one item: whether or how you rated it makes no profile more"
        f" than {math.exp(each):,.1f} times as likely. For the whole profile, epsilon is {version.epsilon:,g}.{whole}"
        " Once published it is frozen, and new ratings wait for `hushrec peer refresh`, which is charged again."
    )


def _pending(version: Version, seen: Version | None) -> str | None:
    if seen is None:
        return "This is a draft. Nothing has been exposed; `peer serve` or `peer ask` publishes it."
    if seen.id == version.id:
        return None
    if version.change is not None:
        return f"Others still see the earlier profile. {version.change} `peer refresh` publishes this one."
    old, new = ({*each.shown["item"]} for each in (seen, version))
    commands = "`peer serve` or `peer ask`" if version.how.is_formal else "`peer serve`, `peer ask` or `peer refresh`"
    changes = f"Items to add: {len(new - old):,}; to withdraw: {len(old - new):,}."
    return None if old == new else f"Others still see the earlier profile, until the next {commands}. {changes}"


def _compared(version: Version, seen: Version | None, owner: Owner) -> pl.DataFrame:
    how, earlier = version.how, set() if seen is None else {*seen.cells.filter("ever_shown")["item"]}
    table = version.cells.join(owner.rated.rename({"rating": "yours"}), on="item", how="full", coalesce=True)
    table = table.with_columns(shown=pl.when(~pl.col("withheld")).then("rating"))
    hidden, was_seen = table["shown"].is_null().to_numpy(), table["item"].is_in(earlier).to_numpy()
    known, is_own = table["known"].fill_null(False).to_numpy(), table["yours"].is_not_null().to_numpy()
    differs = table["shown"].to_numpy() != how.rounded(table["yours"].fill_null(how.middle).to_numpy())
    tests = [hidden & ~was_seen, hidden, ~is_own, differs & known, differs, known]
    table = table.with_columns(status=pl.Series(np.select(tests, _STATUSES[:-1], _STATUSES[-1]), dtype=pl.String))
    return table.filter(is_own | ~hidden | was_seen).select("item", "shown", "yours", "status").sort("item")
