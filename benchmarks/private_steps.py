"""Private steps a second, beside each of Opacus's modes, on the same network and batch."""

import statistics
import timeit
import warnings
from contextlib import closing

import numpy as np
import torch
from opacus import PrivacyEngine
from opacus.layers import DPGRU, DPRNN
from torch import nn

from hushrec.data.histories import Histories
from hushrec.data.runs import Runs
from hushrec.models.deep import Schedule, as_network
from hushrec.models.deep.layers import normalised
from hushrec.models.sequential import Gru, Rnn, Transformer
from hushrec.models.sequential.networks import WINDOW
from hushrec.threads import thread_count
from hushrec.trust.descent import Descent

ITEMS, WIDTH, BATCH, STEPS = 3706, 64, 256, 7
RANDOM = np.random.default_rng(0)
EVENTS = np.array([RANDOM.permutation(ITEMS)[: WINDOW + 1] for _ in range(BATCH)])


class Modules(nn.Module):
    """The network from PyTorch's and Opacus's own modules. It has no bonuses for repeats, which spares it some work."""

    xp = torch

    def __init__(self, kind, *, tied):
        super().__init__()
        self.network, self.recurrent = kind.network, None
        start = kind.network.start(WIDTH, RANDOM)
        if kind is not Transformer:
            start, self.recurrent = {}, (DPGRU if kind is Gru else DPRNN)(WIDTH, WIDTH, batch_first=True)
        matrices = {name: array for name, array in start.items() if array.ndim == 2} | {"readout": np.eye(WIDTH)}
        self.layers = nn.ModuleDict(
            {name.replace(".", "_"): nn.Linear(*a.shape, bias=f"{name}.bias" in start) for name, a in matrices.items()}
        )
        self.items, self.scores = nn.Embedding(ITEMS, WIDTH), nn.Linear(WIDTH, ITEMS)
        nn.init.normal_(self.items.weight, std=WIDTH**-0.5)
        if tied:
            self.scores.weight = self.items.weight

    def linear(self, name, inputs):
        return self.layers[name.replace(".", "_")](inputs)

    def shift(self, name, inputs):
        return inputs  # the linear module has added it

    def forward(self, items):
        inputs = self.items(items) * WIDTH**0.5
        states = self.recurrent(inputs)[0] if self.recurrent else self.network.states(self, inputs, False)
        return self.scores(self.linear("readout", normalised(states)))


def opacus(kind, mode):
    """Its ghost clipping refuses tied tables, so there they are apart. Its noise is its faster, insecure one."""
    assert torch.get_num_threads() == thread_count()
    module, events = Modules(kind, tied=mode != "ghost"), torch.tensor(EVENTS)
    module, optimizer, *rest = PrivacyEngine().make_private(
        module=module,
        optimizer=torch.optim.Adam(module.parameters()),
        criterion=(criterion := nn.CrossEntropyLoss()),
        data_loader=torch.utils.data.DataLoader(events, BATCH),
        noise_multiplier=1.0,
        max_grad_norm=1.0,
        poisson_sampling=False,
        grad_sample_mode=mode,
    )

    def step():
        optimizer.zero_grad()
        scores = module(events[:, :-1].contiguous())
        pair = scores.flatten(0, 1), events[:, 1:].reshape(-1)
        (rest[0](*pair, shape=scores.shape) if mode == "ghost" else criterion(*pair)).backward()
        optimizer.step()

    return sequences_a_second(step)


def ours(kind):
    """Whole steps: sampling, cutting windows, clipping, secure noise and the update."""
    parameters = {"items": RANDOM.normal(0, WIDTH**-0.5, (ITEMS, WIDTH)), "base": np.zeros(ITEMS)}
    parameters |= kind.network.start(WIDTH, RANDOM) | {
        "readout": np.eye(WIDTH) / 8,
        "repeat_bonus": np.zeros(1),
        "stay_bonus": np.zeros(1),
    }
    arrays = {"head": np.arange(ITEMS), "base": np.zeros(ITEMS), "min_rating": np.ones(1), "crowd": np.ones(2)}
    student = kind.student(arrays | as_network(parameters))
    starts, order = (WINDOW + 1) * np.arange(BATCH + 1), EVENTS.argsort(axis=1)
    items, trail = (array.ravel().astype(np.int32) for array in (np.sort(EVENTS), order.argsort(axis=1)))
    people = Histories(starts, items, np.ones(len(items), np.float32), Runs(starts, trail))
    with closing(
        Descent(student, Schedule(STEPS + 1, 1.0, 1.0, 1e-3), 1.0, 0.0).run(people, 0)
    ) as steps:  # which gives PyTorch its threads back
        return sequences_a_second(steps.__next__)


def sequences_a_second(step):
    return BATCH / statistics.median(timeit.repeat(step, number=1, repeat=STEPS + 1)[1:])


def main():
    warnings.simplefilter("ignore")
    modes = ("hooks", "ghost", "functorch", "ew")
    print(f"| network | hushrec | {' | '.join(modes)} | ratio to the fastest |\n" + "|---" * (len(modes) + 3) + "|")
    for kind in (Transformer, Gru, Rnn):
        # Turn by turn, so that a slow spell of the machine falls on all alike.
        turns = [[ours(kind), *(opacus(kind, mode) for mode in modes)] for _ in range(3)]
        own, *theirs = figures = np.median(turns, axis=0)
        cells = " | ".join(f"{figure:,.0f}" for figure in figures)
        print(f"| `{kind.name}` | {cells} | {own / max(theirs):.2f}x |", flush=True)


if __name__ == "__main__":
    main()
