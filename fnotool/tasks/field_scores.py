"""Scoring a surrogate's predictions against the truth."""

import math
import time
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

import torch
from torch import Tensor

from fnotool.devices import device_of
from fnotool.fields import Samples
from fnotool.models.surrogate import Surrogate

_POINTS_PER_BATCH = {"cpu": 2**15}  # Small enough for a layer's activations to stay in the cache.


def batch_size(model: Surrogate, grid: tuple[int, ...]) -> int:
    """How many samples to run at once outside training."""
    return max(
        1, int(_POINTS_PER_BATCH.get(device_of(model).type, 2**21) / math.prod(grid) / model.network.memory**0.5)
    )


class Errors:
    """Relative L2 errors, gathered frame by frame."""

    def __init__(self, samples: int, steps: int, background: float | None = None) -> None:
        self._background = background
        self._error = torch.zeros(samples, steps, dtype=torch.float64)
        self._truth, self._departure = torch.zeros_like(self._error), torch.zeros_like(self._error)

    def add(self, rows: slice, step: int, prediction: Tensor, truth: Tensor) -> None:
        """Both are (B, C, *grid)."""
        truth = truth.double()
        self._error[rows, step] = (prediction.double() - truth).flatten(1).square().sum(1)
        self._truth[rows, step] = truth.flatten(1).square().sum(1)
        if self._background is not None:
            self._departure[rows, step] = (truth - self._background).flatten(1).square().sum(1)

    def summary(self, steady: bool) -> dict[str, Any]:
        """Means over the samples. One whose truth is zero has no relative error, and is left out."""
        whole = {"rel_l2": _mean_ratio(self._error.sum(1), self._truth.sum(1))}
        if self._background is not None:
            whole["rel_l2_less_background"] = _mean_ratio(self._error.sum(1), self._departure.sum(1))
        if steady:
            return whole
        by_step = [_mean_ratio(error, truth) for error, truth in zip(self._error.T, self._truth.T)]
        mean = _mean_ratio(self._error.flatten(), self._truth.flatten())
        return {**whole, "rel_l2_step_mean": mean, "rel_l2_per_step": by_step}


def _mean_ratio(error: Tensor, truth: Tensor) -> float | None:
    return float((error / truth)[truth > 0].sqrt().mean()) if truth.any() else None


@torch.no_grad()
def predictions(model: Surrogate, batch: Samples, start: int) -> Iterator[Tensor]:
    """Frames (B, C, *grid) on the CPU, from the one with index `start` onwards."""
    device = device_of(model)
    for frame in model.march(batch.frames[:, :start].to(device), batch.inputs.to(device)):
        yield frame.cpu()


def seconds_per_step(model: Surrogate, samples: Samples) -> float:
    """The time to predict one frame of one sample, in a batch of the usual size: the least of a few steps."""
    batch = samples[: batch_size(model, tuple(samples.inputs.shape[2:]))]
    moments = [time.perf_counter() for _ in islice(predictions(model, batch, model.problem.start), 6)]
    return min(later - earlier for earlier, later in pairwise(moments)) / len(batch)


def describe_protocol(model: Surrogate, start: int, steps: int) -> str:
    if model.problem.steady:
        return "relative L2 of the whole field, mean over samples"
    stride = model.problem.frame_stride
    if stride > 1:
        leaps = f"{steps} leap{'s' * (steps > 1)}"
        return f"relative L2 after {leaps} of {stride} frames from frame {(start - 1) * stride}, mean over samples"
    return f"relative L2 of the whole trajectory, {steps} steps from frame {start}, mean over samples"


def score_fields(model: Surrogate, samples: Samples) -> dict[str, Any]:
    """The model's errors over its usual horizon, beside those of persistence or of the mean field."""
    problem = model.problem
    start, steps = problem.start, min(problem.horizon, samples.frames.shape[1] - problem.start)
    errors, baseline_errors = (Errors(len(samples), steps, problem.background) for _ in range(2))
    mean_field = samples.frames[:, 0].mean(0) if problem.steady else None
    size = batch_size(model, tuple(samples.inputs.shape[2:]))
    for first in range(0, len(samples), size):
        rows = slice(first, first + size)
        batch = samples[rows]
        baseline = batch.frames[:, start - 1] if mean_field is None else mean_field
        for step, frame in zip(range(steps), predictions(model, batch, start)):
            errors.add(rows, step, frame, batch.frames[:, start + step])
            baseline_errors.add(rows, step, baseline, batch.frames[:, start + step])
    common = {"protocol": describe_protocol(model, start, steps), "samples": len(samples)}
    name = "mean field" if problem.steady else "persistence"
    baseline_row = {"model": name, **common, **baseline_errors.summary(problem.steady)}
    return {**common, **errors.summary(problem.steady), "baseline": baseline_row}
