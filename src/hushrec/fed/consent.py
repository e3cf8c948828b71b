"""Whom a device's owner trusts, whatever the server says."""

from collections.abc import Sequence
from dataclasses import dataclass

from hushrec.defaults import COLLUDERS
from hushrec.errors import InputError, ProtocolError
from hushrec.privacy.merging import is_public_key
from hushrec.privacy.terms import MOST_MERGERS, Terms
from hushrec.trust.federated.federation import Federation


@dataclass(frozen=True)
class Consent:
    trust: str
    pinned: frozenset[bytes]
    elected: bool
    colluders: int

    @classmethod
    def checked(cls, trust: str, keys: Sequence[str], elected: bool, colluders: int) -> Consent:
        pinned = frozenset(map(_key, [keys] if isinstance(keys, str) else keys))
        if trust == "local":
            if pinned or elected or colluders != COLLUDERS:
                raise InputError("--trust local has no mergers. Leave out --merger, --accept-elected and --colluders.")
            return cls(trust, pinned, False, 0)
        if trust != "federated":
            raise InputError(f"A device's --trust must be federated or local, not {trust!r}.")
        if bool(pinned) == bool(elected):
            raise InputError(
                "Give either --merger with each pinned merger's key, or --accept-elected. Only pinned mergers protect"
                " against a server that lies. If the server has --trust local, give that."
            )
        return cls(trust, pinned, bool(elected), Federation("pinned", len(pinned) or MOST_MERGERS, colluders).colluders)

    def check_trust(self, trust: str) -> None:
        if trust != self.trust:
            raise ProtocolError(f"The server has --trust {trust} and this device has not, so nothing was sent.")

    def check(self, terms: Terms) -> None:
        """No more mergers than the pinned ones, too: each that the server added would thin the others' noise."""
        self.check_trust("federated")
        if not self.elected and set(terms.mergers) != self.pinned:
            raise ProtocolError(
                "The server's mergers are not exactly those that this device pins, so nothing was sent. Check"
                " --merger against the keys that the mergers' operators give, not the server's."
            )
        if terms.colluders < self.colluders:
            raise ProtocolError(
                f"The server's noise holds against {terms.colluders} colluding, and this device asks for"
                f" {self.colluders} in --colluders, so nothing was sent."
            )


def _key(text: str) -> bytes:
    try:
        key = bytes.fromhex(text)
    except TypeError, ValueError:
        key = b""
    if not is_public_key(key):
        raise InputError(f"--merger takes the 64 hexadecimal digits that `hushrec fed merger` prints, not {text!r}.")
    return key
