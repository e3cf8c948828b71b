"""What the server tells devices beside the calls of rounds, and what a merger's operator tells the server's."""

import hashlib
from pathlib import Path
from typing import Annotated

from msgspec import DecodeError, Meta, Struct, json

from hushrec.data.paths import Place
from hushrec.errors import InputError
from hushrec.privacy.terms import Bytes32, Name
from hushrec.trust.federated.messages import Call, Duty
from hushrec.trust.local.questions import Poll, Question
from hushrec.trust.messages import Message, encode

MOST_DEVICES = 2**21
Rating = Annotated[float, Meta(ge=-1e9, le=1e9)]


class Run(Message, frozen=True):
    """How devices are to read their histories, and what the server says that the whole run costs."""

    id: Bytes32
    model: Name
    mu_squared: Annotated[float, Meta(gt=0)]
    items: Annotated[list[str], Meta(min_length=1)]
    scale: tuple[Rating, Rating] | None
    unrated: Rating | None

    def key_of(self, question: Question) -> bytes:
        """Names a question together with how a history is read for it, alike in every run."""
        return hashlib.sha256(encode([question, self.items, self.scale, self.unrated])).digest()


def poll_digest(run: bytes, key: bytes) -> bytes:
    return hashlib.sha256(run + key).digest()


class Nothing(Message, frozen=True):
    """There is nothing for this device to do yet."""


class Finished(Message, frozen=True):
    """The model is ready."""


News = Call | Poll | Duty | Nothing | Finished


class Card(Struct, frozen=True):
    """How the server reaches a pinned merger. Its `certificate` is trusted beside the system's."""

    url: str
    key: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    token: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    certificate: str


def read_card(path: Place) -> Card:
    try:
        return json.decode(Path(path).read_bytes(), type=Card)
    except (OSError, DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not the card.json that `hushrec fed merger` writes: {error}.") from error
