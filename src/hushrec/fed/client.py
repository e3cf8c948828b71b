"""One person's device, as a class that an app can embed."""

import hashlib
import logging
import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Any, Self, Unpack

import numpy as np
import polars as pl

from hushrec import defaults
from hushrec.data.log import Log, read_history
from hushrec.data.output import replacing
from hushrec.data.paths import Place, Source
from hushrec.data.reading import Reading, ReadingOptions
from hushrec.errors import InputError, ProtocolError
from hushrec.fed.consent import Consent
from hushrec.fed.merger import Merger
from hushrec.fed.outbox import Outbox, Report
from hushrec.fed.purse import Purse
from hushrec.fed.reporting import Answers, Reporter, on_scale, wait_until
from hushrec.fed.wire import Finished, News, Nothing, Run, poll_digest
from hushrec.models.loading import load
from hushrec.models.model import Model
from hushrec.options import check_seconds
from hushrec.privacy.balance import Balance
from hushrec.state import claim
from hushrec.trust.federated import device
from hushrec.trust.federated.messages import Call, Duty
from hushrec.trust.local import device as local
from hushrec.trust.local.questions import Poll
from hushrec.trust.messages import decode
from hushrec.web.calling import Caller, Refusal, trusting_file

_THINKING_PART = 0.75  # of the delay. The rest hides the time that masking and storing take
_PATIENCE_WITHOUT_WAITING = 10.0
_PAST_THE_CAP = (
    "A question of epsilon %g is refused: it is past this device's --epsilon, over all runs. It still gets the model"
    " when the run has ended."
)
_notes = logging.getLogger("hushrec")


class Client:
    """`epsilon` and `delta` cap all that this device ever spends. `merger` lists the keys that it pins.

    It may be stopped at any point, and carries on from what it has stored in `state`.
    """

    def __init__(
        self,
        *,
        state: Place,
        server: str,
        epsilon: float,
        delta: float | None = None,
        trust: str = "federated",
        token: str | None = None,
        merger: Sequence[str] = (),
        accept_elected: bool = False,
        colluders: int = defaults.COLLUDERS,
        ca: Place | None = None,
        delay: float = defaults.DELAY,
        patience: float = defaults.PATIENCE,
    ) -> None:
        check_seconds(delay=delay, patience=patience)
        self._consent, trusted = Consent.checked(trust, merger, accept_elected, colluders), trusting_file(ca)
        self._server, self._patience, self._delay = Caller(server, "", trusted, patience), patience, delay
        claim(state, "device")
        self._outbox, self._token = Outbox(state), token and token.strip()
        self._purse = Purse(self._outbox, epsilon, delta, trust)
        self._merger = Merger(state) if accept_elected else None
        self._model_path = self._outbox.path.with_name("model.safetensors")
        self._reporter: Reporter | None = None
        self._model: Model | None = None

    def train(self, history: Source, *, wait: bool = True, **reading: Unpack[ReadingOptions]) -> Model | None:
        """Take part in each round until the run ends, and fetch the model.

        Without `wait`, take part in the open round only, and return None if the run has not ended.
        """
        log = read_history(history, Reading(**reading))
        if len(log.users) > 1:
            raise InputError(f"{log.name} has {len(log.users):,} people. A device holds one person's history.")
        self._server.token = self._outbox.credential(self._server.host, self._token)
        self._server.patience = self._patience if wait else min(self._patience, _PATIENCE_WITHOUT_WAITING)
        try:
            if self._token is not None:
                self._server.send("PUT", "/enrolment", self._token.encode(errors="replace"))
                self._outbox.remember(self._server.host, self._server.token)
                self._token = None
            return self._take_part(log, wait)
        finally:
            # Left open, the connection would close when the app was done with its history, and tell how long that took.
            self._server.hang_up()

    @property
    def model(self) -> Model:
        """The last one that was fetched. It is an error if there is none."""
        if self._model is None:
            if not self._model_path.exists():
                raise InputError("This device has no model yet. `train` fetches it when the run has ended.")
            self._model = load(self._model_path)
        return self._model

    def recommend(
        self,
        history: Source,
        n: int = defaults.LIST_LENGTH,
        **options: Any,
    ) -> pl.DataFrame:
        """`Model.recommend`, on this device. Nothing is sent or spent. Ratings off the scale are left out."""
        log = read_history(history, Reading.among(options))
        log = on_scale(log, self.model.scale, self.model.unrated, _notes.warning)
        options.pop("columns", None)
        return self.model.recommend(log, n, **options)

    def spent(self) -> Balance:
        """This device's ledger, in which each round counts as a run."""
        return self._purse.balance()

    def close(self) -> None:
        for part in (self._outbox, self._merger):
            if part is not None:
                part.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _take_part(self, log: Log, wait: bool) -> Model | None:
        query: dict[str, str | int] = {"wait": int(wait), "volunteers": int(wait and self._merger is not None)}
        while True:
            message = self._server.send("GET", "/news", query=query)
            news: News = decode(message, News)
            if isinstance(news, Finished):
                return self._fetch()
            if isinstance(news, Call):
                self._report(news, log)
                query["seen"] = news.terms.digest.hex()
            elif isinstance(news, Poll):
                query["seen"] = self._answer(news, log).hex()
            elif not isinstance(news, Nothing):
                self._server.send("PUT", f"/duties/{hashlib.sha256(message).hexdigest()}", self._perform(news))
            elif not wait:
                return None

    def _report(self, call: Call, log: Log) -> None:
        """The message is stored, then charged, then sent. After a crash at any point, it is the one that is sent."""
        terms = call.terms
        self._consent.check(terms)
        reporter, due = self._reporter_for(terms.run), -math.inf
        if not self._outbox.has_answered(terms):
            current = device.question(call, len(reporter.catalogue))
            if not self._purse.affords(terms):
                _notes.warning("Round %d is refused: it is past this device's --epsilon, over all runs.", terms.number)
                return
            answers, work = partial(device.vectors, terms, current), terms.length * (len(terms.mergers) + 2)
            words, due = self._in_time(reporter, terms.query, answers, device.silence(terms), work, log)
            self._outbox.keep(terms, device.upload(terms, words))
        if (message := self._outbox.message(terms)) is None:
            _notes.warning("Round %d is refused: this device has answered a round of that number.", terms.number)
            return
        self._purse.pay(terms, reporter.run.model, hashlib.sha256(message).digest())
        self._send(f"Round {terms.number}", terms.digest, message, due)

    def _answer(self, poll: Poll, log: Log) -> bytes:
        """Likewise, and returns the poll's digest. A question that was answered in any run gets the same report."""
        self._consent.check_trust("local")
        reporter, question, due, report = self._reporter_for(poll.run), poll.question, -math.inf, None
        key = reporter.run.key_of(question)
        if self._outbox.question_of(poll.run) is None and self._outbox.report(key) is None:
            current = local.round_of(question, len(reporter.catalogue))
            if not self._purse.affords(question):
                _notes.warning(_PAST_THE_CAP, question.epsilon)
                return poll_digest(poll.run, key)
            answers, work = partial(local.reports, question, current), 4 * question.randomiser.length
            drawn, due = self._in_time(reporter, current.query, answers, local.blank_report(question), work, log)
            report = Report(question.epsilon, drawn.tobytes())
        self._outbox.keep_report(poll.run, key, report)
        # If that is another question, the server has moved on without this device's report, and gets it late.
        answered = self._outbox.question_of(poll.run) or key
        if (report := self._outbox.report(answered)) is not None:
            self._purse.pay(report, reporter.run.model, report.receipt)
            self._send("This run's one report", poll_digest(poll.run, answered), report.content, due)
        return poll_digest(poll.run, key)

    def _in_time(
        self, reporter: Reporter, query: str, answers: Answers, blank: np.ndarray, work: int, log: Log
    ) -> tuple[np.ndarray, float]:
        """The device's answer, and the moment at which to send it."""
        reporter.rehearse(answers)
        started, delay = time.monotonic(), self._delay * reporter.stretch(work)
        return reporter.answer_by(started + _THINKING_PART * delay, query, answers, blank, log), started + delay

    def _send(self, name: str, digest: bytes, message: bytes, due: float) -> None:
        wait_until(due)
        try:
            self._server.send("PUT", f"/uploads/{digest.hex()}", message)
            _notes.info("%s: sent %s bytes.", name, f"{len(message):,}")
        except Refusal as refusal:
            if refusal.status != 409:
                raise
            _notes.warning("%s stays charged, but may not count. %s", name, refusal)

    def _reporter_for(self, run: bytes) -> Reporter:
        if self._reporter is None or self._reporter.run.id != run:
            self._reporter = Reporter(decode(self._server.send("GET", "/run"), Run))
            if self._consent.trust == "federated":
                self._purse.compare(self._reporter.run)
        return self._reporter

    def _perform(self, duty: Duty) -> bytes:
        """An empty answer tells the server at once that this merger refuses."""
        try:
            return b"" if self._merger is None else self._merger.perform(duty)
        except ProtocolError as error:
            _notes.warning("As a merger, this device refuses. %s", error)
            return b""

    def _fetch(self) -> Model:
        with replacing(self._model_path) as file:
            file.write(self._server.send("GET", "/model"))
            file.flush()
            try:
                self._model = load(file.name)  # before it takes the place of one that works
            except InputError as error:
                raise ProtocolError(f"The model from {self._server.url} cannot be used: {error}") from error
        return self._model
