"""Options that several commands share."""

from argparse import ArgumentParser, BooleanOptionalAction, _SubParsersAction

from hushrec import defaults

_MODELS_HELP = (
    "topn (likes or clicks; the default), mf (ratings), popular or bloom; markov, rnn, gru or transformer (the next"
    " item); or als, knn, perturbed or hybrid, which learn ratings if given --scale; or latent or gan, which are"
    " generators for synth"
)
COLLUDERS_HELP = f"how many of the server and the mergers may collude (default: {defaults.COLLUDERS})"


def add_command(commands: _SubParsersAction[ArgumentParser], name: str, summary: str) -> ArgumentParser:
    description = f"{summary[0].upper()}{summary[1:]}."
    return commands.add_parser(name, help=summary, description=description, allow_abbrev=False)


def add_log(parser: ArgumentParser) -> None:
    parser.add_argument(
        "data",
        metavar="DATA",
        help="a log of user, item, and perhaps rating and timestamp: text, xlsx, JSON Lines, Parquet, a folder, or -",
    )


def add_training(parser: ArgumentParser) -> None:
    add_log(parser)
    add_recipe(parser, "the public list of items, and titles; without it only common items are named")
    add_item_features(parser)
    add_people(parser)
    add_trust(parser)
    add_dropout(parser)
    add_scope(parser, weights=True)
    add_reading(parser)


def add_scope(parser: ArgumentParser, *, weights: bool = False) -> None:
    add = parser.add_argument_group("which rows count, and for whom").add_argument
    add("--since", metavar="TIME", help="only rows from this time on, as in 2026-03-01")
    add("--until", metavar="TIME", help="only rows before this time")
    add("--identities", metavar="FILE", help="has the columns id,person, to join one person's cookies and accounts")
    if weights:
        add("--event-weights", metavar="LIST", help="public weights for the event column, as in purchase=5,view=1")
        add("--half-life", metavar="TIME", help="in which an event's weight halves: days, or as in 12h, 8w or 1y")


def add_item_features(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--item-features",
        metavar="FILE",
        help="public categories, numbers, text or embeddings, for rare items; without --items, the list too",
    )


def add_dropout(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--dropout", type=float, metavar="SHARE", help="federated: the share of devices missing from each round"
    )


def add_trust(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--trust", default=defaults.TRUST, help="central (the default); or federated or local, which are simulated")
    add_mergers(parser)


def add_mergers(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--mergers", type=int, metavar="M", help=f"federated: how many mergers (default: {defaults.MERGERS})")
    add("--colluders", type=int, metavar="T", help=f"federated: {COLLUDERS_HELP}")


def add_recipe(parser: ArgumentParser, items: str) -> None:
    add = parser.add_argument
    add("--epsilon", type=float, required=True, metavar="E", help="the budget: 1 is strict, 10 loose, inf not private")
    add("--model", default=defaults.MODEL, help=_MODELS_HELP)
    add_declarations(parser, items)
    add_bits(parser)


def add_bits(parser: ArgumentParser) -> None:
    parser.add_argument("--bits", type=int, metavar="B", help=f"bloom: the size of a filter (default: {defaults.BITS})")


def add_declarations(parser: ArgumentParser, items: str) -> None:
    add = parser.add_argument
    add(
        "--delta",
        type=float,
        default=defaults.DELTA,
        metavar="D",
        help=f"default: {defaults.DELTA:g}; local runs and perturbed use none",
    )
    add("--items", metavar="FILE", help=items)
    add("--scale", type=float, nargs=2, metavar=("LOW", "HIGH"), help="the rating scale, for learning ratings")
    add("--unrated", type=float, metavar="R", help="a rating that means that none was given")
    add("--min-rating", type=float, metavar="R", help="the least rating that is a like (default: the upper ratings)")


def add_history(parser: ArgumentParser) -> None:
    parser.add_argument("history", metavar="HISTORY", help="a log of the people to serve; they need not be known")
    add_people(parser)
    add_reading(parser)


def add_people(parser: ArgumentParser) -> None:
    parser.add_argument("--people", metavar="FILE", help="hybrid: people's attributes, as private as their histories")


def add_allow_seen(parser: ArgumentParser, default: str | None = None) -> None:
    """Where there is a `default` other than no, it can be turned off."""
    meaning = "let lists hold items that the person has had"
    if default is None:
        parser.add_argument("--allow-seen", action="store_true", help=meaning)
    else:
        parser.add_argument("--allow-seen", action=BooleanOptionalAction, help=f"{meaning} (default: {default})")


def add_scoring(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--split",
        choices=("person", "next", "time"),
        help="hide some items of a fifth of the people (the default), or their last one (the default for models of"
        " order), or the latest fifth of the rows",
    )
    add_allow_seen(parser)


def add_reading(parser: ArgumentParser, *, has_log: bool = True) -> None:
    add = parser.add_argument_group("reading files").add_argument
    if has_log:
        add(
            "--columns",
            metavar="LIST",
            help="the names, or positions from 1, of user,item,rating,timestamp,event; or the first four of those"
            " words in the file's order",
        )
        add(
            "--separator", metavar="S", help="tab, space, ::, |, ; or a comma, where a file with no header leaves doubt"
        )
        add("--decimal", metavar="MARK", help="a point or a comma, where a rating such as 1,234 leaves doubt")
        add(
            "--time-format",
            metavar="F",
            help="day-first or month-first; s, ms, us, ns or days; or one such as %%d/%%m/%%Y",
        )
    add("--encoding", default=defaults.ENCODING, help="of text with no byte-order mark (default: %(default)s)")
    add("--skip-bad-rows", action="store_true", help="leave out rows that cannot be read, and count them")


def add_length(parser: ArgumentParser, default: int) -> None:
    parser.add_argument("-n", type=int, default=default, help="items in a list (default: %(default)s)")


def add_output(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help="write CSV; or, with titles, .parquet or .xlsx")


def add_scale(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("logs too large for memory").add_argument
    add("--memory", metavar="SIZE", help="keep to about this much, as in 1.5GB, with private spill files in $TMPDIR")
    add("--scheduler", metavar="ADDRESS|local", help="work on this Dask cluster, which sees the log, or start one")


def add_ledger(parser: ArgumentParser) -> None:
    parser.add_argument("--ledger", metavar="FILE", help="default: $HUSHREC_LEDGER, else one in your data directory")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_address(parser: ArgumentParser, port: int) -> None:
    add = parser.add_argument
    add("--host", default=defaults.HOST, help="the address to listen on (default: %(default)s, this machine only)")
    add("--port", type=int, default=port, help="0 takes a free one (default: %(default)s)")


def add_listening(parser: ArgumentParser, port: int) -> None:
    add = parser.add_argument
    add_address(parser, port)
    add("--url", help="the address at which others reach it, if that is not HOST and PORT")
    add("--tls-cert", metavar="FILE", help="a certificate chain in PEM (default: a self-signed one, made in --state)")
    add("--tls-key", metavar="FILE", help="its key")


def add_seconds(parser: ArgumentParser, option: str, default: float, meaning: str) -> None:
    parser.add_argument(option, type=float, default=default, metavar="S", help=f"{meaning} (default: %(default)g s)")
