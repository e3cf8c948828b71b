"""Real processes for tests to start and kill."""

import subprocess
import sys
import time
from pathlib import Path


def eventually(condition, seconds=90):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "it did not happen in time"
        time.sleep(0.03)
    return result


class Process:
    """A party that can be killed, and started again on the same port. What it says goes to a file."""

    def __init__(self, name, arguments, ready=None):
        self.state, self.notes, self.arguments, self._ready = Path(name), Path(f"{name}.log"), arguments, ready
        self.url, self.process = None, None

    def start(self, more=""):
        port = f"--port {self.url.rsplit(':', 1)[1] if self.url else 0}" if self._ready else ""
        with self.notes.open("a") as notes:
            self.process = subprocess.Popen([sys.executable, *f"{self.arguments} {port} {more}".split()], stderr=notes)
        return self

    def wait_until_ready(self):
        eventually(lambda: (self.state / self._ready).exists() or self.process.poll() is not None)
        assert (self.state / self._ready).exists(), self.said()
        self.url = (self.state / "url").read_text().strip()
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def said(self):
        return self.notes.read_text()

    def wait_for(self, text):
        eventually(lambda: text in self.said() or self.process.poll() is not None)
        assert text in self.said(), self.said()
