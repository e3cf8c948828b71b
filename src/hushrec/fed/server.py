"""The server of a federated run: it holds the item side of the model, and never a history."""

import asyncio
import hashlib
import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from hushrec import defaults
from hushrec.data.output import Place, check_writable
from hushrec.data.tables import Source, is_path
from hushrec.errors import InputError
from hushrec.fed.board import Board
from hushrec.fed.conductor import Conductor, Pace
from hushrec.fed.journal import Journal
from hushrec.fed.panels import Elected, Panel, Pinned
from hushrec.fed.roster import Roster
from hushrec.fed.routes import routes
from hushrec.fed.wire import MOST_DEVICES, Run, read_card
from hushrec.models.model import Model, load
from hushrec.options import check_seconds, check_whole
from hushrec.privacy.budget import Budget
from hushrec.privacy.ledger import Ledger
from hushrec.recipe import Recipe
from hushrec.state import claim
from hushrec.threads import workers
from hushrec.trust.federated.course import Course
from hushrec.trust.federated.federation import Federation
from hushrec.trust.federated.messages import encode
from hushrec.web.listening import Listener

_notes = logging.getLogger("hushrec")


def fed_server(
    *,
    state: Place,
    output: Place,
    epsilon: float,
    items: Source,
    merger: Sequence[Place] = (),
    elect: int | None = None,
    colluders: int = defaults.COLLUDERS,
    model: str = defaults.MODEL,
    delta: float = defaults.DELTA,
    scale: tuple[float, float] | None = None,
    unrated: float | None = None,
    min_rating: float | None = None,
    encoding: str = defaults.ENCODING,
    ledger: Place | None = None,
    run: str = defaults.RUN,
    deadline: float = defaults.DEADLINE,
    min_devices: int | None = None,
    patience: float = defaults.PATIENCE,
    linger: float = math.inf,
    host: str = defaults.HOST,
    port: int = defaults.SERVER_PORT,
    url: str | None = None,
    tls_cert: Place | None = None,
    tls_key: Place | None = None,
) -> Model:
    """Begin or resume the named run, save its model, and then hand that to devices for `linger` seconds.

    `merger` lists the cards of pinned mergers. The ledger is charged once, before the first noise is drawn.
    """
    card_paths = [merger] if isinstance(merger, str | Path) else list(merger)
    cards = [read_card(path) for path in card_paths]
    if bool(cards) == (elect is not None):
        raise InputError("Give either --merger with each pinned merger's card.json, or --elect with a number.")
    federation = Federation("elected", elect, colluders) if elect else Federation("pinned", len(cards), colluders)
    recipe = Recipe.checked(
        epsilon=epsilon,
        model=model,
        federation=federation,
        delta=delta,
        items=items,
        scale=scale,
        unrated=unrated,
        min_rating=min_rating,
        encoding=encoding,
    )
    check_seconds(deadline=deadline, patience=patience)
    check_whole("--min-devices", 1 if min_devices is None else min_devices, MOST_DEVICES)
    if not linger >= 0:
        raise InputError(f"--linger is a number of seconds from 0 up, not {linger!r}.")
    claim(state, "server", output)
    accounts, board = Ledger(ledger), Board()
    with ExitStack() as stack:
        journal, roster = stack.enter_context(closing(Journal(state))), stack.enter_context(closing(Roster(state)))
        folder, pace = journal.path.parent, Pace(roster, deadline, min_devices)
        check_writable(output, [accounts.path, *filter(is_path, (items, tls_cert, tls_key, *card_paths))])  # type: ignore[list-item]
        panel: Panel = Pinned(cards, patience) if cards else Elected(board, federation.mergers, pace.quorum, deadline)
        described = _described(recipe, journal, run)
        saved = folder / f"{described.id.hex()[:16]}.safetensors"
        accounts.check(recipe.cost, receipt=described.id)
        charge = partial(accounts.charge, recipe.cost, model, recipe.trust, receipt=described.id)
        conductor = Conductor(described.id, journal, board, panel, pace, charge)
        listener = stack.enter_context(closing(Listener(folder, host, port, url, tls_cert, tls_key)))

        async def work() -> Model:
            if saved.exists():
                _notes.info("The run %r had finished. Another name in --run begins a new one.", run)
            else:
                if roster.size() < (needed := max(pace.quorum(), elect or 1)):
                    _notes.warning("Too few tokens: a round needs %d. `hushrec fed tokens` issues more.", needed)
                if cards:
                    await panel.convene()  # a wrong card must not cost a resumed run its open round
                await _train(recipe, federation, conductor, saved)
            trained = replace(load(saved), balance=accounts.balance())
            trained.save(output)
            board.finish()
            _notes.info("Wrote %s. Devices can now fetch it.\n\n%s", output, trained.privacy.text(trained.balance))
            await asyncio.sleep(linger)
            return trained

        return listener.serve(routes(described, roster, board, conductor, saved), work)


def _described(recipe: Recipe, journal: Journal, name: str) -> Run:
    assert recipe.catalogue is not None
    assert recipe.federation is not None
    ids, federation = recipe.catalogue.ids.to_list(), recipe.federation
    options = {
        "--model": recipe.kind.name,
        "--epsilon": recipe.cost.epsilon,
        "--delta": recipe.cost.delta,
        "--items": f"of the hash {hashlib.sha256(encode(ids)).hexdigest()}",
        "--scale": recipe.scale,
        "--unrated": recipe.unrated,
        "--min-rating": recipe.min_rating,
        "--colluders": federation.colluders,
        "mergers that were": f"{federation.mergers}, {federation.kind}",
    }
    run = journal.run_id(name, options)
    return Run(run, recipe.kind.name, recipe.cost.mu_squared, ids, recipe.scale, recipe.unrated)


async def _train(recipe: Recipe, federation: Federation, conductor: Conductor, saved: Path) -> None:
    assert recipe.catalogue is not None
    budget = Budget(recipe.cost)
    plan = recipe.plan(budget, has_ratings=True)  # only devices know, so a noisy sum has to say
    with workers(1):
        course = Course(recipe.kind.rounds(plan), budget, federation, conductor.run)
        arrays = await conductor.conduct(course)
    if course.lost:
        plan.warnings.append(f"Rounds lost, and asked again within the budget: {course.lost} of {course.calls}.")
    recipe.model(arrays, recipe.catalogue, plan, budget, "the server's list of enrolled devices", None).save(saved)
