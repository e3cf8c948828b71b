"""The peers that one knows of.

Anyone can name an address, so a named peer is never let nearer than whoever named it: a peer on the internet cannot
send this one to its own network or machine. Only peers that are known to be real are passed on.
"""

import ipaddress
from collections.abc import Iterable, Mapping
from enum import IntEnum

from hushrec.errors import InputError
from hushrec.peers.messages import MOST_ADDRESS, MOST_NAMED_PEERS
from hushrec.state import State
from hushrec.web.calling import checked_url

MOST_KNOWN = 2000
_FAILURES_BEFORE_FORGETTING = 3


class Nearness(IntEnum):
    PUBLIC = 0
    PRIVATE = 1
    LOOPBACK = 2
    GIVEN = 3  # link-local and other special addresses, which only the owner may name


def nearness(ip: str) -> Nearness:
    address = ipaddress.ip_address(ip)
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_loopback:
        return Nearness.LOOPBACK
    if address.is_link_local or address.is_multicast or address.is_unspecified or address.is_reserved:
        return Nearness.GIVEN
    return Nearness.PUBLIC if address.is_global else Nearness.PRIVATE


def origin(url: str) -> str:
    """A peer's address in its one form, which has no path, so that nobody can aim a question at anything else."""
    parsed = checked_url(url, ("http", "https"))
    if parsed.raw_path != b"/" or parsed.userinfo or parsed.fragment or len(url) > MOST_ADDRESS:
        raise InputError(f"{url!r} is not a peer's address, which is only a host and a port.")
    return str(parsed.copy_with(raw_path=b"")).rstrip("/")


class AddressBook(State):
    name = "peers"
    schema = (
        "CREATE TABLE peers (url TEXT PRIMARY KEY, nearest INTEGER NOT NULL, real INTEGER NOT NULL,"
        " failures INTEGER NOT NULL)",
    )

    def give(self, urls: Iterable[str]) -> None:
        with self.transaction() as database:
            database.executemany("REPLACE INTO peers VALUES (?, ?, TRUE, 0)", ((url, Nearness.GIVEN) for url in urls))

    def learn(self, named: Mapping[str, Nearness], *, real: bool = False) -> None:
        """A full book makes room by forgetting an address that has never answered."""
        unproven = "SELECT url FROM peers WHERE NOT real ORDER BY random() LIMIT 1"
        with self.transaction() as database:
            for url, nearest in named.items():
                if self.row("SELECT 1 FROM peers WHERE url = ?", url):
                    continue
                is_full = self.row("SELECT count(*) FROM peers")[0] >= MOST_KNOWN
                if not is_full or database.execute(f"DELETE FROM peers WHERE url = ({unproven})").rowcount:
                    database.execute("INSERT INTO peers VALUES (?, ?, ?, 0)", (url, nearest, real))

    def record(self, answered: Iterable[str], failed: Iterable[str]) -> None:
        with self.transaction() as database:
            database.executemany("UPDATE peers SET real = TRUE, failures = 0 WHERE url = ?", zip(answered))
            database.executemany("UPDATE peers SET failures = failures + 1 WHERE url = ?", zip(failed))
            gone = _FAILURES_BEFORE_FORGETTING, Nearness.GIVEN
            database.execute("DELETE FROM peers WHERE failures >= ? AND nearest < ?", gone)

    def known(self) -> dict[str, Nearness]:
        """The likeliest to answer first, and otherwise at random."""
        rows = self.rows("SELECT url, nearest FROM peers ORDER BY failures > 0, NOT real, random()")
        return {url: Nearness(nearest) for url, nearest in rows}

    def to_pass_on(self) -> list[str]:
        rows = self.rows(
            "SELECT url FROM peers WHERE real AND failures = 0 ORDER BY random() LIMIT ?", MOST_NAMED_PEERS
        )
        return [url for (url,) in rows]
