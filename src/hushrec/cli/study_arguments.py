"""The grammar of `hushrec compare`, `risk`, `audit` and `synth`."""

from argparse import ArgumentParser

from hushrec import defaults
from hushrec.cli.options import (
    add_bits,
    add_declarations,
    add_dropout,
    add_item_features,
    add_json,
    add_ledger,
    add_log,
    add_mergers,
    add_reading,
    add_recipe,
    add_scope,
    add_scoring,
    add_trust,
)


def add_compare(parser: ArgumentParser) -> None:
    add, epsilons = parser.add_argument, ",".join(map(str, defaults.COMPARED_EPSILONS))
    add_log(parser)
    add("-o", "--output", metavar="REPORT.html", help="write a page with charts, which opens offline")
    add("--epsilons", "--epsilon", default=epsilons, metavar="LIST", help="the budgets to try (default: %(default)s)")
    add(
        "--model",
        "--models",
        metavar="LIST",
        help="these alone, such as topn,als (default: all that suit and are quick)",
    )
    add("--trust", metavar="LIST", help="the first is the one to recommend for (default: central,federated,local)")
    add("--slow", action="store_true", help="also the slow models, and every model under every trust")
    add(
        "--runs",
        type=int,
        metavar="N",
        help=f"of each, for error bars (default: {defaults.COMPARED_RUNS}, or 2 on a large log)",
    )
    add("--people", metavar="FILE", help="people's attributes, for the cost to each group, and for hybrid")
    add_declarations(parser, "the public list of items; without it the log's own stands in where one is needed")
    add_scoring(parser)
    add("-n", type=int, help=f"items in a list (default: {defaults.EVALUATED_LENGTH}, or a tenth of a small catalogue)")
    add_bits(parser)
    add_item_features(parser)
    add_mergers(parser)
    add_dropout(parser)
    add_scope(parser, weights=True)
    add_reading(parser)
    add("--ledger", metavar="FILE", help="only for the recommended command; nothing is charged")
    add_json(parser)


def add_risk(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_log(parser)
    add("--people", metavar="FILE", help="people's attributes, by which some may be unique")
    add("--against", metavar="FILE", help="look for the people in this file, which is meant for release")
    add("--epsilon", type=float, metavar="E", help="one more budget at which to show what noise would drown")
    add_declarations(parser, "the public list of items that training would be given")
    add("--no-verdict", dest="verdict", action="store_false", help="do not try training")
    add_scope(parser)
    add_reading(parser)
    add("-o", "--output", metavar="REPORT.html", help="also write a page with a chart")
    add_json(parser)


def add_audit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_recipe(parser, "the public list of items for --data")
    add_trust(parser)
    runs = f"{defaults.AUDIT_RUNS}, or {defaults.AUDIT_RUNS_OF_NETWORKS} for a network"
    add("--runs", type=int, metavar="N", help=f"more give a tighter bound (default: {runs})")
    add("--confidence", type=float, default=defaults.CONFIDENCE, metavar="C", help="default: %(default)g")
    add("--data", metavar="FILE", help="your log, for the membership attack (default: generated people)")
    add("--no-membership", dest="membership", action="store_false", help="leave out that attack")
    add_reading(parser)
    add_json(parser)


def add_synth(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="a log; or a generator from --save, which is sampled again for no budget")
    add("-o", "--output", metavar="FILE", help="write CSV, or Parquet if named .parquet, and FILE.privacy.txt")
    add("--epsilon", type=float, metavar="E", help="the budget, for a log: 1 is strict, 10 loose, inf not private")
    add("--method", help=f"latent or gan (default: {defaults.METHOD})")
    add("--size", type=int, metavar="N", help="how many people to write (default: a noisy count of the real ones)")
    add("--save", metavar="GENERATOR", help="keep the generator, which is as safe to publish as the file")
    add("--report", metavar="REPORT.html", help="measure fidelity; not private. By itself it spends nothing")
    add_declarations(parser, "the public list of items; without it only common items are written")
    add_trust(parser)
    add_dropout(parser)
    add_scope(parser)
    add_reading(parser)
    add_ledger(parser)
    add_json(parser)
    parser.set_defaults(delta=None, trust=None)  # so that a saved generator can refuse them
