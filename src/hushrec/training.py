"""Train a model that may be published, and keep the ledger that pays for it."""

import logging
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from hushrec import inheriting
from hushrec.checkpoint import Checkpoint
from hushrec.data.output import check_writable
from hushrec.data.paths import Place, Source, is_path
from hushrec.errors import InputError
from hushrec.fitting import fit
from hushrec.holding import Holding
from hushrec.models.deep import Deep
from hushrec.models.loading import model_of
from hushrec.models.model import Model
from hushrec.privacy.ledger import Ledger
from hushrec.privacy.statement import NOT_PRIVATE
from hushrec.recipe import Recipe, RecipeOptions, files_among
from hushrec.recording import details_of, mixed_people, name_model
from hushrec.shards.choosing import Memory, Scheduler, store_for

_notes = logging.getLogger("hushrec")
_IN_STATEMENT = {"in_statement": True}  # marks notes that the command line need not print twice


def train(
    data: Source,
    *,
    epsilon: float,
    model: str | None = None,
    trust: str | None = None,
    from_: Model | Place | None = None,
    allow_seen: bool | None = None,
    people: Source = None,
    scheduler: Scheduler = None,
    memory: Memory = None,
    ledger: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    **options: Unpack[RecipeOptions],
) -> Model:
    """Fit a model that is (epsilon, delta)-DP for each whole person, and charge the ledger for it.

    Nothing is charged unless the options, the data and `output`, where the model is saved if given, are valid.
    After the charge there is no refund. A deep model with an `output` keeps a checkpoint beside it, from which
    the same call resumes a killed run. With `from_` it carries on from that model, whose options are then the defaults.

    A log too large to hold is kept on the Dask cluster at `scheduler`; or on disk, given the `memory` to keep to.
    """
    own = {"epsilon": epsilon, "model": model, "trust": trust, "allow_seen": allow_seen}
    given: dict[str, Any] = {
        name: value for name, value in (own | options).items() if value is not None or name == "epsilon"
    }
    earlier = None if from_ is None else model_of(from_)
    recipe = Recipe.on_one_machine(
        earlier=earlier, **given if earlier is None else inheriting.inherited(earlier, given)
    )
    files = files_among(given, data=data, people=people)
    if output is not None:
        check_writable(output, [Ledger(ledger).path, *filter(is_path, files.values())], for_model=True)
    if recipe.devices is not None and (scheduler is not None or memory is not None):
        raise InputError(
            f"--scheduler and --memory go with --trust central. {recipe.trust.title()} runs are simulated in memory."
        )
    with ExitStack() as stack:

        def read() -> Holding:
            return Holding.read(data, people, recipe, stack.enter_context(store_for(scheduler, memory)))

        return stack.enter_context(charged_run(recipe, read, files, ledger, output))


def checkpoint_path(output: Place) -> Path:
    return Path(f"{os.fspath(output)}.checkpoint")


@contextmanager
def charged_run(
    recipe: Recipe,
    read: Callable[[], Holding],
    files: Mapping[str, Source],
    ledger: Place | None,
    output: Place | None,
) -> Iterator[Model]:
    """Read, charge, fit and save. `files` has the log as `data`, and the other inputs by their keywords.

    A deep run can be resumed until the caller's block has ended well.
    """
    accounts, checkpoint = Ledger(ledger), None
    kept_at = checkpoint_path(output) if output is not None and issubclass(recipe.kind, Deep) else None
    if kept_at is None or not kept_at.exists():
        accounts.check(recipe.cost, recipe.scope.window)
    if recipe.earlier is not None:
        inheriting.warn_if_unpaid(recipe.earlier, accounts)
    log = (held := read()).heading
    recipe.foretell(held.crowd.people, log.name)

    if kept_at is not None:
        # All that is public about the input. The statement names one column as the person, for the whole run.
        sources: list[Source] = [files["data"], files.get("people")]
        sources += [files["identities"]] if recipe.scope.identities else []
        names = [os.path.relpath(s, kept_at.parent) if is_path(s) else s is not None for s in sources]
        reading = recipe.reading
        layout = [str(reading.columns), reading.encoding, log.person_column, log.has_ratings, not log.has_times]
        layout += [
            f"{name}={value}" for name, value in reading.declared().items() if name not in ("columns", "encoding")
        ]
        checkpoint = Checkpoint(kept_at, [*recipe.identity(), *names, *layout], accounts)
        checkpoint.begin()
    receipt = None if checkpoint is None else checkpoint.receipt
    details = details_of(recipe, {**files, "output": output}, ticket := receipt or secrets.token_bytes())
    balance = accounts.charge(recipe.cost, recipe.kind.name, recipe.trust, details, receipt=receipt)
    if not accounts.named:
        _notes.warning("Charged to the default ledger, %s.", accounts.path, extra=_IN_STATEMENT)
    if recipe.is_randomised and balance.cap is not None and balance.delta:
        _notes.warning("Under a cap with a delta, this run is dear. One with `--delta 0` adds such runs' epsilons.")
    charged, warnings = accounts.runs() if balance.period else [], mixed_people(accounts)
    trained = fit(recipe, held, checkpoint=checkpoint)
    statement = trained.privacy.under(balance, charged)
    trained = replace(trained, privacy=replace(statement, warnings=statement.warnings + warnings), balance=balance)
    if output is not None:
        trained.save(output)
    name_model(accounts, ticket, trained)
    for warning in trained.privacy.warnings if trained.privacy.private else [NOT_PRIVATE]:
        _notes.warning(warning, extra=_IN_STATEMENT)
    yield trained
    if checkpoint is not None:
        checkpoint.remove()
