"""The model file: safetensors, with versioned JSON metadata and a checksum."""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from hushrec.data.output import is_model, replacing
from hushrec.errors import InputError

FORMAT_VERSION = 3
_METADATA, _CHECKSUM = "hushrec", "sha256"
# Ids and titles are JSON too, but in a tensor of bytes: safetensors limits its header to 100 MB.
_CATALOGUE = "catalogue"


def write(
    path: str | os.PathLike[str],
    metadata: dict[str, Any],
    catalogue: dict[str, Any],
    arrays: Mapping[str, np.ndarray],
    *,
    private: bool = False,
) -> None:
    with replacing(path, private=private) as file:
        file.write(encoded(metadata, catalogue, arrays))


def encoded(metadata: dict[str, Any], catalogue: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    tensors = {**arrays, _CATALOGUE: np.frombuffer(json.dumps(catalogue, ensure_ascii=False).encode(), np.uint8)}
    metadata = {"format": FORMAT_VERSION, **metadata}
    header = json.dumps({**metadata, _CHECKSUM: _checksum(metadata, tensors)}, allow_nan=False)
    return save(tensors, {_METADATA: header})


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Any], dict[str, np.ndarray]]:
    """What `write` was given."""
    _check_exists(path)
    try:
        with safe_open(path, "numpy") as file:
            metadata = json.loads((file.metadata() or {})[_METADATA])
            tensors = file.get_tensors()
        is_newer = metadata["format"] > FORMAT_VERSION
        if not is_newer and metadata.pop(_CHECKSUM) != _checksum(metadata, tensors):
            raise ValueError("its checksum does not match")
        catalogue = {} if is_newer else json.loads(tensors.pop(_CATALOGUE).tobytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}.") from error
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise damaged(path, error) from error
    if is_newer:
        raise InputError(f"{path} was written by a newer hushrec. Upgrade to open it.")
    return metadata, catalogue, tensors


def content_of(path: str | os.PathLike[str]) -> bytes:
    """The bytes of what may be a model. A large file of another kind is not read."""
    _check_exists(path)
    try:
        with open(path, "rb") as file:
            if not is_model(path):
                raise damaged(path, ValueError("it does not start as one"))
            return file.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def damaged(path: str | os.PathLike[str], cause: Exception) -> InputError:
    reason = f"it has no {cause}" if isinstance(cause, KeyError) else cause
    return InputError(f"{path} is damaged, or is not a hushrec model ({reason}). Check the name, or copy it again.")


def _check_exists(path: str | os.PathLike[str]) -> None:
    if not os.path.isfile(path):
        raise InputError(f"There is no model file at {path}. `hushrec train` makes one.")


def _checksum(metadata: dict[str, Any], tensors: Mapping[str, np.ndarray]) -> str:
    shapes = {name: [tensor.dtype.name, tensor.shape] for name, tensor in tensors.items()}
    digest = hashlib.sha256(json.dumps([metadata, shapes], sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()
