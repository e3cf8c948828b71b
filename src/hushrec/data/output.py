"""Write files whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from hushrec.data.paths import Place, parts_at, split_sheet
from hushrec.errors import InputError


def check_writable(path: Place, inputs: Iterable[Place] = (), *, for_model: bool = False) -> None:
    """Refuse now an output that would fail later, or that would replace one of the run's `inputs` or a model."""
    target = Path(os.path.realpath(path))
    if path == "-":
        raise InputError(
            "The output must be a file, and not `-`. Commands that can print their table do so without it."
        )
    needed = (part for source in inputs for part in parts_at(split_sheet(os.fspath(source))[0]))
    if any(target == Path(os.path.realpath(part)) for part in needed):
        raise InputError(f"Cannot write {path}: this run needs that file. Choose another name.")
    if not for_model and is_model(path):
        raise InputError(f"Cannot write {path}: it is a model, and only another may replace it. Choose another name.")
    with _draft(path):
        pass


def is_model(path: Place) -> bool:
    """Whether the file starts as safetensors does: with a length in eight bytes, and then JSON."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(9)[4:] == b"\0\0\0\0{"


@contextmanager
def replacing(path: Place, *, private: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on disk. Only its owner reads a `private` one."""
    with _draft(path, private) as (file, target):
        yield file
        file.flush()
        os.fsync(file.fileno())
        file.close()
        os.replace(file.name, target)


@contextmanager
def _draft(path: Place, private: bool = False) -> Iterator[tuple[BinaryIO, Path]]:
    target = Path(os.path.realpath(path))
    draft = target.parent / f".hushrec-{secrets.token_hex(8)}.part"
    try:
        exists = target.exists()
        if os.fspath(path).endswith(os.sep) or (exists and not target.is_file()):
            raise InputError(f"Cannot write {path}: it is a folder or a device. Give a file's name.")
        if exists and not os.access(target, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only. Choose another name.")
        if exists and _is_database(target):
            raise InputError(f"Cannot write {path}: it is a database, such as a ledger. Choose another name.")
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if private else 0o666)) as file:
            try:
                if exists and not private:
                    draft.chmod(target.stat().st_mode)
                yield file, target
            finally:
                file.close()
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"
