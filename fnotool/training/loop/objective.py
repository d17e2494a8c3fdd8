"""The interface between a task and the optimisation loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class Step:
    """One update. Every random draw derives from these numbers, which is what makes resuming exact."""

    seed: int
    number: int
    progress: float  # The share of the schedule that has passed.
    batch_size: int
    processes: int = 1  # That share the batch.

    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, 0, self.number])

    def batch(self, samples: int) -> np.ndarray:
        """This update's part of a shuffle that is drawn anew each epoch."""
        epoch, position = divmod(self.number, -(-samples // self.batch_size))
        order = np.random.default_rng([self.seed, 1, epoch]).permutation(samples)
        return order[position * self.batch_size : (position + 1) * self.batch_size]


class Loss(NamedTuple):
    """A sum of `terms` errors. Gradients are those of the sum, as in the DSFNO paper; logs show the mean."""

    total: Tensor
    terms: int


Part = Callable[[], Loss]


class Batch(NamedTuple):
    """One update's loss in parts, so that the memory of only `at_once` of them is needed at a time."""

    parts: Sequence[Part]
    at_once: int = 1  # At most the number of CPU threads.


class Objective(Protocol):
    """A model with the data that it learns from."""

    @property
    def samples(self) -> int:
        """How many make an epoch."""

    def batch(self, step: Step) -> Batch:
        """What one update learns from. Every process of a job is given the same parts."""

    def validate(self) -> float | None:
        """An error on held-out data, where there is any. Lower is better."""

    def baseline(self) -> tuple[str, float] | None:
        """The name of what needs no training, and its error as `validate` measures it."""

    def finish(self, updates: int, seed: int) -> float | None:
        """Any fitting that comes after the optimisation, on the weights that are kept. Gives the validation error
        if that has changed."""
