"""What each command calls and prints."""

import gc
import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import hushrec
from hushrec.cli.printing import check_output, emit, print_findings, print_json, print_table, print_text

_ASKED_FOR = ("plan", "records")
_FAILED_AUDIT = 3  # bad input is 1, and bad usage 2


def demo() -> None:
    print("Generating ratings and training on them. The first run after installing also compiles.", file=sys.stderr)
    result = hushrec.demo()
    print_text(f"{result.statement}\n\nA newcomer, of whom the model knows nothing, has rated:")
    print_table(result.history)
    print_text("\nand is recommended:")
    print_table(result.recommendations.drop("user"))
    print_text(f"\nWhat did privacy cost?\n{result.evaluation}")
    print_text("\nOn your own data: hushrec train ratings.csv -o model.safetensors --epsilon 5")


def train(*, json: bool, **options: Any) -> None:
    model = hushrec.train(**options)
    statement = model.privacy.text(model.balance)
    if json and model.balance:
        print_text(statement, sys.stderr)
        traffic = asdict(model.traffic) if model.traffic else {}
        print_json(traffic | model.inspect() | {"output": options["output"], "budget": asdict(model.balance)})
    else:
        made = f"{model.scorer.name}, {model.offered.sum():,} items"
        print_text(f"Wrote {options['output']}: {made}. {model.traffic or ''}".rstrip() + f"\n\n{statement}")


def recommend(*, model: str, output: str | None, **options: Any) -> None:
    check_output(output, model, options["history"], options["only"], options["exclude"], options["people"])
    emit(hushrec.load(model).recommend_in_parts(**options), output)


def predict(*, model: str, output: str | None, **options: Any) -> None:
    check_output(output, model, options["history"], options["pairs"], options["people"])
    emit([hushrec.load(model).predict(**options)], output)


def similar(*, model: str, output: str | None, item: str, n: int) -> None:
    check_output(output, model)
    emit([hushrec.load(model).similar(item, n)], output)


def catalogue(**options: Any) -> None:
    model = hushrec.catalogue(**options)
    print_text(f"Wrote {options['output']}: {model.scorer.name}, {model.offered.sum():,} items. No budget was spent.")


def serve(**options: Any) -> None:
    gc.set_threshold(10_000)  # the program's own is for short runs, and would let garbage pile up
    hushrec.serve(**options)


def inspect(*, model: str, json: bool) -> None:
    loaded = hushrec.load(model)
    facts = loaded.inspect()
    if json:
        print_json(facts)
    else:
        count = facts["neighbours_per_item"]
        each = f"{count} neighbours" if count else f"factors of rank {facts['rank']}"
        learnt = f", {facts['items_with_factors']:,} with {each}" if count or facts["rank"] else ""
        learnt += f" ({facts['items_placed']:,} placed by their features)" * bool(facts["items_placed"])
        learnt += f", and {len(facts['retired']):,} retired" * bool(facts["retired"])
        learnt = ", a generator for `hushrec synth`" if loaded.scorer.generates else learnt
        print_text(f"{model}: {facts['model']}, {len(facts['items']):,} items{learnt}.\n\n{loaded.privacy}")


def budget(*, json: bool, **options: Any) -> None:
    balance = hushrec.budget(**options)
    if json:
        print_json(
            {name: value for name, value in asdict(balance).items() if value is not None or name not in _ASKED_FOR}
        )
    elif options["export"] is True:
        print_text(f"{balance.ledger}: {balance}", sys.stderr)
        emit([balance.table()], None)
    else:
        print_text(f"{balance.ledger}: {balance}")


def evaluate(*, json: bool, ledger: str | None, **options: Any) -> None:
    if ledger is not None:
        print("evaluate releases no model, so the ledger is not charged.", file=sys.stderr)
    print_findings(hushrec.evaluate(**options), json=json)


def compare(*, json: bool, **options: Any) -> None:
    print_findings(hushrec.compare(**options), json=json, page=options["output"])


def risk(*, json: bool, **options: Any) -> None:
    print_findings(hushrec.risk(**options), json=json, page=options["output"])


def audit(*, json: bool, **options: Any) -> None:
    print_findings(result := hushrec.audit(**options), json=json)
    if not result.passed:
        print_text(f"hushrec: the audit failed: epsilon is at least {result.epsilon_lower_bound:.3g}.", sys.stderr)
        sys.exit(_FAILED_AUDIT)


def synth(*, json: bool, **options: Any) -> None:
    if options["output"] is None and (options["size"] is not None or options["save"] is options["report"] is None):
        raise hushrec.InputError("Name the file of made-up people with -o.")
    made = hushrec.synth(**options)
    model, facts = made.generator, {"output": options["output"], "people": made.people, "rows": made.rows}
    lines = [] if made.rows is None else [f"Wrote {facts['output']}: {made.people:,} people, {made.rows:,} rows."]
    lines += [f"Wrote {options[name]}." for name in ("save", "report") if options[name] is not None]
    lines += [] if model is None else ["", model.privacy.text(model.balance)]
    if not json:
        print_text("\n".join(lines if made.fidelity is None else [*lines, "", str(made.fidelity)]))
        return
    print_text("\n".join(lines), sys.stderr)
    more = {"budget": model and model.balance, "fidelity": made.fidelity}
    print_json(({} if model is None else model.inspect()) | facts | {k: v and asdict(v) for k, v in more.items()})


def fed(*, role: str, **options: Any) -> None:
    from hushrec.cli.fed_commands import ROLES

    ROLES[role](**options)


def peer(*, role: str, **options: Any) -> None:
    from hushrec.cli.peer_commands import ROLES

    ROLES[role](**options)


_ALL: list[Callable[..., None]] = [
    demo,
    train,
    recommend,
    predict,
    similar,
    catalogue,
    serve,
    inspect,
    budget,
    evaluate,
    compare,
    risk,
    audit,
    synth,
    fed,
    peer,
]
COMMANDS = {command.__name__: command for command in _ALL}
