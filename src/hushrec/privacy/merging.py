"""Random Gradient Merge: each party's step of one round, with no input or output of its own.

A device splits its vector into parts that sum to it modulo 2^w. Each merger's part is a mask, grown from a new
secret that only that merger can unseal; the server gets the remainder. Without every mask the remainder is
pseudorandom. An honest merger lets a mask out only inside one noisy sum, and only once in that sum. So whatever
lists the server sends, a device's vector is either still masked, or counted once under every honest party's noise.

That needs two things of the callers, across restarts too: a device splits once for given terms, and a merger
merges once for them. A second message under the same terms would share the first one's noise.
"""

import math
import secrets
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

from hushrec.errors import ProtocolError
from hushrec.privacy import noise
from hushrec.privacy.budget import Reading
from hushrec.privacy.terms import Terms

SECRET_BYTES = 32
SEAL_BYTES = 80  # HPKE's encapsulated key, the secret and its tag

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_128_GCM)
_CHUNK_BYTES = 2**17  # a piece of a mask stays in cache between the cipher and the sum
_ZEROS = memoryview(bytes(_CHUNK_BYTES))
_NOISE_MARGIN = 12  # noise passes its usual length by this many deviations with a probability of e^-72


def new_private_key() -> bytes:
    return X25519PrivateKey.generate().private_bytes_raw()


def public_key_of(private_key: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(private_key).public_key().public_bytes_raw()


def is_public_key(key: bytes) -> bool:
    """False for the wrong length, and for the few points to which nothing can be sealed."""
    try:
        X25519PrivateKey.generate().exchange(X25519PublicKey.from_public_bytes(key))
    except ValueError:
        return False
    return True


def split(terms: Terms, words: np.ndarray) -> tuple[bytes, ...]:
    """The device's step. Turns `words` into the remainder, in place, and returns a seal for each merger."""
    own = [secrets.token_bytes(SECRET_BYTES) for _ in terms.mergers]
    _apply_masks(np.subtract, terms, own, words)
    return tuple(
        _SUITE.encrypt(secret, _public_key(key), info=terms.digest)
        for secret, key in zip(own, terms.mergers, strict=True)
    )


def unseal(terms: Terms, private_key: bytes, seals: Iterable[bytes]) -> list[bytes | None]:
    """Each seal's secret, or None for one that was not made for this merger and these terms."""
    key = X25519PrivateKey.from_private_bytes(private_key)
    if key.public_key().public_bytes_raw() not in terms.mergers:
        raise ProtocolError("The round's terms do not name this merger.")

    def opened(seal: bytes) -> bytes | None:
        try:
            return _SUITE.decrypt(seal, key, info=terms.digest) if len(seal) == SEAL_BYTES else None
        except InvalidTag:
            return None

    return [opened(seal) for seal in seals]


def merge(terms: Terms, unsealed: Sequence[bytes | None]) -> np.ndarray:
    """The merger's step: the sum of these devices' masks, plus its share of the noise."""
    if len(unsealed) > terms.most_devices:
        raise ProtocolError("The list has more devices than the round's words can hold.")
    distinct = {secret for secret in unsealed if secret is not None}
    if len(distinct) < len(unsealed):
        raise ProtocolError("The list has a secret twice, or one that was not sealed for this merger and round.")
    words = _own_noise(terms)
    _apply_masks(np.add, terms, distinct, words)
    return words


def combine(terms: Terms, remainders: np.ndarray, answers: Iterable[np.ndarray]) -> np.ndarray:
    """The server's step: the sum of the remainders, every merger's answer, and its own share of the noise."""
    return sum(answers, remainders + _own_noise(terms))


def read(terms: Terms, words: np.ndarray, reporters: int) -> dict[str, Reading]:
    """The noisy sums in what `combine` gave, unless honest parties could not have made them."""
    readings = {}
    for table, total in terms.tabulated(words):
        values, sigma = total / table.steps, terms.total_sigma(table)
        rounding = (len(terms.mergers) + 1) / 2 / table.steps
        longest = reporters + (sigma + rounding) * (math.sqrt(values.size) + _NOISE_MARGIN)
        if np.linalg.norm(values) > longest:
            raise ProtocolError(
                f"The sum of {table.name} is longer than {reporters:,} devices could have made, so a device or a"
                " merger is faulty or dishonest."
            )
        readings[table.name] = Reading(values, sigma)
    return readings


def _own_noise(terms: Terms) -> np.ndarray:
    words = np.zeros(terms.length, terms.word)
    for table, part in terms.tabulated(words):
        if table.sigma:
            part[:] = noise.gaussian(part.shape, terms.party_sigma(table) * table.steps)
    return words


def _apply_masks(operation: np.ufunc, terms: Terms, own: Iterable[bytes], words: np.ndarray) -> None:
    """A mask is AES-128 in counter mode, with a key and a first counter derived from a secret and the terms."""
    step = _CHUNK_BYTES // words.itemsize
    buffer = np.empty(min(step, len(words)) + 4, terms.word)  # `update_into` wants a block to spare
    pieces, output = [words[first : first + step] for first in range(0, len(words), step)], buffer.data.cast("B")
    for secret in own:
        derived = HKDFExpand(hashes.SHA256(), 32, terms.digest).derive(secret)
        stream = Cipher(algorithms.AES128(derived[:16]), modes.CTR(derived[16:])).encryptor()
        for piece in pieces:
            stream.update_into(_ZEROS[: piece.nbytes], output)
            operation(piece, buffer[: len(piece)], out=piece)


_public_key = lru_cache(maxsize=64)(X25519PublicKey.from_public_bytes)
