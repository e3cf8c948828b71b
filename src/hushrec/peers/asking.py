"""Ask peers for predictions, or for a list."""

import logging
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Unpack

import polars as pl
from msgspec import json

from hushrec import defaults
from hushrec.data.log import read_history
from hushrec.data.paths import Place, Source
from hushrec.data.reading import Reading, ReadingOptions
from hushrec.errors import InputError, NetworkError
from hushrec.options import check_seconds, check_whole
from hushrec.peers.addresses import given_peers
from hushrec.peers.book import AddressBook
from hushrec.peers.canvass import Canvass
from hushrec.peers.disclosure import guarantee
from hushrec.peers.exchange import Face, combine
from hushrec.peers.messages import MOST_ASKED, MOST_BYTES
from hushrec.peers.neighbours import MOST_NEIGHBOURS
from hushrec.peers.owner import Owner
from hushrec.peers.policy import PolicySource
from hushrec.peers.profile import Profile
from hushrec.state import claim
from hushrec.web.calling import trusting_file
from hushrec.web.tokens import read_token

_MOST_PEERS = 500
_ENOUGH_TO_AGREE = 5  # with this many answers, one peer alone cannot put an item on a list
_notes = logging.getLogger("hushrec")


def peer_ask(
    history: Source,
    *,
    state: Place,
    policy: PolicySource = None,
    about: Source = None,
    n: int = defaults.LIST_LENGTH,
    k: int = defaults.NEIGHBOURS,
    peer: str | Sequence[str] = (),
    token_file: Place | None = None,
    ca: Place | None = None,
    timeout: float = defaults.PEER_TIMEOUT,
    most_peers: int = defaults.PEERS_ASKED,
    **reading: Unpack[ReadingOptions],
) -> pl.DataFrame:
    """With a list of items in `about`: item, prediction, peers. Without: the best `n` unseen ones, with their rank.

    The items in `about` become public. For a list, nothing is asked that depends on the history.
    """
    owner = Owner.read(history, policy, how := Reading(**reading))
    check_seconds(timeout=timeout)
    check_whole("-n", n, MOST_ASKED)
    check_whole("-k", k, MOST_NEIGHBOURS)
    check_whole("--most-peers", most_peers, _MOST_PEERS)
    about = [about] if isinstance(about, int) else about
    wanted = None if about is None else read_history(about, how.without_columns(), roles=("item",))
    asked = None if wanted is None else _fit_to_ask(wanted.items.ids, owner)
    token, trusted, given = read_token(token_file), trusting_file(ca), given_peers(peer)
    claim(state, "peer")
    with closing(AddressBook(state)) as book, closing(Profile(state)) as profile:
        book.give(given)
        if not book.known():
            raise InputError("This peer knows no others. Give the address of one or more with --peer.")
        profile.check(version := profile.prepare(owner))
        face = Face(version.shown.filter("sent"), owner.policy.scale, profile.peer_id)
        question = face.question(owner.policy.send, asked, _own_address(Path(state)))
        if len(json.encode(question)) > MOST_BYTES:
            raise InputError(f"The question would be longer than {MOST_BYTES:,} bytes. Ask about fewer items.")
        _notes.warning("%s", guarantee(version, profile))
        # The profile stays a draft if no peer can be reached.
        canvass = Canvass(
            question, token, trusted, ca is not None, timeout, most_peers, partial(profile.publish, version)
        )
        outcome = canvass.run(book, profile.peer_id)
    if not outcome.answers:
        raise NetworkError(f"No other peer answered ({outcome.causes() or 'the only one known is this one'}).")
    _notes.info("Peers that answered: %d. That did not: %s.", len(outcome.answers), outcome.causes() or "none")
    predictions = combine(outcome.answers, owner.mean, owner.policy.scale, k)
    if wanted is None:
        least_peers = min(k, 2) if len(outcome.answers) >= _ENOUGH_TO_AGREE else 1
        return owner.presented(_best(predictions, owner, n, least_peers))
    rows = wanted.items.ids.gather(wanted.in_source_order()[1]).to_frame("item")
    rows = rows.join(predictions, on="item", how="left", maintain_order="left")
    rows = rows.with_columns(pl.col("prediction").fill_null(owner.mean), pl.col("peers").fill_null(0))
    return owner.presented(rows, wanted.item_type)


def _fit_to_ask(wanted: pl.Series, owner: Owner) -> list[str]:
    if not 1 <= len(wanted) <= MOST_ASKED:
        raise InputError(f"--about must list 1 to {MOST_ASKED:,} items, not {len(wanted):,}.")
    asked = wanted.filter(~wanted.is_in(owner.policy.never_ids)).to_list()
    if len(asked) < len(wanted):
        _notes.warning("Items in the policy's `never` are not asked about, and get your own mean rating.")
    return asked


def _own_address(folder: Path) -> str | None:
    """Where `peer serve` last listened, so that those who are asked can ask back."""
    return (folder / "url").read_text().strip() if (folder / "url").exists() else None


def _best(predictions: pl.DataFrame, owner: Owner, n: int, least_peers: int) -> pl.DataFrame:
    unseen = predictions.join(owner.met, on="item", how="anti").filter(pl.col("peers") >= least_peers)
    if owner.catalogue is not None:
        unseen = unseen.filter(owner.catalogue.positions(unseen["item"]) >= 0)
    best = unseen.sort("prediction", "peers", "item", descending=[True, True, False]).head(n)
    if len(best) < n:
        _notes.warning("The list is short: few peers are like you, or they show few items that you have not met.")
    return best.select("item", rank=pl.int_range(1, pl.len() + 1), score="prediction", peers="peers")
