"""Run the service, in this process or in several."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from threadpoolctl import threadpool_limits

from hushrec import defaults
from hushrec.data.paths import Place
from hushrec.errors import InputError
from hushrec.models.model import Model
from hushrec.options import check_whole
from hushrec.privacy.statement import NOT_PRIVATE
from hushrec.serving.editions import Editions
from hushrec.serving.metrics import Metrics
from hushrec.serving.service import Service
from hushrec.serving.workers import supervise, worker
from hushrec.web.calling import checked_url
from hushrec.web.listening import Tls, address, open_port, settings
from hushrec.web.tokens import read_token

MOST_WORKERS = 64
MOST_CONNECTIONS = 2000  # of each worker
_MOST_FILES = 10_000
_GRACE_SECONDS = 10
_HUNG_SECONDS = 120  # a worker's first start may have to compile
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
        if host not in defaults.LOOPBACK and tls is None:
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
        _allow_connections()
        if workers == 1:
            with threadpool_limits(1, "blas"):
                uvicorn.Server(configured(Service(editions, Metrics(editions, None), token))).run([opened])
        else:
            application = partial(
                worker, path, folder, editions.current.model.privacy.private, token, _notes.getEffectiveLevel()
            )
            del editions
            supervise(configured(application, factory=True), opened, folder)


def _allow_connections() -> None:
    """A usual limit on open files, 1,024, would be met before the one on connections."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else min(_MOST_FILES, hard)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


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
    if sys.platform != "win32" and handlers.get(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) != handler:
                signal.signal(number, handler)
