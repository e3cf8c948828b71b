"""What each role of `hushrec fed` calls and prints."""

import sys
from collections.abc import Callable
from typing import Any

import hushrec
from hushrec.cli.printing import check_output, emit, print_table, print_text


def demo(**options: Any) -> None:
    result = hushrec.fed_demo(**options)
    print_text(f"{result.statement}\n\nOne device holds these ratings, which nobody else has seen:")
    print_table(result.history)
    print_text("\nand recommends:")
    print_table(result.recommendations.drop("user"))
    print_text(f"\n{_spending(result.spent)}")


def merger(**options: Any) -> None:
    hushrec.fed_merger(**options)


def tokens(**options: Any) -> None:
    sys.stdout.writelines(f"{token}\n" for token in hushrec.fed_tokens(**options))


def server(**options: Any) -> None:
    hushrec.fed_server(**options)


def client(
    *, history: str, wait: bool, n: int, output: str | None, columns: str | None, encoding: str, **options: Any
) -> None:
    from hushrec.models.model import check_length

    check_length(n)
    check_output(output, history, options["ca"])
    with hushrec.Client(**options) as device:
        try:
            model = device.train(history, wait=wait, columns=columns, encoding=encoding)
        finally:
            print_text(_spending(device.spent()), sys.stderr)
        if model is None:
            print("The run has not ended. Run this again for its next round.", file=sys.stderr)
        else:
            emit([device.recommend(history, n, columns=columns, encoding=encoding)], output)


def _spending(balance: Any) -> str:
    cap = "with no cap" if balance.cap is None else f"of its cap of {balance.cap:g}"
    rounds = f"{balance.runs} round{'' if balance.runs == 1 else 's'}"
    return f"In {rounds}, this device has spent epsilon {balance.epsilon_spent:.4g} {cap}, at delta {balance.delta:g}."


_ALL: list[Callable[..., None]] = [demo, merger, tokens, server, client]
ROLES = {role.__name__: role for role in _ALL}
