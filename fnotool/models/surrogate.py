"""A network made into a surrogate: physical units, coordinates and time stepping."""

import math
from collections.abc import Callable, Iterator
from itertools import islice

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fnotool.errors import UserError
from fnotool.fields import Problem, Samples, describe_grid
from fnotool.layers.positions import position_channels
from fnotool.models.network import NetworkConfig

_SAMPLES_PER_PASS = 16
_POINT_STD_FLOOR = 1e-3  # As a share of the field's own, for points that never vary, such as walls.


class Surrogate(nn.Module):
    """Maps (B, history * outputs + inputs, *grid), oldest frame first, to (B, outputs, *grid) in physical units.

    Its buffers hold one number for each field, the outputs before the inputs.
    """

    mean: Tensor
    std: Tensor
    change: Tensor  # The root-mean-square change of each output from frame to frame.
    low: Tensor
    high: Tensor
    point_mean: Tensor  # With `normalize: point`, (fields, *grid).
    point_std: Tensor

    def __init__(self, config: NetworkConfig, problem: Problem) -> None:
        super().__init__()
        self.config, self.problem = config, problem
        outputs, inputs = len(problem.outputs), len(problem.inputs)
        for name, value in (("mean", 0.0), ("std", 1.0), ("low", 0.0), ("high", 0.0)):
            self.register_buffer(name, torch.full((outputs + inputs,), value))
        self.register_buffer("change", torch.ones(outputs))
        if config.normalize == "point":
            self.register_buffer("point_mean", torch.zeros(outputs + inputs, *problem.grid))
            self.register_buffer("point_std", torch.ones(outputs + inputs, *problem.grid))
        for wave in config.waves:
            if len(wave) != len(problem.grid):
                raise UserError(f"model.waves holds {list(wave)}, but the data has {len(problem.grid)} grid axes")
        channels = problem.history * outputs + inputs + len(self._positions(problem.grid))
        self.network = config.build(channels, problem)

    def _positions(self, grid: tuple[int, ...]) -> Tensor:
        return position_channels(grid, self.problem.periodic, self.config.coordinates, self.config.waves)

    def require_grid(self, grid: tuple[int, ...]) -> None:
        """Refuse another grid where the weights would mean something else on it."""
        if grid != self.problem.grid and (self.config.normalize == "point" or not self.network.any_grid):
            cause = "its normalisation at each point" if self.network.any_grid else f"its network, {self.config.name}"
            raise UserError(
                f"the model is tied to the grid {describe_grid(self.problem.grid)} by {cause}, "
                f"so it cannot run on {describe_grid(grid)}"
            )

    @torch.no_grad()
    def measure(self, samples: Samples) -> None:
        """Set the buffers from training data."""
        fields = [*samples.frames.unbind(2), *samples.inputs[:, None].unbind(2)]
        for index, field in enumerate(fields):
            parts = field.split(_SAMPLES_PER_PASS)
            mean = sum(float(part.sum(dtype=torch.float64)) for part in parts) / field.numel()
            std = _root_mean_square(part.double() - mean for part in parts)
            self.mean[index], self.std[index] = mean, std or abs(mean) or 1.0
            self.low[index], self.high[index] = min(p.min() for p in parts), max(p.max() for p in parts)
            if self.config.normalize == "point":
                count = math.prod(field.shape[:2])
                centre = torch.stack([part.sum((0, 1), dtype=torch.float64) for part in parts]).sum(0) / count
                squares = torch.stack([(part - centre).square().sum((0, 1)) for part in parts]).sum(0)
                self.point_mean[index] = centre
                self.point_std[index] = (squares / max(count - 1, 1)).sqrt() + _POINT_STD_FLOOR * self.std[index]
            if field.shape[1] > 1:
                change = _root_mean_square(part.double().diff(dim=1) for part in parts)
                self.change[index] = change or 1e-6 * self.std[index]

    def ranges(self) -> list[tuple[str, float, float]]:
        """Each field's name, with its least and greatest value in training."""
        return list(zip(self.problem.outputs + self.problem.inputs, self.low.tolist(), self.high.tolist()))

    def out_of_range(self, past: Tensor, inputs: Tensor) -> list[str]:
        """A sentence for each field that goes well past its range in training. Shapes are as for `march`."""
        sentences = []
        for (name, low, high), values in zip(self.ranges(), [*past.unbind(2), *inputs.unbind(1)]):
            margin = (high - low) / 4 + 1e-6 * abs(high)
            if values.numel() and not low - margin <= values.min() <= values.max() <= high + margin:
                sentences.append(
                    f"{name} runs from {values.min():.4g} to {values.max():.4g}, outside the training range of "
                    f"{low:.4g} to {high:.4g}; the prediction may be far off"
                )
        return sentences

    def continue_from(self, trained: "Surrogate") -> None:
        """Take over another model's weights and normalisation. The range seen in training becomes that of both."""
        ours, theirs = (
            f"{len(p.inputs)} inputs, {len(p.outputs)} outputs, history {p.history}, periodic axes {p.periodic}"
            for p in (self.problem, trained.problem)
        )
        if ours != theirs:
            raise UserError(f"the starting model has {theirs}, but this run has {ours}")
        trained.require_grid(self.problem.grid)
        ranges = {"low": self.low.minimum(trained.low), "high": self.high.maximum(trained.high)}
        # The grid fixes the padding's share and the dynamic gain, which the weights were fitted to.
        self.problem = self.problem.model_copy(update={"grid": trained.problem.grid})
        self.network = trained.network
        self.load_state_dict(trained.state_dict() | ranges)

    def bind(self, like: Tensor) -> Callable[[Tensor], Tensor]:
        """One step at the present weights, for inputs with the grid and batch of `like` (B, C, *grid)."""
        config, problem, network = self.config, self.problem, self.network.bind()
        self.require_grid(tuple(like.shape[2:]))
        positions = self._positions(tuple(like.shape[2:])).to(like)
        positions = positions.expand(len(like), *positions.shape)
        count = len(problem.outputs)
        layout = [*range(count)] * problem.history + [*range(count, len(self.mean))]
        mean, std, change = (x.view(-1, *[1] * len(problem.grid)) for x in (self.mean, self.std, self.change))
        if config.normalize == "point":
            mean, std = self.point_mean, self.point_std
        mean_in, std_in, normalize = mean[layout], std[layout], config.normalize != "none"

        def step(x: Tensor) -> Tensor:
            scaled = (x - mean_in) / std_in if normalize else x
            y = network(torch.cat([scaled, positions], dim=1) if positions.shape[1] else scaled)
            if config.increment and not problem.steady:
                last = x.narrow(1, (problem.history - 1) * count, count)
                return torch.addcmul(last, y, change) if normalize else last + y
            return torch.addcmul(mean[:count], y, std[:count]) if normalize else y

        return step

    def forward(self, x: Tensor) -> Tensor:
        return self.bind(x)(x)

    def march(self, past: Tensor, inputs: Tensor, recompute: bool = False) -> Iterator[Tensor]:
        """Frame after frame (B, outputs, *grid), each predicted from those before it.

        `past` is (B, T, outputs, *grid) and ends with the history; `inputs` is (B, inputs, *grid). With
        `recompute`, the backward pass works each step out again in place of holding its activations.
        """
        step = self.bind(inputs)
        history = list(past[:, past.shape[1] - self.problem.history :].unbind(1))
        while True:
            x = torch.cat([*history, inputs], dim=1)
            frame = checkpoint(step, x, use_reentrant=False) if recompute else step(x)
            yield frame
            history = [*history, frame][1:]

    def unroll(self, past: Tensor, inputs: Tensor, steps: int, recompute: bool = False) -> Tensor:
        """The first `steps` frames of `march`: (B, steps, outputs, *grid)."""
        return torch.stack(list(islice(self.march(past, inputs, recompute), steps)), dim=1)


def _root_mean_square(parts: Iterator[Tensor]) -> float:
    squares, counts = zip(*((float(part.square().sum()), part.numel()) for part in parts))
    return math.sqrt(sum(squares) / sum(counts))
