"""Recommenders that keep people's histories private."""

from importlib import import_module
from typing import TYPE_CHECKING

from hushrec.errors import BudgetError, HushrecError, InputError, NetworkError, ProtocolError

if TYPE_CHECKING:
    from hushrec.budgeting import budget
    from hushrec.cataloguing import catalogue
    from hushrec.data.log import Log, read
    from hushrec.demonstration import demo
    from hushrec.evaluation.study import evaluate
    from hushrec.fed.client import Client
    from hushrec.fed.demonstration import fed_demo
    from hushrec.fed.helper import fed_merger
    from hushrec.fed.roster import fed_tokens
    from hushrec.fed.server import fed_server
    from hushrec.models.loading import load
    from hushrec.models.model import Model
    from hushrec.peers.asking import peer_ask
    from hushrec.peers.book import peer_list
    from hushrec.peers.disclosure import peer_show
    from hushrec.peers.serving import peer_serve
    from hushrec.serving.server import serve
    from hushrec.studies.audit import audit
    from hushrec.studies.comparison.study import compare
    from hushrec.studies.peers import peer_experiment
    from hushrec.studies.risk import risk
    from hushrec.synthesis.making import synth
    from hushrec.training import train

__version__ = "0.8.0"
__all__ = [
    "BudgetError",
    "Client",
    "HushrecError",
    "InputError",
    "Log",
    "Model",
    "NetworkError",
    "ProtocolError",
    "audit",
    "budget",
    "catalogue",
    "compare",
    "demo",
    "evaluate",
    "fed_demo",
    "fed_merger",
    "fed_server",
    "fed_tokens",
    "load",
    "peer_ask",
    "peer_experiment",
    "peer_list",
    "peer_serve",
    "peer_show",
    "read",
    "risk",
    "serve",
    "synth",
    "train",
]

# Imported on first use, so that `hushrec --help` and `hushrec budget` do not wait for Numba and Polars.
_HOMES = {
    "budget": "budgeting",
    "catalogue": "cataloguing",
    "Log": "data.log",
    "read": "data.log",
    "demo": "demonstration",
    "evaluate": "evaluation.study",
    "Client": "fed.client",
    "fed_demo": "fed.demonstration",
    "fed_merger": "fed.helper",
    "fed_server": "fed.server",
    "fed_tokens": "fed.roster",
    "Model": "models.model",
    "load": "models.loading",
    "peer_ask": "peers.asking",
    "peer_list": "peers.book",
    "peer_show": "peers.disclosure",
    "peer_serve": "peers.serving",
    "peer_experiment": "studies.peers",
    "compare": "studies.comparison.study",
    "risk": "studies.risk",
    "audit": "studies.audit",
    "serve": "serving.server",
    "synth": "synthesis.making",
    "train": "training",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'hushrec' has no attribute {name!r}")
    return getattr(import_module(f"hushrec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
