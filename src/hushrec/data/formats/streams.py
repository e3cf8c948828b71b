"""A file's bytes, and its text in blocks of whole lines, so that no limit needs the whole file in memory."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
import webencodings

from hushrec.data.paths import STANDARD_INPUT
from hushrec.errors import InputError

MOST_LINE_BYTES = 2**20
MOST_EXPANSION = 250
FREE_BYTES = 2**26  # which a compressed file may unpack to, however small it is
BLOCK_BYTES = 2**22


class Block(NamedTuple):
    """Lines in UTF-8, each with its line feed, and their numbers."""

    content: bytes
    numbers: range

    def lines(self) -> list[bytes]:
        return self.content.split(b"\n")[:-1]

    def from_first_text(self) -> Block | None:
        """Without the blank lines at its start, or None if it has no others."""
        if (text := re.search(rb"\S", self.content)) is None:
            return None
        cut = self.content.rfind(b"\n", 0, text.start()) + 1
        return Block(self.content[cut:], self.numbers[self.content.count(b"\n", 0, cut) :])


def chunks_of(path: str, name: str) -> Iterator[bytes]:
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else open(path, "rb") as file:
            yield from iter(partial(file.read, BLOCK_BYTES), b"")
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from error


class _Counted(io.RawIOBase):
    """Chunks as a file that knows how much of it has been read, which a pipe does not."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._chunk, self.used = chunks, io.BytesIO(), 0

    def read(self, size: int = -1) -> bytes:
        content = self._chunk.read(size)
        while len(content) < size and (chunk := next(self._chunks, None)):
            self._chunk = io.BytesIO(chunk)
            content += self._chunk.read(size - len(content))
        self.used += len(content)
        return content


def gunzipped(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    packed = _Counted(chunks)
    try:
        with gzip.GzipFile(fileobj=packed) as file:
            for chunk in iter(partial(file.read, BLOCK_BYTES), b""):
                check_expansion(name, packed.used, file.tell())
                yield chunk
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a gzip file that is cut short or damaged ({error}). Copy it again.") from error


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_BYTES, MOST_EXPANSION * packed):
        raise InputError(
            f"{name} unpacks to over {MOST_EXPANSION} times its size, which is the limit. Unpack it first."
        )


def blocks_of(chunks: Iterator[bytes], name: str, encoding: str) -> Iterator[Block]:
    """A byte-order mark names the encoding, and `encoding` holds where there is none."""
    line, rest, end = 1, b"", None
    try:
        texts, _ = webencodings.iter_decode(chunks, webencodings.Encoding(encoding, codecs.lookup(encoding)), "strict")
        for content in _ended(map(str.encode, texts)):
            if end is None:
                end = b"\r" if b"\r" in content and b"\n" not in content.rstrip() else b"\n"  # Excel for Mac's ends
            content = content if end == b"\n" else content.replace(end, b"\n")
            cut = content.rfind(b"\n") + 1
            content, rest = (rest + memoryview(content)[:cut], content[cut:]) if cut else (b"", rest + content)
            _check_lines(content, name, line)
            count = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
            if len(content) > count:
                yield Block(content, range(line, line + count))
            _check_lines(rest, name, line := line + count)
    except UnicodeError as error:
        line += error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
        raise _not_text(name, line, encoding) from error


def _ended(contents: Iterator[bytes]) -> Iterator[bytes]:
    """The last one gets a line end, so that a short file is one block whether or not it has its own."""
    held = next(contents, b"")
    try:
        for content in contents:
            yield held
            held = content
    except UnicodeError:
        yield held  # so that its lines are counted
        raise
    yield held if held.endswith(b"\n") else held + b"\n"


def _check_lines(content: bytes, name: str, first: int) -> None:
    if first == 1 and b"\0" in content[:200].partition(b"\n")[0]:  # later, it may be part of someone's text
        raise _not_text(name, first, None)
    start = 0
    while len(content) - start > MOST_LINE_BYTES:
        if (end := content.rfind(b"\n", start, start + MOST_LINE_BYTES + 1)) < 0:
            line = first + content.count(b"\n", 0, start)
            raise InputError(f"{name}, line {line}: the line is longer than 1 MiB, which is the limit. Remove it.")
        start = end + 1


def _not_text(name: str, line: int, encoding: str | None) -> InputError:
    cause = "this has a zero byte, as text does not" if encoding is None else f"this is not {encoding} text"
    return InputError(
        f"{name}, line {line}: {cause}. Name its encoding, as in --encoding cp1252 (Excel), latin-1 (MovieLens) or"
        " utf-16-le. If it is not text, export it as CSV or Parquet."
    )
