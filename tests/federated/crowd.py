"""Many devices as threads of one process, which a test can kill. It takes a file of each one's options and history."""

import json
import sys
from pathlib import Path

import hushrec
from hushrec.threads import in_background


def take_part(options, history):
    with hushrec.Client(**options) as client:
        client.train(history)


if __name__ == "__main__":
    for work in [in_background(take_part, *device) for device in json.loads(Path(sys.argv[1]).read_text())]:
        work.result()
