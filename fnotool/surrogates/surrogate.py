"""A network made into a surrogate: physical units, coordinates and time stepping."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any, cast

import torch
from torch import Tensor, nn

from fnotool.base.errors import UserError, caution
from fnotool.layers.reuse import Reusing
from fnotool.layers.transport import Transport
from fnotool.models.network import NetworkConfig
from fnotool.simulations.calendar import describe_step
from fnotool.simulations.domain import Domain, Grid, describe_grid
from fnotool.simulations.meshes.mesh import VOLUME, Mesh
from fnotool.simulations.problem import Problem, Shapes
from fnotool.simulations.samples import Samples, Trajectories
from fnotool.surrogates import stepper as steps
from fnotool.surrogates.interval import Interval
from fnotool.surrogates.mask import Mask
from fnotool.surrogates.simple import KINDS, Fitted
from fnotool.surrogates.statistics import Statistics
from fnotool.training.task import Fact, Model, Use, wrong_kind

_USES = {True: Use("a steady surrogate", "predict"), False: Use("a time-dependent surrogate", "rollout")}
_POINT_STD_FLOOR = 1e-3  # As a share of the field's own, for points that never vary, such as walls.


def _zeros(shapes: Shapes) -> dict[str, Tensor]:
    return {key: torch.zeros(shape) for key, shape in shapes.tensors.items()}


class Surrogate(Model):
    """Maps (B, problem.read, *grid) to (B, outputs, *grid) in physical units.

    Its buffers hold one number for each of `problem.channels`.
    """

    problem: Problem
    interval: Interval | None
    mean: Tensor
    std: Tensor
    change: Tensor  # The root-mean-square change of each output from frame to frame.
    leftover: Tensor  # With `base`, the root-mean-square error of that.
    low: Tensor
    high: Tensor
    kept: Tensor  # 1 for each output that keeps its mean, and else 0.
    point_mean: Tensor  # With `normalize: point`, (fields, *grid).
    point_std: Tensor

    def __init__(self, config: NetworkConfig, problem: Problem) -> None:
        super().__init__()
        self.config, self.problem = config, problem
        self.use = _USES[problem.steady]
        outputs, channels = len(problem.outputs), len(problem.channels)
        for name, value in (("mean", 0.0), ("std", 1.0), ("low", 0.0), ("high", 0.0)):
            self.register_buffer(name, torch.full((channels,), value))
        self.register_buffer("change", torch.ones(outputs))
        kept = torch.tensor([float(name in problem.keep_mean) for name in problem.outputs])
        self.register_buffer("kept", kept.view(-1, *[1] * len(problem.grid)), persistent=False)
        if config.normalize == "point":
            self.register_buffer("point_mean", torch.zeros(channels, *problem.grid))
            self.register_buffer("point_std", torch.ones(channels, *problem.grid))
        for wave in config.waves:
            if len(wave) != len(problem.grid):
                raise UserError(f"model.waves holds {list(wave)}, but the data has {len(problem.grid)} grid axes")
        if config.substeps > 1 and problem.history != 1:
            raise UserError("model.substeps needs a time-dependent problem with task.history=1")
        if config.conserve and problem.steady:
            raise UserError("model.conserve needs a time-dependent problem")
        if config.transport and (problem.steady or not all(problem.periodic)):
            raise UserError("model.transport needs a time-dependent problem that is periodic on every axis")
        if problem.missing and (config.conserve or config.transport):
            raise UserError("model.conserve and model.transport need data with no missing points")
        if problem.keep_mean and (problem.steady or problem.box):
            raise UserError("task.keep_mean needs a time-dependent problem on a grid")
        on_grids = config.conserve or config.waves or config.coordinates != "none" or config.normalize != "field"
        if problem.box and (on_grids or config.name not in ("fno", "none")):
            raise UserError("this preset's model is for grids; for data on a mesh, use the preset `auto`")
        if config.base and (config.substeps > 1 or config.transport):
            raise UserError("model.base does not go with model.substeps or model.transport")
        if config.base:
            self.register_buffer("leftover", torch.ones(outputs))
        self.simple = nn.ModuleDict()
        for name, shapes in problem.fitted.items():
            self.simple[name] = KINDS[name](problem, _zeros(shapes), shapes.settings)
        self.interval = Interval(problem, _zeros(problem.interval)) if problem.interval else None
        self.mask = Mask(problem) if problem.missing else None
        self._flags = sum(name in problem.missing for name in problem.read)
        positions = problem.domain.resized([1] * len(problem.grid)).positions(
            self.mean, config.coordinates, config.waves
        )
        self.network = config.build(len(problem.read) + self._flags + len(positions), problem)
        self.transport = Transport(outputs, config.transport, len(problem.grid)) if config.transport else None

    def facts(self) -> Iterator[Fact]:
        problem = self.problem
        ranges = [f"{name} ({low:.4g} to {high:.4g})" for name, low, high in self.ranges()]
        yield "Predicts", ", ".join(ranges[: len(problem.outputs)])
        given = len(problem.outputs + problem.inputs)
        yield "Given", ", ".join(ranges[len(problem.outputs) : given - len(problem.geometry)])
        clock = (f"the time of {cycle}" for cycle in problem.clock)
        yield "Forced by", ", ".join([*ranges[given : given + len(problem.forcings)], *clock])
        yield "Has missing points", ", ".join(problem.missing)
        ends = problem.boundaries or [("not periodic",)] * len(problem.grid)
        walls = ("periodic" if wraps else "/".join(dict.fromkeys(x)) for wraps, x in zip(problem.periodic, ends))
        if box := problem.box:
            size = " x ".join(f"{side:.4g}" for side in box.sides)
            yield "Training meshes", f"up to {problem.grid[0]:,} {'cells' if box.on_cells else 'points'}, within {size}"
        else:
            yield "Training grid", f"{describe_grid(problem.grid)} ({', '.join(walls)})"
        if not problem.steady:
            yield "Rollout", f"history {problem.history}, start {problem.start}, horizon {problem.horizon}"
            yield "Time step", problem.time_step and describe_step(problem.time_step, problem.calendar)
        yield "Choice", problem.choice
        yield "Physics", ", ".join(f"{name} {value:g}" for name, value in problem.parameters.items())

    def require_grid(self, grid: tuple[int, ...]) -> None:
        """Refuse another grid where the weights would mean something else on it."""
        causes = {
            f"its network, {self.config.name}, which reads neighbouring points": not self.network.any_grid,
            "its normalisation at each point": self.config.normalize == "point",
            "the points that its data lacks": self.mask,
        }
        if grid != self.problem.grid and (cause := next((text for text, holds in causes.items() if holds), None)):
            raise UserError(
                f"the model is tied to the grid {describe_grid(self.problem.grid)} by {cause}, "
                f"so it cannot run on {describe_grid(grid)}"
            )

    @torch.no_grad()
    def measure(self, samples: Trajectories, density: int = 1) -> None:
        """Set the buffers from training data, which has `density` frames to each of the model's."""
        by_point, problem = self.config.normalize == "point", self.problem
        fields = {name: Statistics(by_point, name in problem.missing or bool(problem.box)) for name in problem.channels}
        for first, piece in samples.pieces():
            groups = {problem.outputs: piece.frames, problem.driving: piece.forcing}
            for names, values in (groups | ({} if first else {problem.inputs: piece.inputs[:, None]})).items():
                for name, channel in zip(names, () if values is None else values.unbind(2)):
                    fields[name].add(channel)
        for index, (name, field) in enumerate(fields.items()):
            std = field.std or abs(field.mean) or 1.0
            is_clock = index >= len(fields) - 2 * len(problem.clock)
            self.mean[index], self.std[index] = (0, 1) if is_clock or name in problem.geometry else (field.mean, std)
            self.low[index], self.high[index] = field.low, field.high
            if by_point:
                means, spread = field.at_points()
                self.point_mean[index] = means.nan_to_num(field.mean)
                self.point_std[index] = spread.nan_to_num(std) + _POINT_STD_FLOOR * std
            if self.mask and name in problem.missing:
                self.mask.measure(name, field.at_points()[0].float())
            if field.change is not None and name in problem.outputs:
                self.change[index] = density * field.change or 1e-6 * std
        self.problem = problem.model_copy(update={"weakest": {name: x.weakest for name, x in fields.items()}})

    def ranges(self) -> list[tuple[str, float, float]]:
        """Each field's name, with its least and greatest value in training."""
        return list(zip(self.problem.channels, self.low.tolist(), self.high.tolist()))

    def continue_from(self, trained: "Surrogate") -> None:
        """Take over another model's weights and normalisation. The range seen in training becomes that of both."""
        trained.require_grid(self.problem.grid)
        ranges = {"low": self.low.minimum(trained.low), "high": self.high.maximum(trained.high)}
        channels = zip(self.problem.weakest.items(), trained.problem.channels)
        weakest = {name: min(peak, trained.problem.weakest.get(theirs, 0)) for (name, peak), theirs in channels}
        # The grid fixes the padding's share and the dynamic gain, which the weights were fitted to.
        self.problem = self.problem.model_copy(update={"grid": trained.problem.grid, "weakest": weakest})
        self.network = trained.network
        self.hold(trained.fitted, linear=trained.problem.linear, base=trained.problem.base)
        own = self.mask.state_dict(prefix="mask.") if self.mask else {}
        weights = {name: x for name, x in trained.state_dict().items() if not name.startswith("interval.")}
        self.load_state_dict(weights | ranges | own)

    @property
    def fitted(self) -> dict[str, Fitted]:
        return {name: cast(Fitted, part) for name, part in self.simple.items()}

    def hold(self, fitted: Mapping[str, Fitted], **changes: Any) -> None:
        """Take these as its simple models, with `changes` to its problem."""
        self.simple = nn.ModuleDict(fitted).to(self.mean.device)
        shapes = {name: part.shapes for name, part in fitted.items()}
        self.problem = self.problem.model_copy(update={"fitted": shapes, **changes})

    def calibrated(self, interval: Interval | None) -> None:
        self.interval = interval and interval.to(self.mean.device)
        self.problem = self.problem.model_copy(update={"interval": interval and interval.shapes})

    def variant(self, fitted: Mapping[str, Fitted] | None = None, **changes: Any) -> "Surrogate":
        """One that shares its weights, with further simple models and with `changes` to its problem."""
        other = copy(self)
        other._modules, other.training = dict(self._modules), False
        other.hold(self.fitted | dict(fitted or {}), **changes)
        return other

    def on(self, domain: Domain) -> "Surrogate":
        """Its simple models know a mesh's nodes by their numbers, so on another mesh the network must do alone."""
        box = self.problem.box
        if not (box and self.simple and isinstance(domain, Mesh)) or box.numbering == domain.numbering:
            return self
        if self.problem.base or not any(True for _ in self.network.parameters()):
            raise UserError("the model is tied to the nodes and cells of its training mesh, and this mesh has others")
        if self.problem.blend:
            caution("this is not the mesh of training, so the network answers, though a simple model did better there")
        return self.variant(blend={}, linear={})

    def standardised(self, x: Tensor, channels: Sequence[str]) -> Tensor:
        """(B, channels, *grid) as the simple models read it."""
        rows = [self.problem.channels.index(name) for name in channels]
        mean, std = (v[rows].view(-1, *[1] * (x.ndim - 2)).to(x.device) for v in (self.mean, self.std))
        if self.problem.box:  # `Padded` does the same.
            x = x / torch.tensor([x.shape[2] if name == VOLUME else 1 for name in channels]).to(x)[:, None]
        return ((self.mask.filled(x, channels)[0] if self.mask else x) - mean) / std

    def _with_simple(self, step: nn.Module, share: float, shares: Mapping[str, float], last: slice) -> nn.Module:
        problem, count = self.problem, len(self.change)
        mean, std = (x.view(-1, *[1] * len(problem.grid)) for x in (self.mean, self.std))
        rows = [problem.channels.index(name) for name in problem.read] + [0] * self._flags
        simple = steps.Simple([(weight, self.fitted[name]) for name, weight in shares.items()], problem, std[:count])
        normalised = steps.Normalise(simple, *(torch.stack([x[row] for row in rows]) for x in (mean, std)))
        return steps.Blend(step, share, normalised, last, mean[:count] if problem.steady else None)

    def _scales(self) -> tuple[Tensor, Tensor, Tensor]:
        """The mean and the spread of each field, and the usual change of each output, shaped for a frame."""
        mean, std, change = (x.view(-1, *[1] * len(self.problem.grid)) for x in (self.mean, self.std, self.change))
        if self.config.normalize == "none":
            return torch.zeros_like(mean), torch.ones_like(std), torch.ones_like(change)
        return (self.point_mean, self.point_std, change) if self.config.normalize == "point" else (mean, std, change)

    def _fed(self, step: nn.Module, domain: Grid, last: slice) -> nn.Module:
        """`step` behind what prepares its input."""
        config, (mean, std, change), count = self.config, self._scales(), len(self.change)
        if len(positions := domain.positions(mean, config.coordinates, config.waves)):
            step = steps.AddPositions(step, positions)
        differences = config.differences and self.problem.history > 1
        if config.normalize != "none":
            rows = [self.problem.channels.index(name) for name in self.problem.read]
            earlier = last.start if differences else 0
            mean, std = (
                torch.cat([*[early] * (earlier // count), *(x[row : row + 1] for row in rows[earlier:]), flags])
                for x, early, flags in (
                    (mean, 0 * mean[:count], mean.new_zeros(self._flags, *mean.shape[1:])),
                    (std, change.expand_as(std[:count]), std.new_ones(self._flags, *std.shape[1:])),
                )
            )
            step = steps.Normalise(step, mean, std)
        return steps.Differences(step, last) if differences else step

    def _read_out(self, step: nn.Module, last: slice) -> nn.Module:
        """`step` before what makes a frame of its output."""
        config, (mean, std, change) = self.config, self._scales()
        if self.problem.base:
            usual, pace = (x[: len(change)].view(change.shape) for x in (self.mean, self.leftover))
            step = steps.Denormalise(step, usual, pace) if self.problem.steady else steps.Increment(step, last, pace)
            return self._with_simple(step, 1, self.problem.base, last)
        if self.transport:
            return steps.Advect(step, last, change / config.substeps, self.transport, config.substeps)
        if config.increment and not self.problem.steady:
            return steps.Increment(step, last, change / config.substeps)
        return steps.Denormalise(step, mean[: len(change)], std[: len(change)])

    def stepper(
        self, grid: tuple[int, ...], mixed: bool = False, recompute: bool = False, one_substep: bool = False
    ) -> nn.Module:
        """What `forward` does on one grid, for any number of calls while the weights stay as they are."""
        self.require_grid(grid)
        problem, domain, count = self.problem, self.problem.domain.resized(grid), len(self.change)
        last = slice((problem.history - 1) * count, problem.history * count)
        step = self._fed(steps.MixedPrecision(self.network) if mixed else self.network, domain, last)
        step = self._read_out(step, last)
        step = steps.KeepMean(step, domain, last, self.kept) if problem.keep_mean else step
        for axes in () if self.training else problem.average:
            step = steps.Symmetrise(step, problem, axes) if problem.box or grid[axes[0]] == grid[axes[-1]] else step
        usual = self.mean[:count].view(-1, *[1] * len(grid))
        step = steps.Conserve(step, domain, usual) if self.config.conserve else step
        step = steps.Recompute(step) if recompute else Reusing(step)  # What is reused would have to be kept.
        step = step if one_substep or self.config.substeps == 1 else steps.Substeps(step, self.config.substeps, count)
        step = steps.CarryMean(step, domain, usual, last) if self.config.conserve else step
        if problem.blend and not self.training:
            step = Reusing(self._with_simple(step, round(1 - sum(problem.blend.values()), 6), problem.blend, last))
        if problem.box:
            means = self.mean[[problem.channels.index(name) for name in problem.read], None]
            return steps.Padded(step, means, problem.read.index(VOLUME))
        return steps.Masked(step, self.mask, problem.read) if self.mask else step

    def hidden(self, batch: Samples, start: int) -> Tensor | None:
        """Where predictions from `start` on are missing, (B, outputs, *grid), if anywhere."""
        if self.problem.box:
            return batch.inputs[:, -1:].isnan().expand(-1, len(self.change), -1)
        past = batch.history(start, self.problem.history).flatten(1, 2)
        return self.mask.hidden(torch.cat([past, batch.inputs], dim=1)) if self.mask else None

    def forward(self, x: Tensor) -> Tensor:
        return self.stepper(tuple(x.shape[2:]))(x)


def as_surrogate(model: nn.Module, name: str, steady: bool | None = None) -> Surrogate:
    if not isinstance(model, Surrogate) or steady not in (None, model.problem.steady):
        raise wrong_kind(model, name, "a surrogate" if steady is None else _USES[steady].description)
    return model
