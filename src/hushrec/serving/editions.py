"""The model in service, and its replacement when its file changes."""

import asyncio
import hashlib
import logging
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hushrec.errors import InputError
from hushrec.models import file
from hushrec.models.model import Model, load
from hushrec.progress import muted
from hushrec.serving.adviser import Adviser

POLL_SECONDS = 0.25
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
    """Workers share `folder`. It has the last good file, for one that starts while the file at `path` is bad."""

    def __init__(self, path: Path, folder: Path) -> None:
        self._path, self._good, self._seen = path, folder / "model", _stamp(path)
        self.stale = False
        if self._good.exists():
            self.current, self._seen = self._open(self._good), (0,)
        else:
            self.current = self._open(path)

    async def follow(self, count: Callable[[str], None]) -> None:
        """For ever. `count` is told whether each new file was "taken" or "refused"."""
        before = self._seen
        while True:
            await asyncio.sleep(POLL_SECONDS)
            earlier, before = before, _stamp(self._path)
            if before == self._seen or before != earlier:  # it may still be being written
                continue
            self._seen = before
            try:
                edition = await asyncio.to_thread(self._open, self._path, self.current)
            except Exception as error:  # whatever is wrong with the new model, the old one serves
                self.stale = True
                _notes.warning("The old model stays in service. %s", str(error) or type(error).__name__)
                count("refused")
                continue
            if edition is not self.current:
                _notes.info("Took up the new %s: %r.", self._path, edition.model)
                count("taken")
            self.current, self.stale = edition, False

    def _open(self, path: Path, old: Edition | None = None) -> Edition:
        """From a copy: a file that is overwritten while it is mapped would kill the process."""
        content = file.content_of(path)
        if old is not None and content == old.content:
            return old
        draft = self._good.with_suffix(f".{os.getpid()}")
        try:
            draft.parent.mkdir(0o700, exist_ok=True)  # temporary folders get swept
            draft.write_bytes(content)
            model = _checked(draft, path, old)
            (adviser := Adviser(model)).warm()
            if path != self._good:
                draft.replace(self._good)
        finally:
            draft.unlink(missing_ok=True)
        return Edition(model, adviser, content, hashlib.sha256(content).hexdigest(), time.time())


def _checked(copy: Path, path: Path, old: Edition | None) -> Model:
    try:
        with muted():
            model = load(copy)
    except InputError as error:
        raise InputError(str(error).replace(str(copy), str(path))) from error
    model.refuse_generator()
    if old is not None and old.model.privacy.private and not model.privacy.private:
        raise InputError(f"{path} is NOT PRIVATE, so it does not replace a private model. To serve it, start again.")
    return model


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        found = path.stat()
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
