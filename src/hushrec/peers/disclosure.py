"""Show a profile's owner exactly what others can learn."""

import math
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import polars as pl

from hushrec import defaults
from hushrec.data.columns import Columns
from hushrec.data.output import Place
from hushrec.data.tables import Source
from hushrec.peers.owner import Owner
from hushrec.peers.profile import Drawing, Profile
from hushrec.privacy.statement import paragraph
from hushrec.state import claim

_TRADE = (
    "Berkovsky et al. found that extreme ratings help others' predictions most, and are the ones that people most want"
    ' hidden. target = "extreme" hides those and costs the community more; "moderate" costs it less and hides less.'
)
_ALSO = "Your address, when you are online, the peers that you know, and any items that you ask about."


@dataclass(frozen=True)
class Disclosure:
    """`profile` has item, shown, yours and status. Others can learn its first two columns, where `shown` is not null.

    A status is true, replaced, made up, or withheld; or certain, for a true rating that others can tell is true.
    """

    profile: pl.DataFrame
    guarantee: str
    epsilon_per_item: float | None
    epsilon_profile: float | None
    epsilon_spent: float
    exposed: bool
    counts: dict[str, int]
    truthful: dict[str, tuple[int, int]]

    def __str__(self) -> str:
        counts, shown = self.counts, len(self.profile) - self.counts["withheld"]
        items = f"{shown:,} are shown, of which {counts['made up']:,} are not among your ratings."
        if shown and not counts["made up"] and self.epsilon_per_item is None:
            items = f"{shown:,} are shown, and others can tell that you rated every one."
        true = counts["true"] + counts["certain"]
        kinds = " and ".join(f"{same:,} of your {count:,} {kind}" for kind, (same, count) in self.truthful.items())
        spent = "No guarantee holds" if self.epsilon_spent == math.inf else f"Epsilon {self.epsilon_spent:,g} in all"
        rows = [
            ("Guarantee", self.guarantee),
            ("Items", f"{items} {counts['withheld']:,} of yours are not shown."),
            ("Ratings", f"{true:,} are true, and others can be certain of {counts['certain']:,} of those."),
            ("Trade", f"You show {kinds} ratings as they are. {_TRADE}"),
            ("Also seen", _ALSO),
            ("So far", f"{spent} for what has been exposed." if self.exposed else "Nothing has been exposed."),
        ]
        return "\n".join(["What others can learn", *(paragraph(label, text) for label, text in rows)])


def peer_show(
    history: Source,
    *,
    state: Place,
    policy: Place | None = None,
    refresh: bool = False,
    columns: Columns = None,
    encoding: str = defaults.ENCODING,
) -> Disclosure:
    """The profile that `peer_serve` and `peer_ask` use. Nothing is sent. `refresh` is `hushrec peer refresh`."""
    owner = Owner.read(history, policy, columns, encoding)
    claim(state, "peer")
    with closing(Profile(state)) as profile:
        drawing = profile.update(owner, refresh=refresh)
        table, spent = _compared(profile.shown(), owner), profile.epsilon_spent()
    own = table.filter(pl.col("yours").is_not_null())
    extreme, same = drawing.how.is_extreme(own["yours"].to_numpy()), own["status"].is_in(["true", "certain"]).to_numpy()
    kinds = {"extreme": extreme, "moderate": ~extreme}
    statuses = ("certain", "true", "replaced", "made up", "withheld")
    return Disclosure(
        profile=owner.presented(table),
        guarantee=guarantee(drawing, spent),
        epsilon_per_item=drawing.how.epsilon_per_item,
        epsilon_profile=drawing.epsilon if drawing.how.is_formal else None,
        epsilon_spent=spent,
        exposed=drawing.exposed,
        counts={status: int((table["status"] == status).sum()) for status in statuses},
        truthful={kind: (int(np.sum(same & among)), int(among.sum())) for kind, among in kinds.items()},
    )


def guarantee(drawing: Drawing, spent: float) -> str:
    each = drawing.how.epsilon_per_item
    if each is None:
        return (
            f"No formal guarantee: the {drawing.how.replacement} policy only makes ratings less certain. Treat the"
            " profile that it shows as public."
        )
    whole = " That is too large to protect you as a whole person." if drawing.epsilon > 20 else ""
    if spent == math.inf:
        whole += " An earlier profile had no guarantee, and whoever saw it still knows it."
    elif spent > drawing.epsilon * 1.001:
        whole += f" With the earlier profiles it is {spent:,g}, and the epsilons for one item add up too."
    return (
        f"Differential privacy with epsilon {each:g} for one item: whether or how you rated it makes no profile more"
        f" than {math.exp(each):,.1f} times as likely. For the whole profile, epsilon is {drawing.epsilon:,g}.{whole}"
        " The profile is frozen, and new ratings wait for `hushrec peer refresh`, which is charged again."
    )


def _compared(shown: pl.DataFrame, owner: Owner) -> pl.DataFrame:
    how = owner.policy.obfuscation
    table = shown.rename({"rating": "shown"}).join(
        owner.rated.rename({"rating": "yours"}), on="item", how="full", coalesce=True
    )
    yours = how.levels[how.level_of(table["yours"].fill_null(how.middle).to_numpy())]
    values = table["shown"].fill_null(how.middle).to_numpy()
    could_be_false = how.hides_items | (np.isin(values, how.substitutes()[0]) & bool(how.rate))
    status = np.select(
        [table["shown"].is_null(), table["yours"].is_null(), values != yours, could_be_false],
        ["withheld", "made up", "replaced", "true"],
        "certain",
    )
    return table.with_columns(status=pl.Series(status, dtype=pl.String)).sort("item")
