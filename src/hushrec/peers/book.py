"""The peers that one knows of, and who named each, so that no one teller can crowd out the others."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing

import polars as pl

from hushrec.data.paths import Place
from hushrec.errors import InputError
from hushrec.peers.addresses import Nearness, given_peers, nearest_named_by
from hushrec.peers.messages import MOST_NAMED_PEERS
from hushrec.state import State, claim

MOST_KNOWN = 2000
_MOST_UNPROVEN = 64  # from one teller on another machine
_FAILURES_BEFORE_FORGETTING = 3
_OWNER = "you"
_TELLERS_IN_TURN = "row_number() OVER (PARTITION BY teller ORDER BY random()), random()"


class AddressBook(State):
    """An address is `vouched` for if the owner gave it, it has answered, or a question came from its host."""

    name = "peers"
    schema = (
        "CREATE TABLE peers (url TEXT PRIMARY KEY, teller TEXT NOT NULL, vouched INTEGER NOT NULL,"
        " answered INTEGER NOT NULL, failures INTEGER NOT NULL)",
    )

    def give(self, urls: Iterable[str]) -> None:
        with self.transaction() as database:
            database.executemany("REPLACE INTO peers VALUES (?, ?, TRUE, FALSE, 0)", ((url, _OWNER) for url in urls))

    def learn(self, tellers: Mapping[str, str], *, vouched: bool = False, answered: bool = False) -> None:
        """From each address to the IP address that named it. Room is made among those that have never answered."""
        unproven = "SELECT url FROM peers WHERE NOT answered AND teller != ?"
        with self.transaction() as database:
            rows = ((url, teller, vouched, answered) for url, teller in tellers.items())
            database.executemany("INSERT OR IGNORE INTO peers VALUES (?, ?, ?, ?, 0)", rows)
            for teller in {teller for teller in tellers.values() if nearest_named_by(teller) != Nearness.LOOPBACK}:
                older = f"{unproven} AND teller = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
                database.execute(f"DELETE FROM peers WHERE url IN ({older})", (_OWNER, teller, _MOST_UNPROVEN))
            excess = max(self.row("SELECT count(*) FROM peers")[0] - MOST_KNOWN, 0)
            database.execute(f"DELETE FROM peers WHERE url IN ({unproven} ORDER BY random() LIMIT ?)", (_OWNER, excess))

    def record(self, answered: Sequence[str], failed: Iterable[str]) -> None:
        """If nobody answered, it is likelier that this machine is offline, and nobody is marked down."""
        with self.transaction() as database:
            alive = "UPDATE peers SET vouched = TRUE, answered = TRUE, failures = 0 WHERE url = ?"
            database.executemany(alive, zip(answered))
            database.executemany("UPDATE peers SET failures = failures + 1 WHERE url = ?", zip(answered and failed))
            gone = _FAILURES_BEFORE_FORGETTING, _OWNER
            database.execute("DELETE FROM peers WHERE failures >= ? AND teller != ?", gone)

    def known(self) -> dict[str, Nearness]:
        """How near each may be. The owner's come first, and then the likeliest to answer."""
        order = f"teller != ?, failures > 0, NOT answered, {_TELLERS_IN_TURN}"
        rows = self.rows(f"SELECT url, teller FROM peers ORDER BY {order}", _OWNER)
        return {url: Nearness.GIVEN if teller == _OWNER else nearest_named_by(teller) for url, teller in rows}

    def to_pass_on(self) -> list[str]:
        query = f"SELECT url FROM peers WHERE vouched AND failures = 0 ORDER BY {_TELLERS_IN_TURN} LIMIT ?"
        return [url for (url,) in self.rows(query, MOST_NAMED_PEERS)]


def peer_list(*, state: Place, forget: str | Sequence[str] = ()) -> pl.DataFrame:
    """The peers that this one knows, once it has forgotten those given: url, named_by, answered, failures."""
    claim(state, "peer")
    with closing(AddressBook(state)) as book:
        for url in given_peers(forget):
            if not book.rows("DELETE FROM peers WHERE url = ? RETURNING url", url):
                raise InputError(f"This peer does not know {url}.")
        rows = book.rows("SELECT url, teller, answered, failures FROM peers ORDER BY url")
    schema = {"url": pl.String, "named_by": pl.String, "answered": pl.Int64, "failures": pl.Int64}
    return pl.DataFrame(rows, schema, orient="row").cast({"answered": pl.Boolean})
