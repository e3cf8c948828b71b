"""From `--scheduler` and `--memory` to a store."""

import logging
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import Any

from hushrec.errors import InputError
from hushrec.shards.spill import OVERHEAD_BYTES, Spill
from hushrec.shards.stores import MEMORY, Store

Scheduler = Any  # an address, `local`, or a Dask client. Dask is not imported just to name its type
Memory = str | int | None

_LEAST_BYTES = 10**6
_notes = logging.getLogger("hushrec")


@contextmanager
def store_for(scheduler: Scheduler, memory: Memory) -> Iterator[Store]:
    if scheduler is not None and memory is not None:
        raise InputError("--memory is for one process, and not for --scheduler. Dask's workers have their own limits.")
    if scheduler is not None:
        if not find_spec("distributed"):
            raise InputError("--scheduler needs Dask. In hushrec's folder, run pip install '.[cluster]'.")
        from hushrec.shards.connecting import connected

        with connected(scheduler) as cluster:
            yield cluster
    elif memory is not None:
        if (size := bytes_in(memory)) < OVERHEAD_BYTES:
            _notes.warning("hushrec itself takes about %d MB, which is more than --memory.", OVERHEAD_BYTES // 10**6)
        with closing(Spill(size)) as spill:
            yield spill
    else:
        yield MEMORY


def bytes_in(memory: Memory) -> int:
    size = 0.0
    if match := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(memory).strip().lower(), re.ASCII):
        size = float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
    if size < _LEAST_BYTES:
        raise InputError(f"--memory takes a size with its unit, such as 1.5GB or 800MB, and not {memory!r}.")
    return int(size)
