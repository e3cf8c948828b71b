"""How a network of order learns: each event of a person's windows predicts the next, by a softmax over the head."""

import threading
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from hushrec.data.histories import Histories
from hushrec.models.deep import Pace, Schedule, Student, as_network, groups
from hushrec.models.scorer import Arrays, slots_of
from hushrec.models.sequential.networks import WINDOW, Network
from hushrec.models.topn.query import likes_among
from hushrec.privacy.clipping import Tape
from hushrec.privacy.products import product

_PACES = {"items": Pace(2, 1.5), "base": Pace(speed=5), "repeat_bonus": Pace(speed=30), "stay_bonus": Pace(speed=30)}
_MOST_WINDOWS = 2  # of one person in one step
_PADDING = 10  # a lone window is padded to a multiple of this
_SCORES_AT_ONCE, _SCORES_IN_CACHE = 12 * 2**20, 2**19
_MOST_EVENTS_AT_ONCE = 2**13


class SequenceStudent(Student):
    def __init__(self, arrays: Arrays, network: Network) -> None:
        super().__init__(arrays)
        self._network, self._items = network, len(arrays["head"])
        self._slots = slots_of(arrays["head"], len(arrays["base"]))
        self._kept = threading.local()  # fresh memory for each batch's scores would take longer than filling it

    def schedule(self, mu: float) -> Schedule:
        return Schedule.suiting(self.people, self.events, mu, clip=1.0, stride=0.02)

    def pace(self, name: str) -> Pace:
        return _PACES.get(name, Pace())

    def batches(self, sample: Histories, generator: np.random.Generator) -> Iterator[Arrays]:
        """A random stretch of each person's events, cut into windows."""
        own = likes_among(sample, self.arrays["min_rating"].item(), self._slots)
        events = own.events()
        available = np.maximum(np.diff(events.starts) - 1, 0)
        counts = np.minimum(available, _MOST_WINDOWS * WINDOW)
        # Either end of a long history is as likely to be covered as its middle.
        firsts = events.starts[:-1] + np.clip(
            generator.integers(-counts // 2, available - counts // 2 + 1), 0, available - counts
        )
        # For each row, its first event.
        met = np.full(len(own.items), len(events.values))
        np.minimum.at(met, events.values, np.arange(len(events.values)))
        unit = np.where(counts > WINDOW, WINDOW, _PADDING)
        at_once = min(_SCORES_AT_ONCE // max(self._items, 1), _MOST_EVENTS_AT_ONCE)
        for size, people in groups(-(-counts // unit) * unit, at_once):
            shape, count, first = (len(people), -1, min(size, WINDOW)), counts[people, None], firsts[people, None]
            places = np.minimum(np.arange(size + 1), count)
            rows = events.values[first + places]
            theirs = own._replace(ratings=met, trail=None).take(people)
            when = np.full((len(people), self._items), size, np.int32)
            when[theirs.owners(), theirs.items] = theirs.ratings - first[theirs.owners(), 0]
            items, weights = own.items[rows].astype(np.int64), (np.arange(size) < count) / np.sqrt(count)
            yield {
                "items": items[:, :-1].reshape(shape),
                "next": items[:, 1:].reshape(shape),
                "weights": weights.astype(np.float32).reshape(shape),
                "is_new": (met[rows] - first == np.arange(size + 1))[:, :-1].reshape(shape),
                "met_before": when[:, None] < np.arange(0, size, WINDOW)[:, None],
            }

    def learn(self, tape: Tape, batch: dict[str, Tensor]) -> None:
        """Scores take most of the time and memory, so the softmax's gradient is worked out in place."""
        items, following, weights, is_new, met_before = (array.flatten(0, 1) for array in batch.values())
        table, (windows, length) = tape.parameters["items"], items.shape
        outputs = self._network.outputs(tape, items, table.shape[1])
        # An item that the person has had gets the bonus: in the whole window, or from its first event in it.
        bases = tape.shift("base", tape.scale("repeat_bonus", met_before[:, None].float()))
        bonuses = tape.scale("repeat_bonus", is_new[:, None].expand(-1, length, -1).float().tril())
        bonuses = bonuses + tape.scale("stay_bonus", torch.ones_like(weights).diag_embed())
        own = items[:, None].expand(-1, length, -1)

        if len(getattr(self._kept, "scores", ())) < windows * length:
            self._kept.scores = table.new_empty(windows * length, self._items)
        errors = self._kept.scores[: windows * length].view(windows, length, -1)
        to_outputs, to_bases, to_bonuses = map(torch.empty_like, (outputs, bases, bonuses))
        at_once = max(_SCORES_IN_CACHE // (length * self._items), 1) if table.is_cpu else windows
        with torch.no_grad():
            for first in range(0, windows, at_once):
                part = slice(first, first + at_once)
                scores, weight = product(outputs[part], table.T), weights[part, :, None]
                scores.add_(bases[part]).scatter_add_(2, own[part], bonuses[part])
                scores = torch.softmax(scores, 2, out=errors[part])
                scores.scatter_add_(2, following[part, :, None], -torch.ones_like(weight))
                to_outputs[part] = weight * product(scores, table)
                to_bases[part] = weight.mT @ scores
                to_bonuses[part] = weight * scores.gather(2, own[part])
        tape.note("items", errors, outputs * weights[..., None])
        tape.backward([outputs, bases, bonuses], [to_outputs, to_bases, to_bonuses])

    def published(self, parameters: Arrays) -> Arrays:
        rest, base = dict(parameters), self.arrays["base"].copy()
        base[self.arrays["head"]] = rest.pop("base")
        learnt = {
            "base": base,
            "factors": rest.pop("items"),
            **{name: rest.pop(name) for name in ("repeat_bonus", "stay_bonus")},
        }
        return {name: self.arrays[name] for name in ("popularity", "head", "min_rating")} | learnt | as_network(rest)
