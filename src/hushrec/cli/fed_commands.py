"""What each role of `hushrec fed` calls and prints."""

import signal
import sys
from collections.abc import Callable
from typing import Any

import hushrec
from hushrec.cli.printing import check_output, emit, print_table, print_text


def demo(**options: Any) -> None:
    from hushrec.fed.purse import spending

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its processes and folder go with it
    result = hushrec.fed_demo(**options)
    print_text(f"{result.statement}\n\nOne device holds these ratings, which nobody else has seen:")
    print_table(result.history)
    print_text("\nand recommends:")
    print_table(result.recommendations.drop("user"))
    print_text(f"\n{spending(result.spent)}")


def merger(**options: Any) -> None:
    hushrec.fed_merger(**options)


def tokens(**options: Any) -> None:
    sys.stdout.writelines(f"{token}\n" for token in hushrec.fed_tokens(**options))


def server(**options: Any) -> None:
    hushrec.fed_server(**options)


def client(*, history: str, wait: bool, n: int, output: str | None, **options: Any) -> None:
    from hushrec.data.log import read_history
    from hushrec.data.reading import KEYWORDS, Reading
    from hushrec.fed.purse import spending
    from hushrec.models.model import check_length
    from hushrec.state import claim

    check_length(n)
    claim(options["state"], "device", output)
    check_output(output, history, options["ca"])
    log = read_history(history, Reading(**{name: options.pop(name) for name in KEYWORDS}))  # a pipe is read once
    with hushrec.Client(**options) as device:
        try:
            model = device.train(log, wait=wait)
        finally:
            print_text(spending(device.spent()), sys.stderr)
        if model is None:
            print("The run has not ended. Run this again for its next round.", file=sys.stderr)
        elif model.scorer.generates:
            print("The run has ended. It made a generator of synthetic data, not recommendations.", file=sys.stderr)
        else:
            emit([device.recommend(log, n)], output)


_ALL: list[Callable[..., None]] = [demo, merger, tokens, server, client]
ROLES = {role.__name__: role for role in _ALL}
