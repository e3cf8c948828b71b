"""A curator trains a network by DP-SGD, with the person as the unit. All that it keeps comes from noisy sums."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from functools import partial

import numpy as np
import torch

from hushrec.data.histories import Histories
from hushrec.models.deep import Schedule, Student, as_network, parameters_of
from hushrec.models.scorer import Arrays
from hushrec.privacy.clipping import Tape
from hushrec.privacy.sampling import SampledSteps
from hushrec.shards.crowd import Crowd
from hushrec.threads import in_order_on, thread_count
from hushrec.trust.transcript import Transcript

_MOMENTS = ("exp_avg", "exp_avg_sq")  # as Adam names them
_WARM_UP = 0.05
_MOST_THREADS = 16  # each holds a batch, of some hundreds of megabytes


class Descent:
    """It starts from the student's arrays, which may be those of an earlier `state`."""

    def __init__(self, student: Student, schedule: Schedule, mu: float, slack: float) -> None:
        self.schedule, self._student = schedule, student
        self.steps = SampledSteps(self.schedule.steps, self.schedule.rate, mu, slack)
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        # In order of name, as a resumed run's are.
        self._parameters = {name: self._tensor(array) for name, array in sorted(parameters_of(student.arrays).items())}
        self._sizes = [parameter.numel() for parameter in self._parameters.values()]
        self._weights = {name: student.pace(name).weight / self.schedule.clip for name in self._parameters}
        self._adam = torch.optim.Adam([{"params": [p]} for p in self._parameters.values()], betas=(0.9, 0.99))
        for name, parameter in self._parameters.items():
            if "updates" in student.arrays:
                moments = {moment: self._tensor(student.arrays[f"{moment}.{name}"]) for moment in _MOMENTS}
                self._adam.state[parameter] = moments | {"step": torch.tensor(student.arrays["updates"].item())}

    def run(self, crowd: Crowd | Histories, first: int, transcript: Transcript | None = None) -> Iterator[int]:
        """Take the steps from `first` on, and after each give how many are done."""
        with self.workers() as pool:
            for step in range(first, self.schedule.steps):
                generator = self.steps.generator(step)
                sample = crowd.take(self.steps.sample(crowd.people, generator))
                gradient = self.steps.publish(self.add_up(sample, generator, pool))
                if transcript is not None:
                    transcript.steps.append((self._as_now() if self._student.has_adversary else self, gradient))
                of_fakes = partial(self.add_up, generator=np.random.default_rng(step), pool=pool)
                self._update(gradient - self._student.respond(of_fakes, self._parameters, step, self.schedule), step)
                yield step + 1

    def _as_now(self) -> Descent:
        """One whose student the adversary's later turns leave as it is."""
        now = copy(self)
        now._student = copy(self._student)
        return now

    def workers(self) -> AbstractContextManager[ThreadPoolExecutor]:
        return _workers(1 if self._device.type == "cuda" else min(thread_count(), _MOST_THREADS))

    def add_up(self, sample: Histories, generator: np.random.Generator, pool: ThreadPoolExecutor) -> np.ndarray:
        """The sum of the sample's clipped gradients, for all the parameters in a row."""
        total = torch.zeros(sum(self._sizes), dtype=torch.float64, device=self._device)
        for part in in_order_on(pool, self._clipped, self._student.batches(sample, generator)):
            total += part
        return total.numpy(force=True)

    def _clipped(self, batch: Arrays) -> torch.Tensor:
        tape = Tape(self._parameters, len(next(iter(batch.values()))))
        self._student.learn(tape, {name: torch.as_tensor(array, device=self._device) for name, array in batch.items()})
        totals = tape.clipped(self._weights)
        return torch.cat([totals[name].flatten() for name in self._parameters])

    def parameters(self) -> Arrays:
        return {name: parameter.numpy(force=True).copy() for name, parameter in self._parameters.items()}

    def state(self) -> Arrays:
        """After at least one step, the arrays from which to go on."""
        arrays = self._student.arrays | as_network(self.parameters())
        for name, parameter in self._parameters.items():
            own = self._adam.state[parameter]
            arrays |= {f"{moment}.{name}": own[moment].numpy(force=True) for moment in _MOMENTS}
            arrays["updates"] = own["step"].numpy(force=True).reshape(1)
        return arrays

    def _update(self, gradient: np.ndarray, step: int) -> None:
        done = (step + 0.5) / self.schedule.steps
        rate = self.schedule.learning_rate * min(done / _WARM_UP, 1 - done)
        parts = torch.split(self._tensor(gradient), self._sizes)
        for (name, parameter), part, group in zip(
            self._parameters.items(), parts, self._adam.param_groups, strict=True
        ):
            parameter.grad, group["lr"] = part.view_as(parameter), rate * self._student.pace(name).speed
        self._adam.step()

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self._device)


@contextmanager
def _workers(count: int) -> Iterator[ThreadPoolExecutor]:
    """Threads that each take a batch, which is faster than PyTorch's sharing out of small operations.

    Being new, they have none of the caller's modes, such as autocast. Lengths need float32 to be bounds.
    """
    backends = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]
    threads, precisions = torch.get_num_threads(), [backend.fp32_precision for backend in backends]
    try:
        torch.set_num_threads(1)
        for backend in backends:
            backend.fp32_precision = "ieee"
        with ThreadPoolExecutor(count) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)
        for backend, precision in zip(backends, precisions, strict=True):
            backend.fp32_precision = precision
