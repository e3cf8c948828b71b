"""Spend the budget once on a generator, and write a log from it."""

import logging
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from hushrec import defaults
from hushrec.data.exports import is_csv, refuse_formulas
from hushrec.data.output import check_writable, is_model
from hushrec.data.paths import Place, Source, is_path
from hushrec.data.reading import KEYWORDS, Reading
from hushrec.errors import InputError
from hushrec.holding import Holding
from hushrec.models.generators import MOST_PEOPLE
from hushrec.models.loading import load
from hushrec.models.model import Model
from hushrec.models.registry import METHODS
from hushrec.options import check_whole
from hushrec.privacy.ledger import Ledger
from hushrec.recipe import Recipe
from hushrec.scope import ScopeOptions
from hushrec.synthesis import drawing
from hushrec.training import charged_run, checkpoint_path

if TYPE_CHECKING:
    from hushrec.studies.fidelity import Fidelity

_TRAINING = {"trust", "delta", "items", "scale", "unrated", "min_rating", "mergers", "colluders", "dropout"}
_TRAINING |= ScopeOptions.__annotations__.keys()
_notes = logging.getLogger("hushrec")


@dataclass(frozen=True)
class Synthesis:
    """`generator` is None, and nothing was spent, where only a report was asked for."""

    generator: Model | None
    people: int | None = None
    rows: int | None = None
    fidelity: Fidelity | None = field(default=None, repr=False)

    def frame(self, size: int | None = None) -> pl.DataFrame:
        """Draw new people, in memory."""
        if self.generator is None:
            raise InputError("Only a report was made. Without `report`, or with `output`, there is a generator too.")
        return pl.concat(drawing.parts(self.generator, _checked_size(size) or self.people or 1))


def synth(
    data: Source,
    *,
    output: Place | None = None,
    size: int | None = None,
    save: Place | None = None,
    report: Place | None = None,
    epsilon: float | None = None,
    method: str | None = None,
    ledger: Place | None = None,
    **training: Any,
) -> Synthesis:
    """Write `size` made-up people to `output`. `training` takes `train`'s other keywords.

    `data` is a log, for which the ledger is charged as by `train`; or a generator, or the file to which one was saved,
    which costs nothing. A `report` on fidelity is not private. If it is all that is asked for, nothing is charged.
    """
    size, given = _checked_size(size), {name: value for name, value in training.items() if value is not None}
    reading, given = Reading.among(given), {name: value for name, value in given.items() if name not in KEYWORDS}
    if unknown := given.keys() - _TRAINING:
        raise TypeError(f"synth() got an unexpected keyword argument {min(unknown)!r}")
    inputs = [*filter(is_path, (data, given.get("items"), given.get("identities"))), Ledger(ledger).path]
    written = [] if output is None else [output, drawing.statement_path(output)]
    if isinstance(data, Model | Synthesis) or (is_path(data) and is_model(data)):
        _check_outputs(written, inputs)
        others = given | {"epsilon": epsilon, "method": method, "save": save, "report": report}
        others["columns"] = reading.columns
        return _drawn(_saved(data, [name for name, value in others.items() if value is not None]), size, output)

    kept = Path(f"{os.fspath(output)}.generator") if save is None and output is not None else save
    _check_outputs([*written, *(path for path in (kept, report) if path is not None)], inputs, kept)
    if kept is not None and save is None and os.path.exists(kept) and not checkpoint_path(kept).exists():
        raise InputError(f"{_how_to_draw(kept)} To pay for a new one, delete it.")
    recipe, trials = _recipe(data, epsilon, method, reading, given), []

    def read() -> Holding:
        log = recipe.read(data)
        if log.has_ratings and recipe.scale is None and recipe.min_rating is None:
            _notes.warning("Without --scale, only likes are learnt, and the synthetic log has no ratings.")
        if output is not None and is_csv(output):
            refuse_formulas((recipe.catalogue or log.items).ids)
            refuse_formulas(pl.Series(list(log.column_names.values())))
        if report is not None:
            from hushrec.studies.fidelity import Trial  # this loads the attacks

            trials.append(Trial(recipe, log, report))
        return Holding.of(log, recipe)

    if report is not None and kept is None:
        read()
        return Synthesis(None, fidelity=trials[0].report(None))
    with charged_run(recipe, read, given | {"data": data}, ledger, kept) as generator:
        try:
            made = _drawn(generator, size, output) if len(generator.catalogue) else None
            if made is not None and trials:
                made = replace(made, fidelity=trials[0].report(generator))
        except BaseException:
            if kept is not None:
                _notes.warning(_how_to_draw(kept))
            raise
    if kept is not None and save is None:
        os.remove(kept)
    if made is None:
        raise InputError(f"{drawing.NO_ITEMS} This run was charged; --report alone tries one for nothing.")
    return made


def _recipe(data: Source, epsilon: float | None, method: str | None, reading: Reading, given: dict[str, Any]) -> Recipe:
    if epsilon is None:
        if is_path(data) and re.fullmatch(r"[^*?[#]{2,}", os.fspath(data)) and not os.path.exists(data):
            raise InputError(f"There is no file at {data}.")
        raise InputError("Learning from a log needs --epsilon. Only a saved generator is sampled without one.")
    if (method := defaults.METHOD if method is None else method) not in METHODS:
        raise InputError(f"--method must be {' or '.join(METHODS)}, not {method!r}.")
    return Recipe.on_one_machine(epsilon=epsilon, model=method, reading=reading, **given)


def _check_outputs(outputs: list[Place], inputs: list[Any], kept: Place | None = None) -> None:
    for number, path in enumerate(outputs):
        check_writable(path, inputs, for_model=path is kept)
        if os.path.realpath(path) in map(os.path.realpath, outputs[:number]):
            raise InputError(f"Two of this run's files would be {path}. Give each a name of its own.")


def _how_to_draw(kept: Place) -> str:
    return f"{kept} is a generator that has been paid for. Give it to `hushrec synth` in place of the log, for nothing."


def _saved(data: Source, options: list[str]) -> Model:
    if options:
        named = ", ".join(f"--{name.replace('_', '-')}" for name in options)
        raise InputError(f"A saved generator is sampled as it is, for no budget. Leave out {named}.")
    if isinstance(data, Synthesis):
        raise InputError("To draw again from what `synth` returned, give its `generator`.")
    model = data if isinstance(data, Model) else load(data)
    if not model.scorer.generates:
        raise InputError(f"That model is {model.scorer.name}, not a generator. `hushrec synth --save` makes one.")
    return model


def _drawn(generator: Model, size: int | None, output: Place | None) -> Synthesis:
    size = size or drawing.usual_size(generator)
    return Synthesis(generator, size, None if output is None else drawing.write(generator, size, output))


def _checked_size(size: int | None) -> int | None:
    if size is None:
        return None
    check_whole("--size", size, MOST_PEOPLE)
    return int(size)
