"""A network made into a surrogate: physical units, coordinates and time stepping."""

import math
from collections.abc import Callable, Iterator
from itertools import islice

import torch
from torch import Tensor, nn

from fnotool.errors import UserError
from fnotool.fields import Problem, Samples
from fnotool.models.network import NetworkConfig

_SAMPLES_PER_PASS = 16


def position_channels(config: NetworkConfig, grid: tuple[int, ...], periodic: tuple[bool, ...]) -> Tensor:
    """What the network is told of each point's place: float64 (C, *grid).

    `linear` is the DSFNO paper's i / (n - 1). `natural` is i / n on a walled axis, and a cosine and a sine on a
    periodic one. Each of `waves` adds the cosine and sine of that wave vector.
    """
    points = torch.meshgrid([torch.arange(size, dtype=torch.float64) / size for size in grid], indexing="ij")
    channels, phases = [], []
    for wave in config.waves:
        if len(wave) != len(grid):
            raise UserError(f"model.waves holds {list(wave)}, but the data has {len(grid)} grid axes")
        phases.append(torch.stack([k * x for k, x in zip(wave, points)]).sum(0))
    for x, size, wraps in zip(points, grid, periodic):
        if config.coordinates == "linear":
            channels.append(x * size / max(size - 1, 1))
        elif config.coordinates == "natural":
            (phases if wraps else channels).append(x)
    channels += [wave(2 * math.pi * phase) for phase in phases for wave in (torch.cos, torch.sin)]
    return torch.stack(channels) if channels else torch.empty(0, *grid, dtype=torch.float64)


class Surrogate(nn.Module):
    """Maps (B, history * outputs + inputs, *grid), oldest frame first, to (B, outputs, *grid) in physical units.

    Its buffers hold one number for each field, the outputs before the inputs.
    """

    mean: Tensor
    std: Tensor
    change: Tensor  # The root-mean-square change of each output from frame to frame.
    low: Tensor
    high: Tensor

    def __init__(self, config: NetworkConfig, problem: Problem) -> None:
        super().__init__()
        self.config, self.problem = config, problem
        outputs, inputs = len(problem.outputs), len(problem.inputs)
        for name, value in (("mean", 0.0), ("std", 1.0), ("low", 0.0), ("high", 0.0)):
            self.register_buffer(name, torch.full((outputs + inputs,), value))
        self.register_buffer("change", torch.ones(outputs))
        positions = len(position_channels(config, problem.grid, problem.periodic))
        self.network = config.build(problem.history * outputs + inputs + positions, problem)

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
        ranges = {"low": self.low.minimum(trained.low), "high": self.high.maximum(trained.high)}
        # The grid fixes the padding's share and the dynamic gain, which the weights were fitted to.
        self.problem = self.problem.model_copy(update={"grid": trained.problem.grid})
        self.network = trained.network
        self.load_state_dict(trained.state_dict() | ranges)

    def bind(self, like: Tensor) -> Callable[[Tensor], Tensor]:
        """One step at the present weights, for inputs with the grid and batch of `like` (B, C, *grid)."""
        config, problem, network = self.config, self.problem, self.network.bind()
        positions = position_channels(config, tuple(like.shape[2:]), problem.periodic).to(like)
        positions = positions.expand(len(like), *positions.shape)
        count = len(problem.outputs)
        layout = [*range(count)] * problem.history + [*range(count, len(self.mean))]
        mean, std, change = (x.view(-1, *[1] * len(problem.grid)) for x in (self.mean, self.std, self.change))
        mean_in, std_in = mean[layout], std[layout]

        def step(x: Tensor) -> Tensor:
            scaled = (x - mean_in) / std_in if config.normalize else x
            y = network(torch.cat([scaled, positions], dim=1) if positions.shape[1] else scaled)
            if config.increment and not problem.steady:
                last = x.narrow(1, (problem.history - 1) * count, count)
                return torch.addcmul(last, y, change) if config.normalize else last + y
            return torch.addcmul(mean[:count], y, std[:count]) if config.normalize else y

        return step

    def forward(self, x: Tensor) -> Tensor:
        return self.bind(x)(x)

    def march(self, past: Tensor, inputs: Tensor) -> Iterator[Tensor]:
        """Frame after frame (B, outputs, *grid), each predicted from those before it.

        `past` is (B, T, outputs, *grid) and ends with the history; `inputs` is (B, inputs, *grid).
        """
        step = self.bind(inputs)
        history = list(past[:, past.shape[1] - self.problem.history :].unbind(1))
        while True:
            frame = step(torch.cat([*history, inputs], dim=1))
            yield frame
            history = [*history, frame][1:]

    def unroll(self, past: Tensor, inputs: Tensor, steps: int) -> Tensor:
        """The first `steps` frames of `march`: (B, steps, outputs, *grid)."""
        return torch.stack(list(islice(self.march(past, inputs), steps)), dim=1)


def _root_mean_square(parts: Iterator[Tensor]) -> float:
    squares, counts = zip(*((float(part.square().sum()), part.numel()) for part in parts))
    return math.sqrt(sum(squares) / sum(counts))
