"""How messages are encoded: MessagePack, with arrays as safetensors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import DecodeError, Struct, msgpack
from safetensors import SafetensorError
from safetensors.numpy import load, save

from hushrec.errors import ProtocolError, malformed


class Message(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    pass


encode = msgpack.encode


def decode[Kind](data: bytes, kind: type[Kind] | Any) -> Kind:
    try:
        return msgpack.decode(data, type=kind)
    except (DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ProtocolError(f"The message {malformed(error)}") from error


def pack(public: Mapping[str, Any]) -> bytes:
    """A float travels as an array of no dimensions."""
    return save({name: v if isinstance(v, np.ndarray) else np.array(v, np.float64) for name, v in public.items()})


def unpack(public: bytes) -> dict[str, np.ndarray]:
    try:
        return load(public)
    except (SafetensorError, KeyError, ValueError) as error:
        raise ProtocolError(f"The round's arrays cannot be read: {error}.") from error
