"""Train a model that may be published, and keep the ledger that pays for it."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from hushrec import defaults
from hushrec.checkpoint import Checkpoint
from hushrec.data.output import check_writable
from hushrec.data.paths import Place, Source, is_path
from hushrec.data.reading import Reading, ReadingOptions
from hushrec.errors import InputError
from hushrec.fitting import fit
from hushrec.holding import Holding
from hushrec.models.deep import Deep
from hushrec.models.model import Model
from hushrec.privacy.ledger import Ledger
from hushrec.privacy.statement import NOT_PRIVATE
from hushrec.recipe import Recipe
from hushrec.shards.choosing import Memory, Scheduler, store_for

_notes = logging.getLogger("hushrec")
_IN_STATEMENT = {"in_statement": True}  # marks notes that the command line need not print twice


def train(
    data: Source,
    *,
    epsilon: float,
    model: str = defaults.MODEL,
    trust: str = defaults.TRUST,
    delta: float = defaults.DELTA,
    items: Source = None,
    scale: tuple[float, float] | None = None,
    unrated: float | None = None,
    min_rating: float | None = None,
    bits: int | None = None,
    item_features: Source = None,
    people: Source = None,
    mergers: int | None = None,
    colluders: int | None = None,
    dropout: float | None = None,
    scheduler: Scheduler = None,
    memory: Memory = None,
    ledger: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    **reading: Unpack[ReadingOptions],
) -> Model:
    """Fit a model that is (epsilon, delta)-DP for each whole person, and charge the ledger for it.

    Nothing is charged unless the options, the data and `output`, where the model is saved if given, are valid.
    After the charge there is no refund. A deep model with an `output` keeps a checkpoint beside it, from which
    the same call resumes a killed run.

    A log too large to hold is kept on the Dask cluster at `scheduler`; or on disk, given the `memory` to keep to.
    """
    recipe = Recipe.on_one_machine(
        epsilon=epsilon,
        model=model,
        trust=trust,
        mergers=mergers,
        colluders=colluders,
        dropout=dropout,
        delta=delta,
        items=items,
        scale=scale,
        unrated=unrated,
        min_rating=min_rating,
        bits=bits,
        reading=Reading(**reading),
        item_features=item_features,
    )
    if output is not None:
        check_writable(output, [Ledger(ledger).path, *filter(is_path, (data, items, item_features, people))])
    if recipe.devices is not None and (scheduler is not None or memory is not None):
        raise InputError(
            f"--scheduler and --memory go with --trust central. {trust.title()} runs are simulated in memory."
        )
    with ExitStack() as stack:

        def read() -> Holding:
            return Holding.read(data, people, recipe, stack.enter_context(store_for(scheduler, memory)))

        return stack.enter_context(charged_run(recipe, read, (data, people), ledger, output))


def checkpoint_path(output: Place) -> Path:
    return Path(f"{os.fspath(output)}.checkpoint")


@contextmanager
def charged_run(
    recipe: Recipe,
    read: Callable[[], Holding],
    sources: tuple[Source, Source],
    ledger: Place | None,
    output: Place | None,
) -> Iterator[Model]:
    """Read, charge, fit and save. The `sources` are those of the log and of people's attributes.

    A deep run can be resumed until the caller's block has ended well.
    """
    accounts, checkpoint = Ledger(ledger), None
    kept_at = checkpoint_path(output) if output is not None and issubclass(recipe.kind, Deep) else None
    if kept_at is None or not kept_at.exists():
        accounts.check(recipe.cost)
    log = (held := read()).heading
    recipe.foretell(held.crowd.people, log.name)

    if kept_at is not None:
        # All that is public about the input. The statement names one column as the person, for the whole run.
        names = [os.path.relpath(s, kept_at.parent) if is_path(s) else s is not None for s in sources]
        reading = recipe.reading
        layout = [str(reading.columns), reading.encoding, log.person_column, log.has_ratings, not log.has_times]
        layout += [
            f"{name}={value}" for name, value in reading.declared().items() if name not in ("columns", "encoding")
        ]
        checkpoint = Checkpoint(kept_at, [*recipe.identity(), *names, *layout], accounts)
        checkpoint.begin()
    receipt = None if checkpoint is None else checkpoint.receipt
    balance = accounts.charge(recipe.cost, recipe.kind.name, recipe.trust, receipt=receipt)
    if not accounts.named:
        _notes.warning("Charged to the default ledger, %s.", accounts.path, extra=_IN_STATEMENT)
    if recipe.is_randomised and balance.cap is not None and balance.delta:
        _notes.warning("Under a cap with a delta, this run is dear. One with `--delta 0` adds such runs' epsilons.")
    trained = replace(fit(recipe, held, checkpoint=checkpoint), balance=balance)
    if output is not None:
        trained.save(output)
    for warning in trained.privacy.warnings if trained.privacy.private else [NOT_PRIVATE]:
        _notes.warning(warning, extra=_IN_STATEMENT)
    yield trained
    if checkpoint is not None:
        checkpoint.remove()
