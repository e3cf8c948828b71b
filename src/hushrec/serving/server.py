"""Run the service, in this process or in several."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

import uvicorn
from starlette.applications import Starlette
from threadpoolctl import threadpool_limits
from uvicorn.supervisors import Multiprocess

from hushrec import defaults
from hushrec.data.output import Place
from hushrec.errors import InputError, NetworkError
from hushrec.models.model import Model
from hushrec.options import check_whole
from hushrec.privacy.statement import NOT_PRIVATE
from hushrec.serving.editions import Editions
from hushrec.serving.metrics import Metrics
from hushrec.serving.service import Service
from hushrec.threads import in_background
from hushrec.web.calling import LOOPBACK, checked_url
from hushrec.web.listening import Tls, address, open_port, settings
from hushrec.web.tokens import read_token

MOST_WORKERS = 64
MOST_CONNECTIONS = 2000  # of each worker
_GRACE_SECONDS = 10
_HUNG_SECONDS = 120  # a worker's first start may have to compile
_SHARED_COUNTS = "PROMETHEUS_MULTIPROC_DIR"
_notes = logging.getLogger("hushrec")


def serve(
    model: Model | Place,
    *,
    host: str = defaults.HOST,
    port: int = defaults.SERVICE_PORT,
    workers: int = 1,
    token_file: Place | None = None,
    tls_cert: Place | None = None,
    tls_key: Place | None = None,
) -> None:
    """Answer requests until a signal comes. Given a file, it takes up each new model that is written there."""
    check_whole("--workers", workers, MOST_WORKERS)
    if workers > 1 and threading.current_thread() is not threading.main_thread():
        raise InputError("Several workers can be started only from the main thread.")
    token, tls = read_token(token_file), Tls.given(tls_cert, tls_key)
    url = checked_url(address(host, tls=tls is not None), ("http", "https"))
    with ExitStack() as stack:
        stack.enter_context(_ending_on_signals())
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="hushrec-", ignore_cleanup_errors=True)))
        if isinstance(model, Model):
            model.save(folder / "given")
        path = folder / "given" if isinstance(model, Model) else Path(model).absolute()
        editions = Editions(path, folder)
        opened = stack.enter_context(closing(open_port(host, port)))
        if not editions.current.model.privacy.private:
            _notes.warning("%s Its answers can give away the people that it learnt from.", NOT_PRIVATE)
        if host not in LOOPBACK and tls is None:
            _notes.warning("Histories will cross the network in the clear, unless a proxy in front of this has TLS.")
        _notes.info("Serving %r at %s", editions.current.model, url.copy_with(port=opened.getsockname()[1]))
        configured = partial(
            settings,
            tls=tls,
            lifespan="on",
            proxy_headers=False,
            workers=workers,
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            timeout_worker_healthcheck=_HUNG_SECONDS,
        )
        if workers == 1:
            with threadpool_limits(1, "blas"):
                uvicorn.Server(configured(_application(editions, None, token))).run([opened])
        else:
            del editions
            _supervise(
                configured(partial(_worker, path, folder, token, _notes.getEffectiveLevel()), factory=True),
                opened,
                folder,
            )


def _application(editions: Editions, shared: Path | None, token: str | None) -> Starlette:
    application = Service(editions, Metrics(editions, shared), token).application()
    gc.collect()
    gc.freeze()  # a full collection would hold up requests for tens of milliseconds
    return application


def _supervise(config: uvicorn.Config, opened: socket.socket, folder: Path) -> None:
    """A spawned worker runs its parent's script again, which may train and so spend. Here it finds none."""
    script, outer = sys.modules["__main__"], dict(os.environ)
    sys.modules["__main__"], os.environ[_SHARED_COUNTS] = ModuleType("__main__"), str(folder)
    try:
        (supervisor := Multiprocess(config, [opened])).run()
    finally:
        sys.modules["__main__"] = script
        del os.environ[_SHARED_COUNTS]
        os.environ.update(outer)
    if any(worker.exitcode == uvicorn.config.STARTUP_FAILURE for worker in supervisor.processes):
        raise NetworkError("A worker could not start.")


def _worker(path: Path, folder: Path, token: str | None, level: int) -> Starlette:
    _notes.addHandler(logging.StreamHandler())
    _notes.setLevel(level)
    threadpool_limits(1, "blas")
    parent = multiprocessing.parent_process()
    assert parent is not None
    in_background(parent.join).add_done_callback(lambda _: os.kill(os.getpid(), signal.SIGTERM))  # leave no orphans
    try:
        return _application(Editions(path, folder), folder, token)
    except (InputError, OSError) as error:
        _notes.error("%s", error)
        sys.exit(uvicorn.config.STARTUP_FAILURE)


@contextmanager
def _ending_on_signals() -> Iterator[None]:
    """Uvicorn finishes its requests and raises SIGTERM again, which would otherwise skip all cleaning up."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handlers = {
        number: handler for number in signal.valid_signals() if (handler := signal.getsignal(number)) is not None
    }
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) != handler:
                signal.signal(number, handler)
