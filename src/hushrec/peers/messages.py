"""What peers send each other, as JSON. All of it is to be treated as public."""

from typing import Annotated

from msgspec import Meta, Struct

from hushrec.peers.policy import MOST_SENT, Rating

MOST_ADDRESS = 300
MOST_ASKED = 10_000
MOST_BYTES = 2**21
MOST_NAMED_PEERS = 32

Item = Annotated[str, Meta(min_length=1, max_length=1024)]
Address = Annotated[str, Meta(max_length=MOST_ADDRESS)]


class Question(Struct, frozen=True, forbid_unknown_fields=True):
    """`items` is None to ask about all that the peer shows. `sender` is where the asker answers questions itself."""

    scale: tuple[Rating, Rating]
    profile: Annotated[dict[Item, Rating], Meta(max_length=MOST_SENT)]
    items: Annotated[list[Item], Meta(max_length=MOST_ASKED)] | None = None
    sender: Address | None = None


class Answer(Struct, frozen=True, forbid_unknown_fields=True):
    """`peer` is a random name, by which one peer at two addresses counts once."""

    peer: Annotated[str, Meta(max_length=64)]
    similarity: Annotated[float, Meta(ge=-1, le=1)]
    mean: Rating
    ratings: Annotated[dict[Item, Rating], Meta(max_length=MOST_ASKED)]
    peers: Annotated[list[Address], Meta(max_length=MOST_NAMED_PEERS)]
