"""Several processes of the service on one port, under Uvicorn's supervisor."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
from pathlib import Path
from types import ModuleType

import uvicorn
from threadpoolctl import threadpool_limits
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from hushrec.errors import HushrecError, InputError
from hushrec.serving.editions import Editions
from hushrec.serving.metrics import Metrics
from hushrec.serving.service import Service
from hushrec.threads import in_background

_SHARED_COUNTS = "PROMETHEUS_MULTIPROC_DIR"
_notes = logging.getLogger("hushrec")


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        for worker in (before := list(self.processes)):
            worker.child_conn.close()  # or one that dies while it is pinged would be waited for as if it hung
        super().keep_subprocess_alive()
        for worker in before:
            if worker not in self.processes:
                _notes.warning("A worker ended with status %s, and was replaced.", worker.exitcode)


def supervise(config: uvicorn.Config, opened: socket.socket, folder: Path) -> None:
    """A spawned worker runs its parent's script again, which may train and so spend. Here it finds none."""
    script, outer = sys.modules["__main__"], dict(os.environ)
    sys.modules["__main__"], os.environ[_SHARED_COUNTS] = ModuleType("__main__"), str(folder)
    try:
        (supervisor := _Supervisor(config, [opened])).run()
    finally:
        sys.modules["__main__"] = script
        del os.environ[_SHARED_COUNTS]
        os.environ.update(outer)
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise HushrecError("A worker could not start.")


def worker(path: Path, folder: Path, private_only: bool, token: str | None, level: int) -> Service:
    _notes.addHandler(logging.StreamHandler())
    _notes.setLevel(level)
    threadpool_limits(1, "blas")
    parent = multiprocessing.parent_process()
    assert parent is not None
    in_background(parent.join).add_done_callback(lambda _: os.kill(os.getpid(), signal.SIGTERM))  # leave no orphans
    try:
        editions = Editions(path, folder, private_only=private_only)
    except (InputError, OSError) as error:
        _notes.error("%s", error)
        sys.exit(STARTUP_FAILURE)
    return Service(editions, Metrics(editions, folder), token)
