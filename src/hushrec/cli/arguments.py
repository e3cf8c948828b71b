"""The command line's grammar. Each option's destination is the keyword of the same name in Python."""

from argparse import SUPPRESS, ArgumentParser

from hushrec import __version__, defaults
from hushrec.cli.fed_arguments import add_federation
from hushrec.cli.options import (
    add_address,
    add_allow_seen,
    add_command,
    add_history,
    add_json,
    add_ledger,
    add_length,
    add_output,
    add_reading,
    add_scale,
    add_scoring,
    add_training,
)
from hushrec.cli.peer_arguments import add_peers
from hushrec.cli.study_arguments import add_audit, add_compare, add_risk, add_synth


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="hushrec",
        description="Recommenders that keep people's histories private. Start with `hushrec demo`.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"hushrec {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *, takes_model: bool = False) -> ArgumentParser:
        sub = add_command(commands, name, summary)
        if takes_model:
            sub.add_argument("model", metavar="MODEL", help="a file from `hushrec train`")
        return sub

    command("demo", "run the whole job on generated data")

    train = command("train", "train a model that is safe to publish, and charge the ledger")
    train.add_argument("-o", "--output", required=True, metavar="MODEL", help="the safetensors file to write")
    add_training(train)
    train.add_argument(
        "--from", dest="from_", metavar="MODEL", help="carry on from this model, whose options are then the defaults"
    )
    train.set_defaults(model=None, trust=None, delta=None)
    add_allow_seen(train, "no; the model keeps this")
    add_scale(train)
    add_ledger(train)
    add_json(train)

    recommend = command("recommend", "list the best unseen items for each person", takes_model=True)
    add_history(recommend)
    add_length(recommend, defaults.LIST_LENGTH)
    recommend.add_argument("--only", metavar="FILE", help="keep to the items in this list")
    recommend.add_argument("--exclude", metavar="FILE", help="leave out the items in this list")
    recommend.add_argument("--explain", action="store_true", help="add the person's own items that led to each result")
    add_allow_seen(recommend, "as in training")
    add_output(recommend)
    add_scale(recommend)

    predict = command("predict", "predict ratings for pairs of a person and an item", takes_model=True)
    add_history(predict)
    predict.add_argument("pairs", metavar="PAIRS", help="a file with user and item columns")
    add_output(predict)

    similar = command("similar", "list the items most like one item", takes_model=True)
    similar.add_argument("item", metavar="ITEM", help="an item's id")
    add_length(similar, defaults.LIST_LENGTH)
    add_output(similar)

    catalogue = command("catalogue", "add items to a model and retire others; spends no budget", takes_model=True)
    catalogue.add_argument("--items", required=True, metavar="FILE", help="the public list of all items now on offer")
    catalogue.add_argument("--item-features", metavar="FILE", help="public facts about them, to place the new ones")
    catalogue.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write; it may be MODEL")
    add_reading(catalogue, has_log=False)
    catalogue.add_argument("--decimal", metavar="MARK", help="a point or a comma, in the features' numbers")

    serve = command("serve", "answer apps over HTTP, with a page to try it; keeps no history", takes_model=True)
    add_address(serve, defaults.SERVICE_PORT)
    serve.add_argument("--workers", type=int, default=1, metavar="N", help="processes; each uses one core (default: 1)")
    serve.add_argument("--token-file", metavar="FILE", help="holds a bearer token that callers must send")
    serve.add_argument("--tls-cert", metavar="FILE", help="a certificate chain in PEM, for HTTPS")
    serve.add_argument("--tls-key", metavar="FILE", help="its key")

    add_json(command("inspect", "show a model's privacy statement", takes_model=True))

    budget = command("budget", "show, make or cap a ledger of what has been spent")
    add_ledger(budget)
    budget.add_argument("--new", action="store_true", help="make the ledger; an existing one is never replaced")
    budget.add_argument("--cap", type=float, metavar="E", help="refuse runs that would take the total past this")
    budget.add_argument("--delta", type=float, metavar="D", help="the cap's delta, or that at which to state totals")
    budget.add_argument(
        "--period",
        choices=(*defaults.PERIODS, "none"),
        help="with --cap: it holds anew for each such period's rows, which is weaker than for a whole person",
    )
    budget.add_argument(
        "--plan",
        metavar="SCHEDULE",
        help="divide the cap: over N runs, a year's weekly or monthly ones, or sizes as in 3,1,1",
    )
    budget.add_argument(
        "--export",
        nargs="?",
        const=True,
        default=False,
        metavar="FILE",
        help="list each run, its settings and its model's hash",
    )
    add_json(budget)

    evaluate = command("evaluate", "measure what privacy costs on your data; not private, and not charged")
    add_training(evaluate)
    add_scoring(evaluate)
    add_length(evaluate, defaults.EVALUATED_LENGTH)
    evaluate.add_argument("--export", metavar="FOLDER", help="write the split there, for another system to train on")
    evaluate.add_argument("--baseline", metavar="FILE", help="score that system's lists or predictions too")
    evaluate.add_argument("--ledger", help=SUPPRESS)  # so that a `train` command can be reused as it is
    add_json(evaluate)

    add_compare(
        command("compare", "report what privacy costs, by model, trust and budget; not private, and not charged")
    )
    add_risk(command("risk", "show how easily people in a log are singled out, and whether private training will work"))
    add_audit(command("audit", "check the guarantee by attacking a model's training; spends no budget"))
    add_synth(command("synth", "write a private log of people who do not exist, and charge the ledger once"))
    add_federation(command("fed", "train across real devices, which keep their histories"))
    add_peers(command("peer", "recommend with no server, from other people's obfuscated profiles"))
    return parser
