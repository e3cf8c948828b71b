"""The next version of an obfuscated profile, from the one that others may have seen.

A stored item is never drawn from its true rating again, except by a refresh under randomised response.
"""

import math
import secrets
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec import structs

from hushrec.data.catalogue import Catalogue
from hushrec.data.histories import Histories
from hushrec.errors import InputError
from hushrec.peers.neighbours import part_to_send
from hushrec.peers.obfuscation import decoys, obfuscate
from hushrec.peers.owner import Owner
from hushrec.peers.policy import Obfuscation
from hushrec.privacy.accounting import EPSILON_RANGE
from hushrec.privacy.noise import secure_generator

# `known`: others could tell that it was true. `sent`: questions may hold it. `deleted`: it has left the history.
# `withheld`: it is not shown now. `ever_shown`: it is, or was in an earlier version.
FLAGS = ("known", "sent", "deleted", "withheld", "ever_shown")
CELLS = pl.Schema({"item": pl.String(), "rating": pl.Float32()} | dict.fromkeys(FLAGS, pl.Boolean()))
_NOTHING = pl.DataFrame(schema=CELLS)


@dataclass(frozen=True)
class Version:
    """`cells` has every item that was ever drawn, in order of id. `epsilon` is that of them all, or infinite.

    Versions of one drawing share a `receipt`. A `change`, if there is one, says why only a refresh may publish it.
    """

    id: str
    receipt: str
    how: Obfuscation
    epsilon: float
    change: str | None
    cells: pl.DataFrame

    @property
    def shown(self) -> pl.DataFrame:
        return self.cells.filter(~pl.col("withheld"))


def next_version(seen: Version | None, owner: Owner, *, redraw: bool) -> Version:
    how, change = owner.policy.obfuscation, None
    if seen is not None and how != seen.how:
        change = _allowed_change(seen.how, how)
    if seen is None or (how.is_formal and (redraw or change)):
        receipt, epsilon = secrets.token_hex(32), _epsilon(how, owner)
        cells = _drawn(owner.shareable, how, owner.catalogue) if how.is_formal else _NOTHING
    else:
        receipt, epsilon = seen.receipt, seen.epsilon
        cells = _withheld(seen.cells, owner, follow_history=not seen.how.hides_items)
        cells = _blurred(cells, seen.how, owner) if change else cells
    if not how.is_formal:
        new = owner.shareable.join(cells, on="item", how="anti", maintain_order="left")
        if seen is not None and len(new) and _is_anothers(seen, owner):
            change = change or "Almost none of its items are in this history: is it yours, with ids written as before?"
        cells = _with_new(cells, _drawn(new, how), owner)
    cells = _with_sent(_withheld(cells, owner, follow_history=False).sort("item"), owner.policy.send)
    cells = cells.with_columns(pl.col("ever_shown") | ~pl.col("withheld"))
    return Version(secrets.token_hex(16), receipt, how, epsilon, change, cells)


def _allowed_change(old: Obfuscation, new: Obfuscation) -> str:
    changed = [f"`{name}`" for name in new.__struct_fields__ if getattr(old, name) != getattr(new, name)]
    fault = f"Others may have seen this profile under a policy with another {', '.join(changed)}."
    if new.is_formal:
        return f"{fault} The new one draws it all again from your true ratings, and is charged."
    if old.is_formal or (old.scale, old.step) != (new.scale, new.step):
        raise InputError(f"{fault} This change would give them a second view of your ratings. Restore the policy.")
    if old.hide_items and not new.hide_items:
        raise InputError(f"{fault} Taking its decoys away would show which items are real. Restore `hide_items`.")
    return f"{fault} The new one can only blur what was shown, and that cannot be undone."


def _is_anothers(seen: Version, owner: Owner) -> bool:
    kept = seen.shown["item"].is_in(owner.met["item"].implode())
    return len(kept) >= 10 and kept.sum() < len(kept) / 10


def _epsilon(how: Obfuscation, owner: Owner) -> float:
    if how.epsilon_per_item is None or owner.catalogue is None:
        return math.inf
    if (epsilon := how.epsilon_per_item * len(owner.catalogue)) > EPSILON_RANGE[1]:
        raise InputError(
            f"Over {len(owner.catalogue):,} items, the whole profile's epsilon would be {epsilon:,.0f}, which is past"
            f" {EPSILON_RANGE[1]:,.0f}. Use a shorter list of items."
        )
    return epsilon


def _drawn(rows: pl.DataFrame, how: Obfuscation, among: Catalogue | None = None) -> pl.DataFrame:
    among = among or Catalogue(rows["item"])
    block = Histories(np.array([0, len(rows)]), among.positions(rows["item"]), rows["rating"].to_numpy())
    shown = obfuscate(block, how, len(among), secure_generator())
    return _cells(among.ids.gather(shown.items), shown.ratings).with_columns(known=~how.could_be_false(shown.ratings))


def _cells(items: pl.Series, ratings: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame({"item": items, "rating": ratings} | dict.fromkeys(FLAGS, np.zeros(len(items), bool)), CELLS)


def _with_new(cells: pl.DataFrame, new: pl.DataFrame, owner: Owner) -> pl.DataFrame:
    made_up = _decoys(new, pl.concat([cells, new]), owner) if owner.policy.hide_items else _NOTHING
    return pl.concat([cells, new.with_columns(pl.col("known") & made_up.is_empty()), made_up])


def _decoys(real: pl.DataFrame, cells: pl.DataFrame, owner: Owner) -> pl.DataFrame:
    assert owner.catalogue is not None
    taken = {*cells["item"], *owner.shareable["item"], *owner.policy.never_ids}
    free = np.flatnonzero(~owner.catalogue.ids.is_in(taken))
    items, ratings = decoys(real["rating"].to_numpy(), free, secure_generator())
    return _cells(owner.catalogue.ids.gather(items), ratings)


def _blurred(cells: pl.DataFrame, old: Obfuscation, owner: Owner) -> pl.DataFrame:
    """From what was shown, and never from the truth. Where only the rate has changed, it is only topped up."""
    how = owner.policy.obfuscation
    if (how.replacement, how.target, how.distribution) == (old.replacement, old.target, old.distribution):
        before, after = old.rate or 0.0, how.rate or 0.0
        how = structs.replace(how, rate=(after - before) / (1 - before) if after > before else 0.0)
    cells = cells.with_columns(_drawn(cells, how)["rating"])
    if how.hide_items and not old.hide_items:
        return pl.concat([cells, _decoys(cells.filter(~pl.col("withheld")), cells, owner)])
    return cells


def _withheld(cells: pl.DataFrame, owner: Owner, *, follow_history: bool) -> pl.DataFrame:
    """Among decoys, withdrawing a deleted rating would show that it was real, so there the history is not followed."""
    is_gone = ~pl.col("item").is_in(owner.rated["item"].implode())
    unlisted = pl.lit(False) if owner.catalogue is None else ~pl.col("item").is_in(owner.catalogue.ids.implode())
    cells = cells.with_columns(deleted=is_gone & (pl.col("deleted") | follow_history))
    return cells.with_columns(withheld=pl.col("deleted") | unlisted | pl.col("item").is_in(owner.policy.never_ids))


def _with_sent(cells: pl.DataFrame, most: int) -> pl.DataFrame:
    """The part that questions hold only ever fills up, so that asking often shows no more."""
    sent = cells["sent"].to_numpy().copy()
    free = np.flatnonzero(~sent & ~cells["withheld"].to_numpy()).astype(np.int32)
    candidates = Histories(np.array([0, len(free)]), free, np.zeros(len(free), np.float32))
    sent[part_to_send(candidates, max(most - int(sent.sum()), 0)).items] = True
    return cells.with_columns(sent=sent)
