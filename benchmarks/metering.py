"""Run a hushrec command as a user would, and measure it."""

import subprocess
import sys
import time

import psutil


def metered(command, folder):
    """What it prints, its seconds, and the peak sum of its processes' memory."""
    with (folder / "out").open("w") as out:
        started, peak, arguments = time.perf_counter(), 0, [sys.executable, "-m", "hushrec", *command.split()]
        process = psutil.Popen(arguments, cwd=folder, stdout=out, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            try:
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.03)
    return (folder / "out").read_text(), time.perf_counter() - started, peak
