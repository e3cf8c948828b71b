"""What the parties of a round send each other."""

import hashlib
from typing import Annotated

import numpy as np
from msgspec import Meta

from hushrec.errors import ProtocolError
from hushrec.privacy.merging import SEAL_BYTES
from hushrec.privacy.terms import Bytes32, Terms
from hushrec.trust.messages import Message, decode, unpack

Seal = Annotated[bytes, Meta(min_length=SEAL_BYTES, max_length=SEAL_BYTES)]

_ENVELOPE_BYTES = 128


class Call(Message, frozen=True):
    """Server to device: answer this query, with these public values."""

    terms: Terms
    public: bytes

    def values(self) -> dict[str, np.ndarray]:
        if hashlib.sha256(self.public).digest() != self.terms.public:
            raise ProtocolError("The round's arrays are not those that its terms name.")
        return unpack(self.public)


class Upload(Message, frozen=True):
    """Device to server. `terms` is their digest."""

    terms: Bytes32
    seals: tuple[Seal, ...]
    remainder: memoryview


class Introduce(Message, frozen=True):
    """Server to merger: what is your public key? The answer is the key."""


class Vet(Message, frozen=True):
    """Server to merger: which of these can you unseal? The answer is a byte for each, 1 or 0."""

    terms: Terms
    seals: tuple[Seal, ...]


class Merge(Message, frozen=True):
    """Server to merger: these devices reported. The answer is the words of `merging.merge`."""

    terms: Terms
    seals: tuple[Seal, ...]


Duty = Introduce | Vet | Merge


def words_in(terms: Terms, data: bytes | memoryview) -> np.ndarray:
    if len(data) != terms.vector_bytes:
        raise ProtocolError("The vector does not have the length that the round's terms give.")
    return np.frombuffer(data, terms.word)


def open_upload(terms: Terms, data: bytes) -> tuple[tuple[bytes, ...], np.ndarray]:
    """The seals and the remainder."""
    upload: Upload = decode(data, Upload)
    if upload.terms != terms.digest:
        raise ProtocolError("The upload is for another round than the open one.")
    if len(upload.seals) != len(terms.mergers):
        raise ProtocolError("The upload must have one seal for each merger.")
    return upload.seals, words_in(terms, upload.remainder)


def answer_bytes(duty: Duty) -> int:
    if isinstance(duty, Introduce):
        return 32
    return len(duty.seals) if isinstance(duty, Vet) else duty.terms.vector_bytes


def most_upload_bytes(terms: Terms) -> int:
    return terms.vector_bytes + len(terms.mergers) * (SEAL_BYTES + 2) + _ENVELOPE_BYTES
