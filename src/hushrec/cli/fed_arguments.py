"""The grammar of `hushrec fed`."""

import math
from argparse import ArgumentParser

from hushrec import defaults
from hushrec.cli import options


def add_federation(fed: ArgumentParser) -> None:
    roles = fed.add_subparsers(dest="role", required=True, metavar="ROLE")

    def role(name: str, summary: str, state: str) -> ArgumentParser:
        parser = options.add_command(roles, name, summary)
        parser.add_argument("--state", required=True, metavar="DIR", help=state)
        return parser

    demo = options.add_command(roles, "demo", "start a small deployment on this machine, with generated people")
    demo.add_argument("--devices", type=int, default=defaults.DEMO_DEVICES, metavar="N", help="default: %(default)s")
    demo.add_argument("--elect", action="store_true", help="elect devices as mergers, in place of two helpers")

    merger = role("merger", "run a pinned merger, best under another operator", "where it keeps its key and record")
    options.add_listening(merger, defaults.MERGER_PORT)

    tokens = role("tokens", "issue enrolment tokens, one to a line, or revoke one", "the server's folder")
    tokens.add_argument("-n", type=int, help="how many to issue; each enrols one device")
    tokens.add_argument("--revoke", metavar="TOKEN", help="shut out the device that this token enrols")

    _add_server(role("server", "begin or resume a run, and hand out its model", "where it keeps its runs and devices"))
    _add_client(role("client", "take part as one device, then recommend on it", "where it keeps its ledger and model"))


def _add_server(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="MODEL", help="the safetensors file to write")
    options.add_recipe(parser, "the public list of items, and titles; it is required")
    options.add_reading(parser, has_log=False)
    options.add_ledger(parser)
    add("--trust", default="federated", help="federated (the default), or local, which has no mergers")
    add("--merger", action="append", default=[], metavar="CARD", help="a pinned merger's card.json; give each")
    add("--elect", type=int, metavar="M", help="elect this many devices as each round's mergers, in place of --merger")
    add("--colluders", type=int, default=defaults.COLLUDERS, metavar="T", help=options.COLLUDERS_HELP)
    add("--run", default=defaults.RUN, metavar="NAME", help="a name that was used before resumes (default: first)")
    options.add_seconds(parser, "--deadline", defaults.DEADLINE, "how long a round waits for missing devices")
    add("--min-devices", type=int, metavar="N", help="no round closes with fewer (default: half of the tokens)")
    options.add_seconds(parser, "--patience", defaults.PATIENCE, "how long to wait for a merger that is down")
    options.add_seconds(parser, "--linger", math.inf, "how long to hand out the finished model")
    options.add_listening(parser, defaults.SERVER_PORT)


def _add_client(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("history", metavar="HISTORY", help="one person's items, and perhaps ratings; it never leaves this device")
    add("--server", required=True, metavar="URL", help=f"such as https://{defaults.HOST}:{defaults.SERVER_PORT}")
    add("--ca", metavar="FILE", help="the server's certificate.pem, unless the system trusts its certificate")
    add("--token", help="from the server's operator; needed only the first time")
    add("--epsilon", type=float, required=True, metavar="E", help="the most that this device spends, over all runs")
    add("--delta", type=float, metavar="D", help=f"the delta of that cap (default: {defaults.DELTA:g}, or 0 if local)")
    add("--trust", default="federated", help="federated (the default) or local, as the server has it")
    add("--merger", action="append", default=[], metavar="KEY", help="a merger's key, from its operator; give each")
    add("--accept-elected", action="store_true", help="trust the server to elect mergers, and stand for election")
    add("--colluders", type=int, default=defaults.COLLUDERS, metavar="T", help=options.COLLUDERS_HELP)
    add("--no-wait", dest="wait", action="store_false", help="answer the open round, if any, and exit")
    options.add_seconds(parser, "--delay", defaults.DELAY, "the fixed time from a round's start here to its upload")
    options.add_seconds(parser, "--patience", defaults.PATIENCE, "how long to wait for a server that is down")
    options.add_reading(parser)
    options.add_length(parser, defaults.LIST_LENGTH)
    options.add_output(parser)
