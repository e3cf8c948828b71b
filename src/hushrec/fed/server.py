"""The server of a federated run: it holds the item side of the model, and never a history."""

import asyncio
import hashlib
import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from hushrec import defaults
from hushrec.data.output import check_writable
from hushrec.data.paths import Place, Source, is_path
from hushrec.data.reading import Reading
from hushrec.errors import InputError
from hushrec.fed.board import Board
from hushrec.fed.conductor import Conductor
from hushrec.fed.journal import Journal
from hushrec.fed.pace import Pace
from hushrec.fed.panels import Elected, Panel, Pinned
from hushrec.fed.pollster import Pollster
from hushrec.fed.roster import Roster
from hushrec.fed.routes import Collector, routes
from hushrec.fed.tallies import Tallies
from hushrec.fed.wire import MOST_DEVICES, Run, read_card
from hushrec.models.census import planned_for
from hushrec.models.loading import load
from hushrec.models.model import Model
from hushrec.options import check_seconds, check_whole
from hushrec.privacy.budget import Budget
from hushrec.privacy.ledger import Ledger
from hushrec.publishing import published
from hushrec.recipe import Recipe
from hushrec.recording import details_of, name_model
from hushrec.state import claim
from hushrec.threads import workers
from hushrec.trust.federated.course import Course
from hushrec.trust.federated.federation import Federation
from hushrec.trust.local import course as local
from hushrec.trust.local.setting import Local
from hushrec.trust.messages import encode
from hushrec.web.listening import Listener

_PERSON = "the server's list of enrolled devices"
_notes = logging.getLogger("hushrec")


def fed_server(
    *,
    state: Place,
    output: Place,
    epsilon: float,
    items: Source,
    trust: str = "federated",
    merger: Sequence[Place] = (),
    elect: int | None = None,
    colluders: int = defaults.COLLUDERS,
    model: str = defaults.MODEL,
    delta: float = defaults.DELTA,
    scale: tuple[float, float] | None = None,
    unrated: float | None = None,
    min_rating: float | None = None,
    bits: int | None = None,
    encoding: str = defaults.ENCODING,
    skip_bad_rows: bool = False,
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

    `merger` lists the cards of pinned mergers. The ledger is charged once, before it keeps anything noisy.
    """
    card_paths = [merger] if isinstance(merger, str | Path) else list(merger)
    cards = [read_card(path) for path in card_paths]
    devices = _devices(trust, len(cards), elect, colluders, epsilon)
    recipe = Recipe.checked(
        epsilon=epsilon,
        model=model,
        devices=devices,
        delta=delta,
        items=items,
        scale=scale,
        unrated=unrated,
        min_rating=min_rating,
        bits=bits,
        reading=Reading(encoding=encoding, skip_bad_rows=skip_bad_rows),
    )
    pinned = Pinned(cards, patience) if cards else None
    check_seconds(deadline=deadline, patience=patience)
    check_whole("--min-devices", 1 if min_devices is None else min_devices, MOST_DEVICES)
    if not linger >= 0:
        raise InputError(f"--linger is a number of seconds from 0 up, not {linger!r}.")
    claim(state, "server", output)
    accounts, board = Ledger(ledger), Board()
    with ExitStack() as stack:
        journal, roster = stack.enter_context(closing(Journal(state))), stack.enter_context(closing(Roster(state)))
        tallies = stack.enter_context(closing(Tallies(state)))
        folder, pace = journal.path.parent, Pace(roster, deadline, min_devices)
        inputs: list[Source] = [accounts.path, items, tls_cert, tls_key, *card_paths]
        check_writable(output, filter(is_path, inputs), for_model=True)
        described = _described(recipe, journal, tallies, run)
        saved = folder / f"{described.id.hex()[:16]}.safetensors"
        accounts.check(recipe.cost, receipt=described.id)
        details = details_of(recipe, {"items": items, "output": output}, described.id)
        charge = partial(accounts.charge, recipe.cost, model, recipe.trust, details, receipt=described.id)
        collector: Collector
        train: Callable[[], Awaitable[Model]]
        if isinstance(devices, Local):
            if not tallies.answers(described.id) and roster.size() < (min_devices or 1):
                raise InputError(
                    "A local run divides the devices into groups when it begins, so their tokens come first. There"
                    f" are {roster.size():,}, and it needs {min_devices or 1:,}. `hushrec fed tokens` issues them."
                )
            collector = Pollster(described, tallies, board, pace, charge)
            train = partial(_poll, recipe, collector, tallies.people(described.id, planned_for(roster.size())))
        else:
            panel: Panel = pinned or Elected(board, devices.mergers, pace.quorum, deadline)
            collector = Conductor(described.id, journal, board, panel, pace, charge)
            train = partial(_federate, recipe, devices, collector, panel, pace)
        listener = stack.enter_context(closing(Listener(folder, host, port, url, tls_cert, tls_key)))

        async def work() -> Model:
            if saved.exists():
                _notes.info("The run %r had finished. Another name in --run begins a new one.", run)
            else:
                recipe.foretell(roster.size(), "the list of tokens")
                (await train()).save(saved)
            trained = replace(load(saved), balance=accounts.balance())
            trained.save(output)
            name_model(accounts, described.id, trained)
            board.finish()
            _notes.info("Wrote %s. Devices can now fetch it.\n\n%s", output, trained.privacy.text(trained.balance))
            await asyncio.sleep(linger)
            return trained

        return listener.serve(routes(described, roster, board, collector, saved), work)


def _devices(trust: str, cards: int, elect: int | None, colluders: int, epsilon: float) -> Federation | Local:
    if trust == "federated":
        if bool(cards) == (elect is not None):
            raise InputError(
                "Give either --merger with each pinned merger's card.json, or --elect with a number. --trust local"
                " needs neither."
            )
        return Federation("elected", elect, colluders) if elect else Federation("pinned", cards, colluders)
    if trust != "local":
        raise InputError(f"A server's --trust must be federated or local, not {trust!r}.")
    if (cards, elect, colluders) != (0, None, defaults.COLLUDERS):
        raise InputError("--trust local has no mergers. Leave out --merger, --elect and --colluders.")
    if epsilon == math.inf:
        raise InputError("With --trust local and --epsilon inf, devices would send their histories as they are.")
    return Local(simulated=False)


def _described(recipe: Recipe, journal: Journal, tallies: Tallies, name: str) -> Run:
    assert recipe.catalogue is not None
    ids, devices = recipe.catalogue.ids.to_list(), recipe.devices
    options: dict[str, object] = {
        "--model": recipe.kind.name,
        "--epsilon": recipe.cost.epsilon,
        "--delta": recipe.cost.delta,
        "--items": f"of the hash {hashlib.sha256(encode(ids)).hexdigest()}",
        "--scale": recipe.scale,
        "--unrated": recipe.unrated,
        "--min-rating": recipe.min_rating,
        "--bits": recipe.bits,
        "--trust": recipe.trust,
    }
    if isinstance(devices, Federation):
        options |= {"--colluders": devices.colluders, "mergers that were": f"{devices.mergers}, {devices.kind}"}
    run = journal.run_id(name, options, tallies.answers)
    return Run(run, recipe.kind.name, recipe.cost.mu_squared, ids, recipe.scale, recipe.unrated)


async def _federate(recipe: Recipe, federation: Federation, conductor: Conductor, panel: Panel, pace: Pace) -> Model:
    assert recipe.catalogue is not None
    if pace.roster.size() < (needed := max(pace.quorum(), federation.mergers * (federation.kind == "elected"))):
        _notes.warning("Too few tokens: a round needs %d. `hushrec fed tokens` issues more.", needed)
    if federation.kind == "pinned":
        await panel.convene()  # a wrong card must not cost a resumed run its open round
    plan, budget = recipe.plan(has_ratings=True), Budget(recipe.cost)  # only devices know, so a noisy sum has to say
    with workers(1):
        course = Course(recipe.kind.rounds(plan), budget, federation, conductor.run)
        arrays = await conductor.conduct(course)
    if course.lost:
        plan.warnings.append(f"Rounds lost, and asked again within the budget: {course.lost} of {course.calls}.")
    return published(recipe, arrays, recipe.catalogue, plan, budget.shares, _PERSON)


async def _poll(recipe: Recipe, pollster: Pollster, people: int) -> Model:
    assert recipe.catalogue is not None
    plan, course = recipe.plan_for_reports(True, recipe.cost.epsilon, people), local.Course(recipe.cost.epsilon, people)
    with workers(1):
        arrays = await pollster.conduct(course.steps(recipe.kind.rounds(plan)))
    recipe.note_turnout(plan, course.reports)
    return published(recipe, arrays, recipe.catalogue, plan, course.shares, _PERSON)
