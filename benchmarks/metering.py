"""Run a command as a user would, and measure it."""

import math
import resource
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

HUSHREC = (sys.executable, "-m", "hushrec")


class Metered(NamedTuple):
    """`peak` is that of the sum of its processes' memory, in bytes. `network_bytes` are the whole machine's."""

    out: str
    seconds: float
    peak: int
    cpu_seconds: float
    network_bytes: int


def metered(command, folder, program=HUSHREC, environment=None, patience=math.inf):
    """One that outlasts `patience` is killed, and is given that many seconds."""
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        started, cpu_before, peak, family, looks = time.perf_counter(), _cpu_seconds(), 0, [], 0
        sent_before = psutil.net_io_counters().bytes_sent
        process = psutil.Popen([*program, *command.split()], cwd=folder, stdout=out, stderr=err, env=environment)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = family if looks % 50 else process.children(recursive=True)  # finding them is slow
                peak = max(peak, sum(each.memory_info().rss for each in [process, *family] if each.is_running()))
            if time.perf_counter() - started > patience:
                process.kill()
            looks += 1
            time.sleep(0.01)
        seconds = min(time.perf_counter() - started, patience)
    if process.returncode and seconds < patience:
        raise subprocess.SubprocessError(f"{command}: {(folder / 'err').read_text()[-2000:]}")
    sent = psutil.net_io_counters().bytes_sent - sent_before
    return Metered((folder / "out").read_text(), seconds, peak, _cpu_seconds() - cpu_before, sent)


def _cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
