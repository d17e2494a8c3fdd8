"""A run's simulation data: the problem that it poses, and its splits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from fnotool.datasets.matching import find_periodic, match
from fnotool.datasets.symmetries import possible_moves
from fnotool.errors import UserError, unknown
from fnotool.fields import FieldSet, LazyArray, Problem
from fnotool.pdes.pde import PDE, Stream
from fnotool.progress import Report
from fnotool.samples import Trajectories
from fnotool.tasks.fields import FieldTaskConfig
from fnotool.workflows.config import DataConfig
from fnotool.workflows.generate import generated

ROOM_FOR_SCORING = 2**26
"""The most values of a validation or test set that are held in memory."""


@dataclass(frozen=True)
class Splits:
    """Rows of the training file."""

    train: list[int]
    validation: list[int]
    test: list[int]


def split(fingerprints: list[bytes], data: DataConfig) -> Splits:
    """Hold whole samples out from the end: the preset's counts where the file is large enough, and else shares of it.

    Copies of one sample stay together, and only training keeps more than one of them.
    """
    count, test = len(fingerprints), 0
    if data.path and not data.test_path and data.test_samples:
        test = min(data.test_samples, count * data.test_samples // (data.test_samples + (data.samples or count)))
    rest = count - test
    spare = rest - (data.samples or rest)
    validation = min(data.validation, max(spare, rest // 10, min(rest - 1, 1)))
    first_rows: dict[bytes, int] = {}
    for row, fingerprint in enumerate(fingerprints):
        first_rows.setdefault(fingerprint, row)
    distinct = list(first_rows.values())
    # The same shares of the distinct samples, with at least one left for training.
    tested = max(len(distinct) - math.ceil(test * len(distinct) / count), 1)
    trained = max(tested - math.ceil(validation * len(distinct) / count), 1)
    train = [row for row, fingerprint in enumerate(fingerprints) if first_rows[fingerprint] <= distinct[trained - 1]]
    return Splits(train[: data.samples], distinct[trained:tested], distinct[tested:])


def training_fields(data: DataConfig, device: torch.device, report: Report, density: int = 1) -> FieldSet:
    """Generated data has `density` frames for each of the preset's."""
    if data.path:
        return data.read(data.path).strided(data.stride)
    if not (data.pde and data.samples):
        raise UserError("this preset generates no data of its own; give a file with --data")
    pde = data.training_pde().denser(density)
    fields = generated(pde, data.samples + data.validation, 0, Stream.TRAINING, device, report)
    return replace(fields, source=f"generated {data.pde.name}").strided(data.stride)


def fresh_fields(pde: PDE, samples: int, seed: int, device: torch.device, report: Report) -> FieldSet:
    """Solver runs that no training has seen."""
    return replace(generated(pde, samples, seed, Stream.FRESH, device, report), source=f"fresh {pde.name} runs")


def blank_fields(pde: PDE) -> FieldSet:
    """The shape of a generator's data, without running it."""
    layout = pde.layout()
    grid = tuple(len(axis) for axis in layout.axes)
    evolving = dict.fromkeys(layout.evolving, LazyArray.of(np.broadcast_to(0.0, (1, len(layout.times), *grid))))
    constant = dict.fromkeys(layout.constant, LazyArray.of(np.broadcast_to(0.0, (1, *grid))))
    return FieldSet(pde.name, evolving, constant, periodic=layout.periodic, times=layout.times, axes=layout.axes)


def pose(task: FieldTaskConfig, fields: FieldSet) -> Problem:
    """The problem that `task` makes of `fields`."""
    steady = task.name == "steady"
    if steady == bool(fields.evolving):
        kind = "time-dependent" if fields.evolving else "steady"
        raise UserError(f"the preset's task is '{task.name}', but {fields.source} is {kind}; try the preset `auto`")
    candidates = list(fields.constant if steady else fields.evolving)
    outputs = task.outputs or fields.default_outputs
    for name in set(outputs) - set(candidates):
        raise UserError(f"task.outputs: {unknown('field', name, candidates)}")
    inputs = tuple(name for name in fields.constant if name not in outputs)
    if steady and not inputs:
        raise UserError(f"{fields.source} has only {', '.join(outputs)}; a steady problem needs an input field too")
    history, start = (0, 0) if steady else (task.history, task.start or task.history)
    require_frames(fields, start * task.frame_stride)
    fields = fields.every(task.frame_stride)
    periodic = task.periodic or find_periodic(fields)
    if len(periodic) != len(fields.grid):
        raise UserError(f"task.periodic has {len(periodic)} entries, but the data has {len(fields.grid)} grid axes")
    for axes in {*task.moves, *task.average} - set(possible_moves(fields.grid, periodic)):
        raise UserError(f"task: the move {list(axes)} is neither one grid axis nor two alike ones in rising order")
    return Problem(
        inputs=inputs,
        outputs=tuple(outputs),
        history=history,
        start=start,
        horizon=min(task.horizon or fields.frames, fields.frames - start),
        grid=fields.grid,
        periodic=periodic,
        background=task.background,
        average=tuple(dict.fromkeys(task.average)),
        frame_stride=task.frame_stride,
        time_step=fields.time_step,
        spacing=fields.spacing,
        parameters=fields.parameters,
    )


def require_frames(fields: FieldSet, start: int) -> None:
    if fields.frames <= start:
        raise UserError(
            f"{fields.source}: each sample of {', '.join(fields.evolving)} has {fields.frames} frames, too few for a "
            f"model whose predictions start at frame {start}"
        )


def read_scorable(problem: Problem, fields: FieldSet) -> Trajectories:
    """Every sample, with the frames that scoring needs."""
    matched = match(problem, fields)
    if not matched.outputs:
        raise UserError(f"{fields.source} has no {', '.join(problem.outputs)} to score against")
    require_frames(fields, problem.start * problem.frame_stride)
    return matched.open(range(fields.samples), problem.start + problem.horizon, ROOM_FOR_SCORING)


def test_fields(data: DataConfig, device: torch.device, report: Report) -> FieldSet | None:
    """A run's test data, where it has any."""
    if data.test_path:
        fields = data.read(data.test_path)
        rows: Sequence[int] = range(fields.samples)[: data.test_samples or None]
    elif data.path:
        fields = data.read(data.path)
        rows = split(fields.strided(data.stride).fingerprints(), data).test if data.test_samples else []
    elif data.pde and data.test_samples:
        fields, rows = fresh_fields(data.pde, data.test_samples, 0, device, report), range(data.test_samples)
    else:
        return None
    return fields.select(rows).strided(data.stride) if rows else None
