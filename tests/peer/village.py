"""Many serving peers as threads of one process, which a test can kill. It takes a file of each one's options."""

import json
import logging
import sys
from pathlib import Path

import hushrec
from hushrec.threads import in_background

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("hushrec").setLevel(logging.INFO)
    peers = json.loads(Path(sys.argv[1]).read_text())
    for work in [in_background(lambda options: hushrec.peer_serve(**options), options) for options in peers]:
        work.result()
