"""From a network to a step in time, by small modules that wrap one another.

Each maps x (B, problem.read, *grid) to the next frame (B, outputs, *grid). x holds the frames, oldest first, and then
what is given. Inside `Normalise` the units are the network's, and outside the wrapper of its output they are physical.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import islice, pairwise, repeat

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from fnotool.base.devices import mixed_precision
from fnotool.layers.transport import Transport
from fnotool.simulations.domain import Domain, Reflection
from fnotool.simulations.problem import Problem
from fnotool.simulations.reflections import reflectors
from fnotool.spectral import resize
from fnotool.surrogates.mask import Mask
from fnotool.surrogates.simple.fitted import Fitted, Known

_USUAL_DISPLACEMENT = 0.1  # In domain lengths a frame.


class Stepper(nn.Module):
    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner


class MixedPrecision(Stepper):
    """bfloat16 outside the network's transforms, where the hardware has that."""

    def forward(self, x: Tensor) -> Tensor:
        with mixed_precision(x.device):
            return self.inner(x)


class AddPositions(Stepper):
    def __init__(self, inner: nn.Module, positions: Tensor) -> None:
        super().__init__(inner)
        self.positions = positions

    def forward(self, x: Tensor) -> Tensor:
        return self.inner(torch.cat([x, self.positions.expand(x.shape[0], *self.positions.shape)], dim=1))


class Normalise(Stepper):
    def __init__(self, inner: nn.Module, mean: Tensor, std: Tensor) -> None:
        super().__init__(inner)
        self.mean, self.std = mean, std

    def forward(self, x: Tensor) -> Tensor:
        return self.inner((x - self.mean) / self.std)


class Differences(Stepper):
    """The frames before the last go in as the changes from each to the next."""

    def __init__(self, inner: nn.Module, last: slice) -> None:
        """`last` holds the channels of the last frame."""
        super().__init__(inner)
        self.last = last

    def forward(self, x: Tensor) -> Tensor:
        earlier, end = self.last.start, self.last.stop
        return self.inner(torch.cat([x[:, end - earlier : end] - x[:, :earlier], x[:, earlier:]], dim=1))


class Denormalise(Normalise):
    """The network predicts the frame itself."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.mean, self.inner(x).to(x.dtype), self.std)


class Increment(Stepper):
    """The network predicts the change from the last frame, in units of `pace`."""

    def __init__(self, inner: nn.Module, last: slice, pace: Tensor) -> None:
        super().__init__(inner)
        self.last, self.pace = last, pace

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(x[:, self.last], self.inner(x).to(x.dtype), self.pace)


class Advect(Increment):
    """The network predicts a change, a displacement along which the result is carried, and a change after that."""

    def __init__(self, inner: nn.Module, last: slice, pace: Tensor, transport: Transport, substeps: int) -> None:
        super().__init__(inner, last, pace)
        self.transport, self.stride = transport, _USUAL_DISPLACEMENT / substeps

    def forward(self, x: Tensor) -> Tensor:
        count = len(self.pace)
        before, after, displacement = self.inner(x).to(x.dtype).split([count, count, x.ndim - 2], dim=1)
        before = torch.addcmul(x[:, self.last], before, self.pace)
        return self.transport(before, after * self.pace, displacement * self.stride)


class Simple(Stepper):
    """A weighted sum of simple models. It takes a normalised x, and gives their change in physical units."""

    def __init__(self, parts: Sequence[tuple[float, Fitted]], problem: Problem, std: Tensor) -> None:
        super().__init__(nn.ModuleList(part for _, part in parts))
        self.parts, self.problem, self.std = parts, problem, std

    def _resized(self, x: Tensor, grid: tuple[int, ...]) -> Tensor:
        if all(self.problem.periodic):
            return resize(x, grid)
        return F.interpolate(x, grid, mode=("linear", "bilinear", "trilinear")[len(grid) - 1], align_corners=True)

    def _of(self, part: Fitted, x: Tensor) -> Tensor:
        if part.any_grid or (grid := tuple(x.shape[2:])) == self.problem.grid:
            return part(Known.of(self.problem, x))
        return self._resized(part(Known.of(self.problem, self._resized(x, self.problem.grid))), grid)

    def forward(self, x: Tensor) -> Tensor:
        return reduce(torch.add, (self._of(part, x) * (share * self.std) for share, part in self.parts))


class Blend(Stepper):
    """`share` of the change that the step inside makes, plus `simple`'s. A steady field changes from its `mean`."""

    def __init__(self, inner: nn.Module, share: float, simple: nn.Module, last: slice, mean: Tensor | None) -> None:
        super().__init__(inner)
        self.share, self.simple, self.last, self.mean = share, simple, last, mean

    def forward(self, x: Tensor) -> Tensor:
        origin = x[:, self.last] if self.mean is None else self.mean
        frame = self.inner(x) if self.share else origin
        frame = origin + self.share * (frame - origin) if 0 < self.share < 1 else frame
        return frame + self.simple(x)


class Symmetrise(Stepper):
    """The mean of the step and of the same seen in a mirror."""

    def __init__(self, inner: nn.Module, problem: Problem, axes: Reflection) -> None:
        super().__init__(inner)
        self.reflect_in, self.reflect_out = reflectors(problem, axes)

    def forward(self, x: Tensor) -> Tensor:
        both = self.inner(torch.cat([x, self.reflect_in(x)])).unflatten(0, (2, x.shape[0]))
        return (both[0] + self.reflect_out(both[1])) / 2


class KeepMean(Stepper):
    """The fields for which `kept` is 1 come out with the mean that they have in the last frame."""

    def __init__(self, inner: nn.Module, domain: Domain, last: slice, kept: Tensor) -> None:
        super().__init__(inner)
        self.domain, self.last, self.kept = domain, last, kept

    def forward(self, x: Tensor) -> Tensor:
        frame = self.inner(x)
        return torch.addcmul(frame, self.domain.mean(x[:, self.last] - frame), self.kept)


class Conserve(Stepper):
    """Each field comes out with its `usual` mean over the domain."""

    def __init__(self, inner: nn.Module, domain: Domain, usual: Tensor) -> None:
        super().__init__(inner)
        self.domain, self.usual = domain, usual

    def forward(self, x: Tensor) -> Tensor:
        frame = self.inner(x)
        return frame + (self.usual - self.domain.mean(frame))


class CarryMean(Conserve):
    """A mean other than the `usual` one is taken off before the steps, and put back on each frame."""

    def __init__(self, inner: nn.Module, domain: Domain, usual: Tensor, last: slice) -> None:
        super().__init__(inner, domain, usual)
        self.known = last.stop

    def forward(self, x: Tensor) -> Tensor:
        return next(self.roll_out(x[:, : self.known].unflatten(1, (-1, len(self.usual))), x[:, self.known :]))

    def roll_out(self, history: Tensor, inputs: Tensor, forcing: Iterable[Tensor] | None = None) -> Iterator[Tensor]:
        """It is taken off only once, so that its rounding does not add up."""
        offset = self.domain.mean(history[:, -1]) - self.usual
        return (frame + offset for frame in roll_out(self.inner, history - offset[:, None], inputs, forcing))


class Recompute(Stepper):
    """Keeps nothing for the gradient, and takes the step again for it."""

    def forward(self, x: Tensor) -> Tensor:
        return checkpoint(self.inner, x, use_reentrant=False)


class Substeps(Stepper):
    """Several steps for one frame, of a model that reads one frame."""

    def __init__(self, inner: nn.Module, count: int, outputs: int) -> None:
        super().__init__(inner)
        self.count, self.outputs = count, outputs

    def forward(self, x: Tensor) -> Tensor:
        frames = roll_out(self.inner, x[:, None, : self.outputs], x[:, self.outputs :])
        return next(islice(frames, self.count - 1, None))


class Masked(Stepper):
    """The step inside sees no NaN, and further channels that say where there were some."""

    def __init__(self, inner: nn.Module, mask: Mask, channels: tuple[str, ...]) -> None:
        super().__init__(inner)
        self.mask, self.channels = mask, channels

    def forward(self, x: Tensor) -> Tensor:
        frame = self.inner(torch.cat(self.mask.filled(x, self.channels), dim=1))
        return frame.masked_fill(self.mask.hidden(x), torch.nan)


class Padded(Stepper):
    """For meshes. Inside, the padding has the `usual` values and no volume, and the volumes are a quadrature's."""

    def __init__(self, inner: nn.Module, usual: Tensor, volume: int) -> None:
        super().__init__(inner)
        self.usual, self.volume = usual, volume

    def forward(self, x: Tensor) -> Tensor:
        padding = x[:, self.volume, None].isnan()
        before, volumes, after = x.where(~padding, self.usual).tensor_split([self.volume, self.volume + 1], dim=1)
        volumes = volumes / (~padding).sum(2, keepdim=True)
        return self.inner(torch.cat([before, volumes, after], dim=1)).masked_fill(padding, torch.nan)


def roll_out(
    stepper: nn.Module, history: Tensor, inputs: Tensor, forcing: Iterable[Tensor] | None = None
) -> Iterator[Tensor]:
    """Frame after frame (B, outputs, *grid), each predicted from those before it. It is differentiable.

    `history` is (B, frames, outputs, *grid), and `inputs` is (B, inputs, *grid). `forcing` gives (B, driving, *grid)
    for the last frame of the history and for each one after it. Without it there is no end.
    """
    if isinstance(stepper, CarryMean):
        yield from stepper.roll_out(history, inputs, forcing)
        return
    frames = list(history.unbind(1))
    ends: Iterable[tuple[Tensor, ...]] = repeat(()) if forcing is None else pairwise(forcing)
    for both in ends:
        yield (frame := stepper(torch.cat([*frames, inputs, *both], dim=1)))
        frames = [*frames, frame][1:]


def rollout(
    stepper: nn.Module, history: Tensor, inputs: Tensor, steps: int, forcing: Iterable[Tensor] | None = None
) -> Tensor:
    """The first `steps` frames of `roll_out`: (B, steps, outputs, *grid)."""
    return torch.stack(list(islice(roll_out(stepper, history, inputs, forcing), steps)), dim=1)
