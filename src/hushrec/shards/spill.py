"""Shards in temporary files, worked on one at a time.

The files have no name and only their owner may read them, so they are gone when the process ends, however it does.
"""

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from hushrec.errors import InputError
from hushrec.shards.stores import Held, Store

# Python, its libraries and a model's tables take about this much, and a shard in the making several times its size.
OVERHEAD_BYTES = 400 * 10**6
_SHARDS_IN_MEMORY = 16
_MOST_SHARD_BYTES = 2**27
_READER_BYTES = 500 * 10**6
_ALIGNMENT = 64


class _Shelf:
    """A file that lasts as long as something in it is held."""

    def __init__(self) -> None:
        self.file: IO[bytes] = tempfile.TemporaryFile(prefix="hushrec-")  # noqa: SIM115
        self.close = weakref.finalize(self, self.file.close)


class _Spilled(NamedTuple):
    """The `parts` are a pickle and its arrays, counted from `start`."""

    shelf: _Shelf
    start: int
    parts: list[slice]


class Spill(Store):
    def __init__(self, memory: int) -> None:
        self.shard_bytes = min(max(memory - OVERHEAD_BYTES, memory // 5) // _SHARDS_IN_MEMORY, _MOST_SHARD_BYTES)
        self.readers = max(memory // _READER_BYTES, 1)
        self._shelves = weakref.WeakSet[_Shelf]()

    def put(self, values: Iterable[object]) -> list[Held]:
        with _explained():
            self._shelves.add(shelf := _Shelf())
        return list(map(lambda value: _write(shelf, value), values))  # noqa: C417  a loop would hold the last value

    def close(self) -> None:
        for shelf in self._shelves:
            shelf.close()

    def _value(self, held: Held) -> Any:
        """Arrays stay in the file, and take memory only where they are read, and while they are in use."""
        if not isinstance(held, _Spilled):
            return held
        content = mmap.mmap(held.shelf.file.fileno(), held.parts[-1].stop, access=mmap.ACCESS_COPY, offset=held.start)
        *arrays, outline = (memoryview(content)[part] for part in held.parts)
        return pickle.loads(outline, buffers=arrays)  # this process wrote it, and no other can open the file


def _write(shelf: _Shelf, value: object) -> _Spilled:
    arrays, parts = list[pickle.PickleBuffer](), []
    outline = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    with _explained():
        start = _aligned(shelf.file, mmap.ALLOCATIONGRANULARITY)
        for content in [*(array.raw() for array in arrays), memoryview(outline)]:
            offset = _aligned(shelf.file, _ALIGNMENT) - start
            parts.append(slice(offset, offset + shelf.file.write(content)))
        shelf.file.flush()
    return _Spilled(shelf, start, parts)


def _aligned(file: IO[bytes], step: int) -> int:
    return file.seek(-(-file.tell() // step) * step)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write spill files in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a folder on a disk"
            " with room for about 40 bytes a row, beside any ids that are text."
        ) from error
