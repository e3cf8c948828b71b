"""The command line's grammar. Each option's destination is the keyword of the same name in Python."""

from argparse import SUPPRESS, ArgumentParser

from hushrec import __version__, defaults


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="hushrec",
        description="Recommenders that keep people's histories private. Start with `hushrec demo`.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"hushrec {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *, takes_model: bool = False) -> ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        sub.allow_abbrev = False
        if takes_model:
            sub.add_argument("model", metavar="MODEL", help="a file from `hushrec train`")
        return sub

    command("demo", "run the whole job on generated data")

    train = command("train", "train a model that is safe to publish, and charge the ledger")
    train.add_argument("-o", "--output", required=True, metavar="MODEL", help="the safetensors file to write")
    _add_training(train)
    _add_ledger(train)
    _add_json(train)

    recommend = command("recommend", "list the best unseen items for each person", takes_model=True)
    _add_history(recommend)
    _add_length(recommend, defaults.LIST_LENGTH)
    recommend.add_argument("--only", metavar="FILE", help="keep to the items in this list")
    recommend.add_argument("--exclude", metavar="FILE", help="leave out the items in this list")
    recommend.add_argument("--explain", action="store_true", help="add the person's own items that led to each result")
    _add_output(recommend)

    predict = command("predict", "predict ratings for pairs of a person and an item", takes_model=True)
    _add_history(predict)
    predict.add_argument("pairs", metavar="PAIRS", help="a file with user and item columns")
    _add_output(predict)

    similar = command("similar", "list the items most like one item", takes_model=True)
    similar.add_argument("item", metavar="ITEM", help="an item's id")
    _add_length(similar, defaults.LIST_LENGTH)
    _add_output(similar)

    _add_json(command("inspect", "show a model's privacy statement", takes_model=True))

    budget = command("budget", "show, make or cap a ledger of what has been spent")
    _add_ledger(budget)
    budget.add_argument("--new", action="store_true", help="make the ledger; an existing one is never replaced")
    budget.add_argument("--cap", type=float, metavar="E", help="refuse runs that would take the total past this")
    budget.add_argument("--delta", type=float, metavar="D", help="the cap's delta, or that at which to state totals")
    _add_json(budget)

    evaluate = command("evaluate", "measure what privacy costs on your data; not private, and not charged")
    _add_training(evaluate)
    evaluate.add_argument(
        "--split",
        choices=("person", "time"),
        default=defaults.SPLIT,
        help="hold out a fifth of the people, or the latest fifth of the rows (default: %(default)s)",
    )
    _add_length(evaluate, defaults.EVALUATED_LENGTH)
    evaluate.add_argument("--ledger", help=SUPPRESS)  # so that a `train` command can be reused as it is
    _add_json(evaluate)
    return parser


def _add_training(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="a CSV, TSV, :: or Parquet log: user, item, and perhaps rating and timestamp")
    add("--epsilon", type=float, required=True, metavar="E", help="the budget: 1 is strict, 10 loose, inf not private")
    add("--model", default=defaults.MODEL, help="topn (likes or clicks; the default), mf (ratings) or popular")
    add("--trust", default=defaults.TRUST, help="who holds the histories (default: %(default)s)")
    add("--delta", type=float, default=defaults.DELTA, metavar="D", help="the guarantee's delta (default: %(default)g)")
    add("--items", metavar="FILE", help="the public list of items, and titles; without it only common items are named")
    add("--scale", type=float, nargs=2, metavar=("LOW", "HIGH"), help="the rating scale, which mf needs")
    add("--unrated", type=float, metavar="R", help="a rating that means that none was given")
    add("--min-rating", type=float, metavar="R", help="the least rating that is a like (default: the upper ratings)")
    _add_reading(parser)


def _add_history(parser: ArgumentParser) -> None:
    parser.add_argument("history", metavar="HISTORY", help="a log of the people to serve; they need not be known")
    _add_reading(parser)


def _add_reading(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--columns",
        metavar="LIST",
        help="the header's names for user,item,rating,timestamp; or, with no header, those words in the file's order",
    )
    parser.add_argument("--encoding", default=defaults.ENCODING, help="of text files (default: %(default)s)")


def _add_length(parser: ArgumentParser, default: int) -> None:
    parser.add_argument("-n", type=int, default=default, help="items in a list (default: %(default)s)")


def _add_output(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help="write CSV, or Parquet with titles if named .parquet")


def _add_ledger(parser: ArgumentParser) -> None:
    parser.add_argument("--ledger", metavar="FILE", help="default: $HUSHREC_LEDGER, else one in your data directory")


def _add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
