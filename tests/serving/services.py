"""The service, within the test's process or as the real command."""

import asyncio
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
from processes import eventually

from hushrec.serving.editions import Editions
from hushrec.serving.metrics import Metrics
from hushrec.serving.service import Service

FORMATS = Path(__file__).parents[1] / "formats"
SAMPLES = sorted(path for path in FORMATS.glob("*.safetensors") if not path.name.startswith(("gan", "latent")))
TOPN, MF = FORMATS / "topn-2.safetensors", FORMATS / "mf-1.safetensors"
TOKEN = "a-token-of-some-length"


class Inside:
    def __init__(self, path, folder, token=None):
        self.editions = Editions(path, folder)
        self._app = Service(self.editions, Metrics(self.editions, None), token)

    def together(self, requests):
        """Each is a method, a path and httpx's options. They arrive in one turn of the event loop."""

        async def send():
            async with httpx.AsyncClient(transport=httpx.ASGITransport(self._app), base_url="http://test") as client:
                return await asyncio.gather(*(client.request(method, path, **more) for method, path, more in requests))

        return asyncio.run(send())

    def get(self, path, **options):
        return self.together([("GET", path, options)])[0]

    def post(self, path, body=None, **options):
        return self.together([("POST", path, {"json": body, **options})])[0]


class Running:
    def __init__(self, process, notes, temporary):
        self.process, self.said, self.temporary = process, notes.read_text, temporary
        eventually(lambda: " at http" in self.said() or process.poll() is not None)
        assert " at http" in self.said(), self.said()
        self.url = re.search(r" at (http\S+)", self.said())[1]
        self.client = httpx.Client(base_url=self.url, timeout=120, trust_env=False)


@contextmanager
def running(folder, *options, program=("-m", "hushrec", "serve", "--port", "0")):
    notes, temporary = folder / "said", folder / "temporary"
    temporary.mkdir()
    with notes.open("w") as file:
        arguments, settings = [sys.executable, *program, *map(str, options)], os.environ | {"TMPDIR": str(temporary)}
        process = subprocess.Popen(arguments, stdout=file, stderr=file, env=settings, cwd=folder)
    try:
        yield Running(process, notes, temporary)
    finally:
        process.terminate()
        process.wait(60)
