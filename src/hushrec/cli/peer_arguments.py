"""The grammar of `hushrec peer`."""

from argparse import ArgumentParser

from hushrec import defaults
from hushrec.cli import options


def add_peers(peer: ArgumentParser) -> None:
    roles = peer.add_subparsers(dest="role", required=True, metavar="ACTION")

    def action(name: str, summary: str) -> ArgumentParser:
        parser = options.add_command(roles, name, summary)
        parser.add_argument("history", metavar="HISTORY", help="your own items and ratings")
        parser.add_argument("--policy", metavar="FILE", help="what others may see, in TOML; it is required")
        parser.add_argument("--state", required=True, metavar="DIR", help="where your obfuscated profile is kept")
        options.add_reading(parser)
        return parser

    options.add_json(action("show", "show exactly what others can learn; it publishes nothing"))
    options.add_json(action("refresh", "publish a changed history or policy; randomised response is drawn again"))

    known = options.add_command(roles, "list", "list the peers that this one knows")
    known.add_argument("--state", required=True, metavar="DIR", help="this peer's folder")
    known.add_argument("--forget", action="append", default=[], metavar="URL", help="a peer to forget first")

    serve = action("serve", "answer other peers from your obfuscated profile")
    _add_community(serve)
    serve.add_argument(
        "--questions-a-minute",
        type=int,
        default=defaults.QUESTIONS_A_MINUTE,
        metavar="N",
        help="the most from one address (default: %(default)s)",
    )
    serve.add_argument("--tls", action="store_true", help="listen over TLS")
    serve.add_argument("--open", action="store_true", help="serve without the token or TLS that it had before")
    options.add_listening(serve, defaults.PEER_PORT)

    ask = action("ask", "ask peers for a list of items, or for predictions")
    add = ask.add_argument
    add("--about", metavar="FILE", help="predict the items in this list, which becomes public")
    options.add_length(ask, defaults.LIST_LENGTH)
    _add_neighbours(ask)
    _add_community(ask)
    options.add_seconds(ask, "--timeout", defaults.PEER_TIMEOUT, "how long to wait, for all peers together")
    add("--most-peers", type=int, default=defaults.PEERS_ASKED, metavar="N", help="to ask (default: %(default)s)")
    options.add_output(ask)

    experiment = options.add_command(roles, "experiment", "measure what each policy costs; not private")
    add = experiment.add_argument
    add("data", metavar="DATA", help="a log of ratings, each of whose people becomes a peer")
    add("--scale", type=float, nargs=2, required=True, metavar=("LOW", "HIGH"), help="the rating scale")
    add("--step", type=float, help="between the scale's ratings (default: as in the data)")
    add("--unrated", type=float, metavar="R", help="a rating that means that none was given")
    _add_neighbours(experiment)
    options.add_reading(experiment)
    add("-o", "--output", metavar="REPORT.html", help="write a page with charts")
    options.add_json(experiment)


def _add_community(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--peer", action="append", default=[], metavar="URL", help="another peer, which is remembered; give each")
    add("--token-file", metavar="FILE", help="holds the community's token, if it has one")
    add("--ca", metavar="FILE", help="the certificates to trust; only peers with TLS are then contacted")


def _add_neighbours(parser: ArgumentParser) -> None:
    help = "how many of the most similar answers to combine (default: %(default)s)"
    parser.add_argument("-k", type=int, default=defaults.NEIGHBOURS, help=help)
