"""Reach a Dask cluster, or start one on this machine."""

import atexit
import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
from distributed import Client, LocalCluster, Security
from distributed.comm import get_address_host

from hushrec import defaults
from hushrec.errors import InputError, NetworkError
from hushrec.shards.cluster import Cluster
from hushrec.threads import thread_count

_CONNECTING_SECONDS, _STARTING_SECONDS = 10, 60
# A round's arrays travel with its tasks, so that they outlive any worker.
_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1TB"}
_WORKERS_ENVIRONMENT = {
    "POLARS_MAX_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",  # those pages have no TLS
    "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False",  # with no nanny, nothing would end a pause
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
}
_notes = logging.getLogger("hushrec")


@contextmanager
def connected(scheduler: object) -> Iterator[Cluster]:
    with ExitStack() as stack:
        # A reader may abandon its results. Once Python has begun to shut down, Dask can no longer close.
        atexit.register(stack.close)
        stack.callback(atexit.unregister, stack.close)
        stack.enter_context(dask.config.set(_SETTINGS))
        if isinstance(scheduler, Client) and scheduler.status != "running":
            raise NetworkError(f"The Dask client is {scheduler.status}. Give one that is running.")
        elif isinstance(scheduler, Client):
            yield Cluster(_staffed(scheduler))
        elif not isinstance(scheduler, str) or not scheduler.strip():
            raise InputError(f"--scheduler takes `local` or an address such as tls://host:8786, not {scheduler!r}.")
        elif scheduler == "local":
            yield _started(stack)
        else:
            address = (client := _client(stack, scheduler)).scheduler.address
            if not address.startswith("tls:") and get_address_host(address) not in defaults.LOOPBACK:
                _notes.warning("The cluster has no TLS, so histories will cross the network in the clear.")
            yield Cluster(_staffed(client))


def _client(stack: ExitStack, address: str, security: Security | None = None) -> Client:
    """Entering a client would make it Dask's default, for the caller's own work too."""
    try:
        client = Client(address, timeout=_CONNECTING_SECONDS, security=security, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise NetworkError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check its address and, for TLS, Dask's settings."
            " Nothing was spent."
        ) from error
    stack.callback(client.close)
    return client


def _staffed(client: Client, workers: int = 1) -> Client:
    try:
        client.wait_for_workers(workers, _STARTING_SECONDS)
    except OSError as error:
        raise NetworkError(
            f"No workers came to {client.scheduler.address} in {_STARTING_SECONDS} s. Nothing was spent."
        ) from error
    return client


def _started(stack: ExitStack) -> Cluster:
    """Whoever can reach a cluster can run code on it, so even on loopback it takes a key that lasts for this run."""
    folder = Path(stack.enter_context(TemporaryDirectory(prefix="hushrec-", ignore_cleanup_errors=True)))
    stack.enter_context(dask.config.set({"distributed.scheduler.http.routes": [], "temporary-directory": folder}))
    security = Security.temporary()
    scheduler = LocalCluster(
        n_workers=0,
        processes=True,
        host=defaults.HOST,
        security=security,
        silence_logs=logging.CRITICAL,
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{defaults.HOST}:0"},
    )
    address = stack.enter_context(scheduler).scheduler_address
    stack.callback((crew := _Crew(address, security, folder)).stop)
    crew.fill()
    return Cluster(_staffed(_client(stack, address, security), thread_count()), crew.fill)


class _Crew:
    """A worker for each core. Dask would spawn them, which runs the caller's script again, and so might spend."""

    def __init__(self, address: str, security: Security, folder: Path) -> None:
        (key := folder / "key.pem").write_text(security.tls_worker_key)
        (certificate := folder / "certificate.pem").write_text(security.tls_worker_cert)
        self._command = [
            *(sys.executable, "-P", "-m", "distributed.cli.dask_worker", address, "--no-nanny", "--no-dashboard"),
            *("--nthreads=1", f"--host={defaults.HOST}", f"--dashboard-address={defaults.HOST}:0"),
            *(f"--tls-ca-file={certificate}", f"--tls-cert={certificate}", f"--tls-key={key}"),
            *(f"--local-directory={folder}", f"--death-timeout={_STARTING_SECONDS}"),
        ]
        self._workers: list[subprocess.Popen[bytes]] = []

    def fill(self) -> None:
        """They end by themselves if the scheduler, which is in this process, is gone."""
        self._workers = [worker for worker in self._workers if worker.poll() is None]
        environment = os.environ | _WORKERS_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)}
        silent = subprocess.DEVNULL
        while len(self._workers) < thread_count():
            self._workers.append(
                subprocess.Popen(
                    self._command, env=environment, stdin=silent, stdout=silent, stderr=silent, start_new_session=True
                )
            )

    def stop(self) -> None:
        for worker in self._workers:
            worker.kill()
            worker.wait()
