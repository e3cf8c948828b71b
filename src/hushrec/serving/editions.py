"""The model in service, and its replacement when its file changes."""

import asyncio
import hashlib
import itertools
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hushrec.errors import InputError
from hushrec.models import file
from hushrec.models.loading import load
from hushrec.models.model import Model
from hushrec.progress import muted
from hushrec.serving.adviser import Adviser

POLL_SECONDS = 0.25
_POLLS_A_ROUND = 20  # of retrying, and of tending the folder
_notes = logging.getLogger("hushrec")


@dataclass(frozen=True)
class Edition:
    """A request keeps to the edition that it began with."""

    model: Model
    adviser: Adviser
    content: bytes
    sha256: str
    since: float


class Editions:
    """Workers share `folder`. It has the last good file, for one that starts while the file at `path` is bad.

    Once a model is private, so are all that follow it.
    """

    def __init__(self, path: Path, folder: Path, *, private_only: bool = False) -> None:
        self._path, self._good, self._private_only = path, folder / "model", private_only
        self.stale = False
        self._told: str | None = None  # why the file was refused
        self._seen = None if self._good.exists() else _stamp(path)
        self.current = self._open(self._good if self._seen is None else path)

    async def follow(self, count: Callable[[str], None]) -> None:
        """For ever. `count` is told whether each new file was "taken" or "refused"."""
        stamp, is_worth_retrying = self._seen, False
        for poll in itertools.count(1):
            await asyncio.sleep(POLL_SECONDS)
            earlier, stamp, is_round = stamp, _stamp(self._path), poll % _POLLS_A_ROUND == 0
            is_new = stamp != self._seen and stamp == earlier  # one that is changing may still be being written
            if is_new:
                self._seen, self._told = stamp, None
            if is_new or (is_round and is_worth_retrying):
                is_worth_retrying = await self._take_up(count)
            if is_round:
                await asyncio.to_thread(self._tend)

    async def _take_up(self, count: Callable[[str], None]) -> bool:
        """Returns whether it failed for a cause that may pass."""
        try:
            edition = await asyncio.to_thread(self._open, self._path, self.current)
        except Exception as error:  # whatever is wrong with the new model, the old one serves
            self.stale, reason = True, str(error) or type(error).__name__
            if reason != self._told:
                self._told = reason
                _notes.warning("The old model stays in service. %s", reason)
                count("refused")
            return isinstance(error.__cause__ or error, OSError | MemoryError)
        old, self.current, self.stale = self.current, edition, False
        if edition is not old:
            _notes.info("Took up the new %s: %r.", self._path, edition.model)
            count("taken")
        return False

    def _open(self, path: Path, old: Edition | None = None) -> Edition:
        """From a copy: a file that is overwritten while it is mapped would kill the process."""
        content = file.content_of(path)
        if old is not None and content == old.content:
            return old
        with self._copy(content) as copy:
            try:
                with muted():
                    model = load(copy)
            except InputError as error:
                raise InputError(str(error).replace(str(copy), str(path))) from error.__cause__
            model.refuse_generator()
            if self._private_only and not model.privacy.private:
                raise InputError(
                    f"{path} is NOT PRIVATE, so it does not replace a private model. To serve it, start again."
                )
            (adviser := Adviser(model)).warm()
            if path != self._good:
                copy.replace(self._good)
        self._private_only = model.privacy.private
        return Edition(model, adviser, content, hashlib.sha256(content).hexdigest(), time.time())

    def _tend(self) -> None:
        """Systems sweep their temporary folders of files that look unused."""
        with suppress(OSError):
            if not self._good.exists():
                with self._copy(self.current.content) as copy:
                    copy.replace(self._good)
            for own in self._good.parent.iterdir():
                if own != self._path:
                    os.utime(own)

    @contextmanager
    def _copy(self, content: bytes) -> Iterator[Path]:
        copy = self._good.with_suffix(f".{os.getpid()}")
        try:
            copy.parent.mkdir(0o700, exist_ok=True)
            copy.write_bytes(content)
            yield copy
        finally:
            copy.unlink(missing_ok=True)


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        found = path.stat()
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
