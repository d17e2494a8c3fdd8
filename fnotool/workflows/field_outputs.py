"""Where predicted frames go: `.h5` and `.npy` files, streamed, and pictures of the first sample."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor

from fnotool.datasets.matching import Match
from fnotool.fields import Problem, Samples
from fnotool.files import atomic
from fnotool.formats.well import Layout, write_well
from fnotool.plots.panels import compare_panels, write_panels

_MOST_FRAMES_DRAWN = 200
_MOST_FIELDS_DRAWN = 4

Sink = Callable[[Samples, int, Tensor], None]
"""Takes a batch, a step counted from 0, and the frame (B, C, *grid) predicted for it."""


@dataclass(frozen=True)
class Extent:
    """What is to be predicted: `steps` frames from `start` on, for the first `samples` samples."""

    problem: Problem
    match: Match
    samples: int
    start: int
    steps: int

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.match.outputs) or self.problem.outputs

    @property
    def known_steps(self) -> int:
        """For how many of the steps the data holds the truth."""
        return min(self.steps, self.match.fields.frames - self.start) if self.match.outputs else 0


def _rows(batch: Samples) -> slice:
    return slice(batch.rows[0], batch.rows[-1] + 1)


@contextmanager
def _npy(path: Path, extent: Extent) -> Iterator[Sink]:
    frame_shape = (len(extent.names), *extent.match.fields.grid)
    shape = (extent.samples, *(() if extent.problem.steady else (extent.steps,)), *frame_shape)
    # Plain writes, since a memory map meets a full disk with a crash and not an error.
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        header = file.tell()

        def write(batch: Samples, step: int, frame: Tensor) -> None:
            for row, values in zip(batch.rows, frame.numpy().astype("<f4")):
                file.seek(header + (row * extent.steps + step) * values.nbytes)
                file.write(values.tobytes())

        yield write


@contextmanager
def _hdf5(path: Path, extent: Extent) -> Iterator[Sink]:
    problem, fields, inputs = extent.problem, extent.match.fields, tuple(extent.match.inputs)
    time_step = fields.time_step or problem.time_step or 1.0
    first_time = 0.0 if fields.times is None else fields.times[0]
    layout = Layout(
        name="fnotool prediction",
        axes=fields.axes or tuple(np.arange(size) / size for size in fields.grid),
        periodic=problem.periodic,
        times=first_time + time_step * np.arange(extent.start, extent.start + extent.steps),
        evolving=() if problem.steady else extent.names,
        constant=inputs + extent.names if problem.steady else inputs,
        parameters=problem.parameters,
    )
    with write_well(path, layout, extent.samples) as datasets:

        def write(batch: Samples, step: int, frame: Tensor) -> None:
            for name, values in zip(inputs if step == 0 else (), batch.inputs.unbind(1)):
                datasets[name][_rows(batch)] = values.numpy()
            for name, values in zip(extent.names, frame.unbind(1)):
                datasets[name][_rows(batch) if problem.steady else (_rows(batch), step)] = values.numpy()

        yield write


def _drawable(fields: Tensor) -> np.ndarray:
    """(C, *grid), with a 3-D grid cut through the middle of its last axis."""
    return (fields[..., fields.shape[-1] // 2] if fields.ndim == 4 else fields).numpy().copy()


@contextmanager
def _picture(path: Path, extent: Extent) -> Iterator[Sink]:
    drawn = range(0, extent.steps, math.ceil(extent.steps / _MOST_FRAMES_DRAWN))
    predicted, true = [], []
    given: dict[str, np.ndarray] = {}

    def collect(batch: Samples, step: int, frame: Tensor) -> None:
        if batch.rows[0] == 0 and step in drawn:
            predicted.append(_drawable(frame[0]))
            if step < extent.known_steps:
                true.append(_drawable(batch.frames[0, extent.start + step]))
            if extent.problem.steady:
                given.update(zip(extent.match.inputs[:_MOST_FIELDS_DRAWN], _drawable(batch.inputs[0])[:, None]))

    yield collect
    rows = [
        compare_panels(name, np.array([f[index] for f in predicted]), np.array([f[index] for f in true]), given)
        for index, name in enumerate(extent.names[:_MOST_FIELDS_DRAWN])
    ]
    captions = [f"Step {step + 1} of {extent.steps}" for step in drawn]
    write_panels(path, rows, ["Sample 0"] if extent.problem.steady else captions)


Opener = Callable[[Path, Extent], AbstractContextManager[Sink]]
ROLLOUT_OUTPUTS: dict[str, Opener] = {".h5": _hdf5, ".hdf5": _hdf5, ".npy": _npy, ".gif": _picture}
PREDICT_OUTPUTS: dict[str, Opener] = {".h5": _hdf5, ".hdf5": _hdf5, ".npy": _npy, ".png": _picture}
