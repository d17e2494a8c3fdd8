"""Simulation data: what a file holds, what a surrogate does with it, and samples in memory."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from fnotool.config.schema import Settings
from fnotool.errors import UserError

_VALUES_PER_READ = 2**24
_FRAMES_HASHED = 3


@dataclass(frozen=True)
class LazyArray:
    """An array of `shape` whose samples, along the first axis, are read on demand."""

    shape: tuple[int, ...]
    read: Callable[[slice], np.ndarray]

    @classmethod
    def of(cls, array: np.ndarray) -> "LazyArray":
        return cls(array.shape, array.__getitem__)

    def take(self, rows: Sequence[int]) -> np.ndarray:
        """The samples `rows`, of which there is at least one. Each consecutive run of them is one read."""
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        parts = [self.read(slice(int(run[0]), int(run[-1]) + 1)) for run in runs]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def describe_grid(grid: Sequence[int]) -> str:
    return "x".join(str(size) for size in grid)


@dataclass(frozen=True)
class FieldSet:
    """Named scalar fields on one grid of 1 to 3 axes. What a file does not state is None."""

    source: str
    evolving: dict[str, LazyArray] = field(default_factory=dict)  # Each (N, T, *grid).
    constant: dict[str, LazyArray] = field(default_factory=dict)  # Each (N, *grid).
    targets: tuple[str, ...] = ()  # The constant fields that solve a steady problem.
    periodic: tuple[bool, ...] | None = None
    times: np.ndarray | None = None
    axes: tuple[np.ndarray, ...] | None = None
    parameters: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        shapes = {name: array.shape for name, array in (self.evolving | self.constant).items()}
        if not shapes:
            raise UserError(f"{self.source} holds no fields")
        wanted = dict.fromkeys(self.evolving, (self.samples, self.frames, *self.grid))
        wanted |= dict.fromkeys(self.constant, (self.samples, *self.grid))
        if shapes != wanted:
            raise UserError(f"{self.source}: the fields do not share their samples, frames and grid: {shapes}")
        if not 1 <= len(self.grid) <= 3 or any(0 in shape for shape in shapes.values()):
            raise UserError(f"{self.source}: fields need at least one sample and 1 to 3 grid axes, not {shapes}")

    @property
    def _shape(self) -> tuple[int, ...]:
        if self.evolving:
            return next(iter(self.evolving.values())).shape
        shape = next(iter(self.constant.values())).shape
        return (*(shape[:1] or (0,)), 1, *shape[1:])

    @property
    def _samples_per_read(self) -> int:
        return max(1, _VALUES_PER_READ // int(np.prod(self._shape[1:])))

    @property
    def names(self) -> list[str]:
        return [*self.evolving, *self.constant]

    @property
    def default_outputs(self) -> list[str]:
        """What a surrogate predicts unless it is told otherwise."""
        return list(self.evolving or self.targets) or self.names[-1:]

    @property
    def samples(self) -> int:
        return self._shape[0]

    @property
    def frames(self) -> int:
        return self._shape[1]

    @property
    def grid(self) -> tuple[int, ...]:
        return self._shape[2:]

    @property
    def time_step(self) -> float | None:
        if self.times is None or len(self.times) < 2:
            return None
        return float(self.times[-1] - self.times[0]) / (len(self.times) - 1)

    def strided(self, stride: int) -> "FieldSet":
        """Every `stride`-th point along each axis."""
        points: tuple = (..., *[slice(None, None, stride)] * len(self.grid))
        grid = tuple(len(range(0, size, stride)) for size in self.grid)

        def thin(array: LazyArray) -> LazyArray:
            return LazyArray((*array.shape[: -len(grid)], *grid), lambda rows: array.read(rows)[points])

        return replace(self._mapped(thin), axes=self.axes and tuple(axis[::stride] for axis in self.axes))

    def every(self, stride: int) -> "FieldSet":
        """Every `stride`-th frame."""

        def thin(array: LazyArray) -> LazyArray:
            shape = (self.samples, len(range(0, self.frames, stride)), *self.grid)
            return LazyArray(shape, lambda rows: array.read(rows)[:, ::stride])

        evolving = {name: thin(array) for name, array in self.evolving.items()}
        return replace(self, evolving=evolving, times=None if self.times is None else self.times[::stride])

    def select(self, rows: Sequence[int]) -> "FieldSet":
        """Only the samples `rows`."""

        def cut(array: LazyArray) -> LazyArray:
            return LazyArray((len(rows), *array.shape[1:]), lambda part: array.take(rows[part]))

        return self._mapped(cut)

    def _mapped(self, change: Callable[[LazyArray], LazyArray]) -> "FieldSet":
        return replace(
            self,
            evolving={name: change(array) for name, array in self.evolving.items()},
            constant={name: change(array) for name, array in self.constant.items()},
        )

    def read(self, names: Sequence[str], rows: Sequence[int], frames: int) -> Tensor:
        """float32 (N, frames, C, *grid): the first `frames` frames, where a constant field has just one."""
        values = np.empty((len(rows), frames, len(names), *self.grid), np.float32)
        chunk = self._samples_per_read
        for channel, name in enumerate(names):
            for start in range(0, len(rows), chunk):
                part = rows[start : start + chunk]
                block = values[start : start + chunk, :, channel]
                stored = (self.evolving | self.constant)[name].take(part)
                with np.errstate(over="ignore"):
                    block[...] = stored[:, :frames] if name in self.evolving else stored[:, None]
                finite = np.isfinite(block).reshape(len(part), -1).all(1)
                if not finite.all():
                    sample = part[int(finite.argmin())]
                    raise UserError(f"{self.source}: field '{name}' is NaN or infinite in sample {sample}")
        return torch.from_numpy(values)

    def fingerprints(self) -> list[bytes]:
        """A hash of each sample's constant fields and first frames, which fix the rest."""
        hashes = []
        for first in range(0, self.samples, self._samples_per_read):
            rows = range(self.samples)[first : first + self._samples_per_read]
            constant = self.read(list(self.constant), rows, 1).numpy()
            evolving = self.read(list(self.evolving), rows, min(self.frames, _FRAMES_HASHED)).numpy()
            hashes += [hashlib.sha256(a.tobytes() + b.tobytes()).digest() for a, b in zip(constant, evolving)]
        return hashes


class Problem(Settings):
    """What a surrogate maps to what. A steady problem is one step with no history."""

    inputs: tuple[str, ...]  # Fields that are constant in time.
    outputs: tuple[str, ...]
    history: NonNegativeInt
    start: NonNegativeInt  # The first frame that is predicted when scoring.
    horizon: PositiveInt
    grid: tuple[PositiveInt, ...]
    periodic: tuple[bool, ...]
    background: float | None = None
    frame_stride: PositiveInt = 1  # One step spans this many frames of the data.
    time_step: float | None = None
    parameters: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)

    @property
    def steady(self) -> bool:
        return self.history == 0


@dataclass(frozen=True)
class Samples:
    """`frames` is (N, T, outputs, *grid) and `inputs` is (N, inputs, *grid), from `rows` of `source`."""

    frames: Tensor
    inputs: Tensor
    source: str
    rows: Sequence[int]

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, part: slice) -> "Samples":
        return Samples(self.frames[part], self.inputs[part], self.source, self.rows[part])

    def require_nonzero(self, frames: slice) -> None:
        """A relative error divides by the size of the truth, so one of zero must not reach it."""
        peaks = torch.linalg.vector_norm(self.frames[:, frames].flatten(2), torch.inf, dim=2)
        for sample, frame in (peaks == 0).nonzero()[:1].tolist():
            when = f" in frame {range(self.frames.shape[1])[frames][frame]}" if self.frames.shape[1] > 1 else ""
            raise UserError(
                f"{self.source}: sample {self.rows[sample]} is zero everywhere{when}, so it has no relative error"
            )
