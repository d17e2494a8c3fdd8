"""Training a surrogate, for steady and for time-dependent problems."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fnotool.base.allocation import count_parameters
from fnotool.base.devices import device_of, has_room, send
from fnotool.base.errors import UserError
from fnotool.base.threads import PARAMETERS_PER_POINT, parts_at_once
from fnotool.simulations.domain import Domain
from fnotool.simulations.meshes.mesh import VOLUME
from fnotool.simulations.reflections import random_reflections, reflectors
from fnotool.simulations.samples import Samples, Trajectories
from fnotool.surrogates.stepper import rollout
from fnotool.surrogates.surrogate import Surrogate
from fnotool.surrogates.training.config import FieldTaskConfig, Stage
from fnotool.surrogates.training.validation import Validation
from fnotool.surrogates.training.windows import Windows
from fnotool.training.loop.objective import Batch, Loss, Step

Symmetry = Callable[[Tensor, np.random.Generator], Tensor]
"""Maps the fields (..., *grid) of one solution to those of another, chosen at random."""

# Grid points times steps whose activations are held at once. A larger batch is split, or where that would
# change its gradient, recomputed step by step.
_POINT_STEPS = {"cpu": 2**20, "gpu": 2**23}
# A part on a CPU should fit the cache, but outweigh the assembling of the weights, which each one repeats.
_POINTS_PER_PART = 5 * 2**13
_REFLECTED_UNTIL = 0.8  # Of the budget. The rest is on the data as it is, in case a symmetry holds only nearly.


class FieldObjective:
    def __init__(
        self,
        model: Surrogate,
        config: FieldTaskConfig,
        train: Trajectories,
        validation: Validation | None = None,
        symmetry: Symmetry | None = None,
        fine: bool = False,
        by_window: bool = False,
        conclude: Callable[[int], float | None] = lambda updates: None,
    ) -> None:
        """With `fine`, `train` has a frame for each of the model's substeps. `by_window`, a few long runs make an
        epoch of all their frames. `conclude` is for after training, and gives the validation error if it changes."""
        self.model, self.config, problem = model, config, model.problem
        self._fine, self._calls = fine, 1 if fine else model.config.substeps  # Of the network, for a frame.
        if config.loss == "relative":
            train.require_nonzero(problem.history if config.stages else problem.start)
        self._least_points = max(_POINTS_PER_PART / 2, count_parameters(model) / PARAMETERS_PER_POINT)
        if isinstance(train, Samples) and has_room(device := device_of(model), train.nbytes):
            train = train.to(device)
        self._symmetry, self._conclude = symmetry, conclude
        self._validation = validation or Validation(model, train[:0], False, None)
        self._windows = Windows(train, problem, self._calls, by_window and bool(config.stages))
        self.samples = self._windows.samples
        self._reflectors = [reflectors(problem, axes)[0] for axes in config.moves]

    def _stage(self, step: Step) -> Stage | None:
        return next((stage for stage in reversed(self.config.stages) if stage.begin <= step.progress), None)

    def _draw(self, step: Step) -> tuple[Tensor, Tensor, Tensor]:
        """Windows (B, history + steps, C, *grid), their inputs, and what drives them in each frame."""
        problem, stage, rng = self.model.problem, self._stage(step), step.rng()
        samples, length = self._windows.draw(step, stage, rng)
        if problem.box:
            samples = _some_points(
                samples, length * len(problem.outputs) + problem.inputs.index(VOLUME), self.config.points, rng
            )
        if step.progress < _REFLECTED_UNTIL:
            samples = [random_reflections(sample, rng, self._reflectors) for sample in samples]
        batch = torch.stack([self._symmetry(sample, rng) for sample in samples] if self._symmetry else samples)
        if stage and stage.grid:
            strides = [
                coarsest_stride(n, stage.grid) if wraps else 1 for n, wraps in zip(batch.shape[2:], problem.periodic)
            ]
            batch = batch[:, :, *(slice(None, None, stride) for stride in strides)]
        count = length * len(problem.outputs)
        batch = send(batch, device_of(self.model))
        if stage and stage.noise:
            given = batch[:, : problem.history * len(problem.outputs)].unflatten(1, (problem.history, -1))
            # Most samples stay nearly clean and teach precision; the rest teach recovery.
            sizes = torch.from_numpy(stage.noise * rng.random((len(given), 1, 1, 1)) ** 4).float()
            noise = torch.from_numpy(rng.standard_normal(given.shape, np.float32)).flatten(3) * sizes
            given += (send(noise, given.device) * self.model.std[: given.shape[2], None]).view(given.shape)
        frames, inputs, driving = batch.split([count, len(problem.inputs), length * len(problem.driving)], dim=1)
        return frames.unflatten(1, (length, -1)), inputs, driving.unflatten(1, (length, len(problem.driving)))

    def _split(self, windows: Tensor, steps: int, processes: int) -> tuple[int, int, bool]:
        """Into how many parts, how many of them run at once, and whether to recompute their steps."""
        count, network = len(windows), self.model.network
        points = math.prod(windows.shape[3:]) * network.memory
        room = _POINT_STEPS["cpu"] / network.kept_on_cpu if windows.is_cpu else _POINT_STEPS["gpu"]
        fitting = room / (steps * self._calls * points)
        if network.batch_statistics:
            if processes > 1:
                raise UserError(
                    f"the model '{self.model.config.name}' uses its whole batch at once, so it needs one process"
                )
            return 1, 1, steps > 1 and count > 2 * fitting
        wanted = max(1, int(count * points / self._least_points)) if windows.is_cpu else 1
        at_once = 1 if processes > 1 else min(wanted, parts_at_once(windows.device, min(count, int(fitting)), points))
        cached = min(wanted, count * points / _POINTS_PER_PART)
        needed = math.ceil(count / max(1, int(fitting / at_once)))
        turns = max(1, round(cached / at_once / processes), math.ceil(needed / at_once / processes))
        return min(count, turns * at_once * processes), at_once, steps > 1 and 2 * fitting < 1

    def batch(self, step: Step) -> Batch:
        windows, inputs, driving = self._draw(step)
        model, history = self.model, self.model.problem.history
        steps, domain = windows.shape[1] - history, model.problem.domain.resized(windows.shape[3:])
        parts, at_once, recompute = self._split(windows, steps, step.processes)

        def loss(window: Tensor, constants: Tensor, given: Tensor) -> Loss:
            stepper = model.stepper(domain.shape, self.config.mixed_precision, recompute, self._fine)
            forcing = given[:, history - 1 :].unbind(1) if model.problem.driving else None
            prediction = rollout(stepper, window[:, :history], constants, steps, forcing)
            errors = self._errors(prediction, window[:, history:], domain)
            return Loss(errors.sum(), errors.numel())

        pieces = zip(windows.tensor_split(parts), inputs.tensor_split(parts), driving.tensor_split(parts))
        return Batch([partial(loss, *piece) for piece in pieces], at_once)

    def _errors(self, prediction: Tensor, truth: Tensor, domain: Domain) -> Tensor:
        """(B, T, C, *grid) -> (B, T). `standardized` measures each field in its own standard deviations."""
        share: Tensor | float = 1.0
        if self.model.problem.missing or self.model.problem.box:
            known = ~truth.isnan()
            prediction, truth = prediction.where(known, 0), truth.where(known, 0)
            share = known.flatten(2).float().mean(2)
        if self.config.loss == "relative":
            return domain.relative_error(prediction, truth)
        scaled = domain.weighted(prediction - truth) / self.model.std[: truth.shape[2], None]
        return scaled.flatten(2).norm(dim=2) / (share * scaled[0, 0].numel()) ** 0.5

    def validate(self) -> float | None:
        return self._validation.error()

    def baseline(self) -> tuple[str, float] | None:
        return self._validation.baseline

    def finish(self, updates: int, seed: int) -> float | None:
        error = self._conclude(updates)
        self._validation.review(() if self.model.problem.blend else self.config.moves)
        return error


def draw_points(count: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """The places of `most` of a mesh's `count` points. A smaller mesh gives all of them, and some of its padding."""
    return rng.choice(max(count, most), most, replace=False)


def _some_points(samples: list[Tensor], volume: int, most: int | None, rng: np.random.Generator) -> list[Tensor]:
    """Each is (C, points). Without the padding that all of them have, and with at `most` so many points of each."""
    counts = [int((~sample[volume].isnan()).sum()) for sample in samples]
    if not most or max(counts) <= most:
        return [sample[:, : max(counts)] for sample in samples]
    return [x[:, draw_points(count, most, rng)] for x, count in zip(samples, counts)]


def coarsest_stride(size: int, least: int) -> int:
    """The largest stride that divides `size` and leaves at least `least` points."""
    return max((stride for stride in range(1, size // least + 1) if size % stride == 0), default=1)
