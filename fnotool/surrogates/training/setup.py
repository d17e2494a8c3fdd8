"""One surrogate with all that its training needs, from a run's settings and data."""

import math
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from fnotool.base.progress import Note, Report
from fnotool.simulations.matching import in_order_of
from fnotool.simulations.meshes.mesh import VOLUME
from fnotool.simulations.problem import Problem
from fnotool.simulations.samples import Samples, Trajectories
from fnotool.surrogates.calibration import calibrate
from fnotool.surrogates.simple.pool import Pool, choose_parts, read_pool
from fnotool.surrogates.surrogate import Surrogate
from fnotool.surrogates.training import data as field_data
from fnotool.surrogates.training.config import FieldTaskConfig
from fnotool.surrogates.training.objective import FieldObjective, draw_points
from fnotool.surrogates.training.run_data import RunData
from fnotool.surrogates.training.selection import Selection
from fnotool.surrogates.training.validation import Validation
from fnotool.training.config import RunConfig
from fnotool.training.task import task_of

_VALUES_POOLED_A_MINUTE, _MOST_POOLED, _STEPS_POOLED = 2**23, 2**25, 10
_POINTS_VALIDATED = 2**14  # Of a mesh.
_MINUTES_OF_AN_EPOCH_BUDGET = 0.5  # What choosing may go by where the budget is in epochs.


def _pool(model: Surrogate, data: RunData, cut: int | None, minutes: float) -> Pool:
    problem, matched = model.problem, data.matched(model.problem)
    frames, grid = matched.fields.frames, matched.fields.grid
    values = min(_VALUES_POOLED_A_MINUTE * max(minutes, 0.5), _MOST_POOLED)
    channels = len(problem.outputs + problem.driving) + len(problem.inputs) / min(frames, _STEPS_POOLED)
    room = max(int(values / (channels * math.prod(grid))), 4)
    least = min(problem.history + min(problem.horizon, _STEPS_POOLED, max(room // 8, 1)), frames)
    parts, length = choose_parts((data.splits.train, data.splits.validation), frames, cut, least, room)
    inside = torch.ones(len(problem.outputs), *grid)
    for row, name in enumerate(problem.outputs):
        if model.mask and name in problem.missing:
            inside[row] = ~model.mask.outside[problem.missing.index(name)].view(grid).cpu()
    return read_pool(problem, matched, parts, length, cut, model.standardised, inside, (-model.mean / model.std).cpu())


def _thinned(samples: Trajectories, problem: Problem) -> Trajectories:
    """Large meshes at some of their points, since whole ones would take longer to score than to learn from."""
    if not (problem.box and len(samples)) or problem.box.numbering or samples.shape[3] <= _POINTS_VALIDATED:
        return samples
    rng, parts = np.random.default_rng(0), []
    for one in (samples[row : row + 1] for row in range(len(samples))):
        count = int((~one.inputs[0, problem.inputs.index(VOLUME)].isnan()).sum())
        kept = np.sort(draw_points(count, _POINTS_VALIDATED, rng))
        parts.append([x[..., kept] for x in (one.frames, one.inputs, one.forcing) if x is not None])
    frames, inputs, *forcing = map(torch.cat, zip(*parts))
    return Samples(frames, inputs, samples.source, samples.rows, *forcing)


class Setup:
    def __init__(self, config: RunConfig, data: RunData, device: torch.device, start: Surrogate | None = None) -> None:
        """`start` gives the first weights."""
        self.config, self.data, self._device = config, data, device
        self.task: FieldTaskConfig = config.task
        problem = data.pose(self.task)
        self.problem = in_order_of(start.problem, problem, data.fields.source) if start else problem
        ends = data.cut(self.task, self.problem)
        self.cut = ends[1] if ends else None
        self.frames = (ends[0] if ends else None) if self.task.stages else self.problem.start + self.problem.horizon
        self.train = data.matched(self.problem).open(data.splits.train, self.frames)
        model = task_of(self.task).new_model(config, self.problem)
        assert isinstance(model, Surrogate)
        self.model = model
        model.measure(self.train, data.density)
        if start:
            model.continue_from(start)
        model.to(device)
        trained_on = range(0, data.fields.frames, self.task.frame_stride)[: self.frames]
        self.seen = field_data.seen_in(self.train, data.digests, data.splits.train, trained_on)
        held = _thinned(data.validation(self.problem, self.cut), self.problem)
        self.validation = Validation(model, held, self.task.loss == "standardized", self.seen.mean_field)

    @cached_property
    def selection(self) -> Selection:
        minutes = self.config.train.minutes or _MINUTES_OF_AN_EPOCH_BUDGET
        read = partial(_pool, self.model, self.data, self.cut, minutes)
        return Selection(self.model, self.validation, read, minutes, self.config.train.now)

    @property
    def has_simple_models(self) -> bool:
        """Those of generated data would only make the bundled models and the paper's larger."""
        wanted = self.config.data.path or self.task.choose or self.config.model.base
        if self.problem.box and not self.problem.box.numbering:
            return False
        return bool(wanted) and self.config.data.split_version > 2 and self.model.problem.grid == self.data.fields.grid

    def fit_simple(self, like: "Setup | None" = None) -> None:
        """Or take those of `like`, as far as they fit this problem."""
        if like and like.problem.read == self.problem.read:
            self.model.hold(like.model.fitted, linear=like.model.problem.linear)
        elif self.has_simple_models:
            beyond = self.config.model.base == "equation" or (self.task.choose and self.config.model.name != "none")
            self.selection.fit_simple(beyond and not like, self.config.train.seed)
            if like and (equation := like.model.fitted.get("equation")):
                same = type(equation)(self.problem, dict(equation.named_buffers()), equation.settings)
                self.model.hold(self.model.fitted | {"equation": same})
        if self.config.model.base:
            self.selection.set_base()

    @property
    def _independent(self) -> float | None:
        """Of one run: how many forecasts its held-out part has room for, end to end."""
        frames = self.data.fields.every(self.task.frame_stride).frames
        return (frames - self.cut) / self.problem.horizon if self.cut else None

    def refitted_to(self) -> Tensor:
        """The digests of the held-out data, if the model has in the end been fitted to it."""
        frames = range(0, self.data.fields.frames, self.task.frame_stride)
        rows = self.data.splits.train if self.cut else self.data.splits.validation
        if not self.model.problem.is_refitted:
            return torch.empty(0, dtype=torch.int64)
        return torch.from_numpy(self.data.digests.to_keep(rows, frames[self.cut :]))

    def objective(self, report: Report) -> FieldObjective:
        def conclude(updates: int) -> float | None:
            error, choosing = None, self.task.choose and self.has_simple_models
            if choosing:
                error = self.selection.choose(trained=updates > 0)
                report(Note(self.model.problem.choice))
            if self.config.data.path and self.config.data.split_version > 2:
                self.model.calibrated(calibrate(self.model, self.validation.samples, self._independent))
            if choosing and len(self.validation.samples):
                self.selection.refit(bool(self.cut), self.config.train.seed)
            return error

        data = self.config.data
        symmetry = data.pde.symmetry if self.task.symmetries and data.pde else None
        by_window = bool(data.path) and data.split_version > 2
        return FieldObjective(
            self.model, self.task, self.train, self.validation, symmetry, self.data.density > 1, by_window, conclude
        )
