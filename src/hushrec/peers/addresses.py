"""Which addresses a peer may be sent to.

Anyone can name an address, so a named peer is never let nearer than whoever named it: a peer on the internet cannot
send this one to a private or loopback address.
"""

import ipaddress
from collections.abc import Sequence
from enum import IntEnum

from hushrec.errors import InputError
from hushrec.peers.messages import MOST_ADDRESS
from hushrec.web.calling import checked_url

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Nearness(IntEnum):
    PUBLIC = 0
    PRIVATE = 1
    LOOPBACK = 2
    GIVEN = 3  # link-local and other special addresses, which only the owner may name


def nearness(ip: str) -> Nearness:
    address = ipaddress.ip_address(ip)
    if address in _NAT64:
        return Nearness.PUBLIC if ipaddress.IPv4Address(int(address) % 2**32).is_global else Nearness.GIVEN
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_loopback:
        return Nearness.LOOPBACK
    if address.is_link_local or address.is_multicast or address.is_unspecified or address.is_reserved:
        return Nearness.GIVEN
    return Nearness.PUBLIC if address.is_global and not getattr(address, "is_site_local", False) else Nearness.PRIVATE


def nearest_named_by(teller: str) -> Nearness:
    return Nearness.PUBLIC if nearness(teller) == Nearness.GIVEN else nearness(teller)


def origin(url: str) -> str:
    """A peer's address in its one form, which has no path, so that nobody can aim a question at anything else."""
    parsed = checked_url(url, ("http", "https"))
    if parsed.raw_path != b"/" or parsed.userinfo or parsed.fragment or len(url) > MOST_ADDRESS:
        raise InputError(f"{url!r} is not a peer's address, which is only a host and a port.")
    return str(parsed.copy_with(raw_path=b"")).rstrip("/")


def given_peers(urls: str | Sequence[str]) -> list[str]:
    return [origin(url) for url in ([urls] if isinstance(urls, str) else urls)]
