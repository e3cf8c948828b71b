"""Bearer tokens."""

import re
from pathlib import Path

from hushrec.data.paths import Place
from hushrec.errors import InputError


def read_token(path: Place | None) -> str | None:
    """From a file, since a command line is there for every user of the machine to read."""
    if path is None:
        return None
    try:
        token = Path(path).read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise InputError(f"Cannot read the token in {path}: {error.strerror}.") from error
    if not re.fullmatch(r"[!-~]{16,256}", token):
        raise InputError(f"{path} must hold the token: 16 to 256 ASCII characters, with no spaces.")
    return token
