"""Recommenders that keep people's histories private."""

from importlib import import_module
from typing import TYPE_CHECKING

from hushrec.errors import BudgetError, HushrecError, InputError

if TYPE_CHECKING:
    from hushrec.budgeting import budget
    from hushrec.data.log import Log, read
    from hushrec.demonstration import demo
    from hushrec.evaluation.study import evaluate
    from hushrec.models.model import Model, load
    from hushrec.training import train

__version__ = "0.1.0"
__all__ = [
    "BudgetError",
    "HushrecError",
    "InputError",
    "Log",
    "Model",
    "budget",
    "demo",
    "evaluate",
    "load",
    "read",
    "train",
]

# Imported on first use, so that `hushrec --help` and `hushrec budget` do not wait for Numba and Polars.
_HOMES = {
    "budget": "budgeting",
    "Log": "data.log",
    "read": "data.log",
    "demo": "demonstration",
    "evaluate": "evaluation.study",
    "Model": "models.model",
    "load": "models.model",
    "train": "training",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'hushrec' has no attribute {name!r}")
    return getattr(import_module(f"hushrec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
