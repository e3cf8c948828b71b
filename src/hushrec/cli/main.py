"""Run one command, and turn the errors that users can cure into messages."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence

from hushrec.cli.arguments import build_parser
from hushrec.errors import HushrecError


def program() -> int:
    """`main`, for a process of its own. Imports make many objects and no garbage, and looking for it, then and
    at exit, took a quarter of a short run.
    """
    gc.set_threshold(500_000)
    if sys.argv[1:2] in (["train"], ["recommend"]):  # they have drafts and clusters to clear away
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    known, others = (parser := build_parser()).parse_known_args(arguments)
    if others:
        hint = ". For several parts, give their folder, or put their pattern in quotes" * all(
            map(os.path.isfile, others)
        )
        parser.error(f"unrecognized arguments: {' '.join(others)}{hint}")
    options = vars(known)
    from hushrec.cli.commands import COMMANDS
    from hushrec.cli.printing import printable

    notes, handler = logging.getLogger("hushrec"), logging.StreamHandler()
    handler.addFilter(lambda record: not hasattr(record, "in_statement"))
    notes.addHandler(handler)
    notes.setLevel(logging.INFO)
    try:
        COMMANDS[options.pop("command")](**options)
        sys.stdout.flush()
    except HushrecError as error:
        print(f"hushrec: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("hushrec: interrupted.", file=sys.stderr)
        return 130
    except OSError as error:
        # Python flushes standard output again at exit, which would fail in the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            print(f"hushrec: {error}", file=sys.stderr)
        return 1
    finally:
        notes.removeHandler(handler)
    return 0
