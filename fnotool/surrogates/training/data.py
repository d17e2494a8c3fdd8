"""A run's simulation data: the problem that it poses, and its splits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import torch

from fnotool.base.errors import UserError, unknown
from fnotool.base.progress import Report
from fnotool.simulations.dataset import Dataset, LazyArray
from fnotool.simulations.digests import Digests, fingerprints
from fnotool.simulations.domain import Grid
from fnotool.simulations.field import Field
from fnotool.simulations.generate import generated
from fnotool.simulations.matching import match
from fnotool.simulations.meshes.mesh import Mesh
from fnotool.simulations.naming import with_parts
from fnotool.simulations.pdes.pde import PDE, Stream
from fnotool.simulations.periodicity import find_periodic
from fnotool.simulations.problem import Problem
from fnotool.simulations.reflections import reflector
from fnotool.simulations.samples import Trajectories
from fnotool.surrogates.training.config import FieldTaskConfig
from fnotool.training.config import DataConfig
from fnotool.training.store.checkpoint import Seen

ROOM_FOR_SCORING = 2**26
"""The most values of a validation or test set that are held in memory."""


@dataclass(frozen=True)
class Splits:
    """Rows of the training file."""

    train: list[int]
    validation: list[int]
    test: list[int]


def split(prints: list[bytes], data: DataConfig) -> Splits:
    """Hold whole samples out from the end: the preset's counts where the file is large enough, and else shares of it.

    Copies of one sample stay together, and only training keeps more than one of them.
    """
    count, test = len(prints), 0
    if data.path and not data.test_path and data.test_samples:
        test = min(data.test_samples, count * data.test_samples // (data.test_samples + (data.samples or count)))
    rest = count - test
    spare = rest - (data.samples or rest)
    validation = min(data.validation, max(spare, rest // 10, min(rest - 1, 1)))
    first_rows: dict[bytes, int] = {}
    for row, fingerprint in enumerate(prints):
        first_rows.setdefault(fingerprint, row)
    distinct = list(first_rows.values())
    # The same shares of the distinct samples, with at least one left for training.
    tested = max(len(distinct) - math.ceil(test * len(distinct) / count), 1)
    trained = max(tested - math.ceil(validation * len(distinct) / count), 1)
    train = [row for row, fingerprint in enumerate(prints) if first_rows[fingerprint] <= distinct[trained - 1]]
    return Splits(train[: data.samples], distinct[trained:tested], distinct[tested:])


def training_fields(data: DataConfig, device: torch.device, report: Report, density: int = 1) -> Dataset:
    """Generated data has `density` frames for each of the preset's."""
    if data.path:
        return data.read(data.path).strided(data.stride)
    if not (data.pde and data.samples):
        raise UserError("this preset generates no data of its own; give a file with --data")
    pde = data.training_pde().denser(density)
    fields = generated(pde, data.samples + data.validation, 0, Stream.TRAINING, device, report)
    return replace(fields, source=f"generated {data.pde.name}").strided(data.stride)


def fresh_fields(pde: PDE, samples: int, seed: int, device: torch.device, report: Report) -> Dataset:
    """Solver runs that no training has seen."""
    return replace(generated(pde, samples, seed, Stream.FRESH, device, report), source=f"fresh {pde.name} runs")


def blank_fields(pde: PDE) -> Dataset:
    """The shape of a generator's data, without running it."""
    layout = pde.layout()
    grid = tuple(len(axis) for axis in layout.axes)
    evolving = dict.fromkeys(layout.evolving, LazyArray.of(np.broadcast_to(0.0, (1, len(layout.times), *grid))))
    constant = dict.fromkeys(layout.constant, LazyArray.of(np.broadcast_to(0.0, (1, *grid))))
    return Dataset(
        pde.name, evolving, constant, domain=Grid(grid, layout.periodic, axes=layout.axes), times=layout.times
    )


def pose(task: FieldTaskConfig, fields: Dataset, data: DataConfig) -> Problem:
    """The problem that `task` makes of `fields`."""
    steady = task.name == "steady"
    if steady == bool(fields.evolving):
        kind = "time-dependent" if fields.evolving else "steady"
        raise UserError(f"the preset's task is '{task.name}', but {fields.source} is {kind}; try the preset `auto`")
    candidates = list(fields.constant if steady else fields.evolving)
    outputs = with_parts(task.outputs, candidates) if task.outputs else fields.default_outputs
    for name in set(outputs) - set(candidates):
        raise UserError(f"--target, or task.outputs: {unknown('field', name, candidates)}")
    for name in set(task.keep_mean) - set(outputs):
        raise UserError(f"task.keep_mean: {unknown('field', name, outputs)}")
    forcings = tuple(name for name in fields.evolving if name not in outputs and data.split_version > 1)
    if (forcings or task.clock) and (task.moves or task.average):
        raise UserError("task.moves and task.average do not go with a forcing or a clock")
    inputs = tuple(name for name in fields.constant if name not in outputs)
    box = fields.domain.box if isinstance(fields.domain, Mesh) else None
    if not outputs:
        raise UserError(f"{fields.source} has no field to learn")
    if steady and not inputs and not (isinstance(fields.domain, Mesh) and not fields.domain.is_shared):
        raise UserError(f"{fields.source} has only {', '.join(outputs)}; a steady problem needs an input field too")
    history, start = (0, 0) if steady else (task.history, task.start or task.history)
    require_frames(fields, start * task.frame_stride)
    fields = fields.every(task.frame_stride)
    periodic = task.periodic or find_periodic(fields)
    if len(periodic) != len(fields.grid):
        raise UserError(f"task.periodic has {len(periodic)} entries, but the data has {len(fields.grid)} grid axes")
    for axes in {*task.moves, *task.average} - set(
        (Grid((1,) * len(box.sides)) if box else Grid(fields.grid, periodic)).reflections()
    ):
        raise UserError(f"task: the move {list(axes)} is neither one grid axis nor two alike ones in rising order")
    physical = fields.fields(outputs, forcings)
    if data.split_version == 1:
        physical = tuple(Field.scalar(name, role) for name, role in fields.roles(outputs).items())
    if box:
        inputs, physical = inputs + box.channels, physical + box.fields
    for axes in (*task.moves, *task.average):
        reflector(physical, inputs, axes, outputs)  # It refuses a move that needs a component which is not there.
    is_map = fields.domain.geographic and data.split_version > 2
    return Problem(
        inputs=inputs,
        outputs=tuple(outputs),
        forcings=forcings,
        clock=task.clock,
        box=box,
        fields=physical,
        boundaries=fields.domain.boundaries,
        generator=data.training_pde().plain() if data.pde else None,
        history=history,
        start=start,
        horizon=min(task.horizon or fields.frames, fields.frames - start),
        grid=fields.grid,
        periodic=periodic,
        background=task.background,
        average=tuple(dict.fromkeys(task.average)),
        keep_mean=task.keep_mean,
        frame_stride=task.frame_stride,
        time_step=fields.time_step,
        calendar=fields.calendar,
        units={name: units for name, units in fields.units.items() if name in (*outputs, *inputs, *forcings)},
        corner=tuple(float(x[0]) for x in fields.domain.axes[:2]) if is_map and fields.domain.axes else None,
        spacing=fields.domain.spacing,
        parameters=fields.parameters,
    )


def end_of(fields: Dataset, problem: Problem, first: int) -> Dataset:
    """The one run of `fields`, cut so that the first frame to predict is the model's frame `first`."""
    return fields.select([0]).every(1, (first - problem.start) * problem.frame_stride)


def forecasts_in(fields: Dataset, problem: Problem, most: int) -> Dataset:
    """At most `most` rollouts of the problem's horizon as samples, from starts spread evenly over `fields`."""
    stride = problem.frame_stride
    length = min((problem.start + problem.horizon - 1) * stride + 1, fields.frames)
    starts = (fields.frames - length) // stride + 1
    picks = np.unique(np.linspace(0, fields.samples * starts - 1, most).round().astype(int)).tolist()
    return fields.windows([(pick // starts, pick % starts * stride) for pick in picks], length)


def seen_in(train: Trajectories, digests: Digests, rows: Sequence[int], frames: range) -> Seen:
    """`train` holds the `rows` and `frames` of the data that `digests` is of."""
    kept = torch.from_numpy(digests.to_keep(rows, frames))
    if train.shape[1] > 1:
        return Seen(kept)
    frames_read = (piece.frames[:, 0].double() for _, piece in train.pieces())
    sums = (torch.stack([x.nansum(0), (~x.isnan()).sum(0)]) for x in frames_read)
    total, counts = reduce(torch.add, sums)
    return Seen(kept, (total / counts).nan_to_num(float(total.sum() / counts.sum())).float())


def require_frames(fields: Dataset, start: int) -> None:
    if fields.frames <= start:
        raise UserError(
            f"{fields.source}: each sample of {', '.join(fields.evolving)} has {fields.frames} frames, too few for a "
            f"model whose predictions start at frame {start}"
        )


def read_scorable(problem: Problem, fields: Dataset) -> Trajectories:
    """Every sample, with the frames that scoring needs."""
    matched = match(problem, fields)
    if not matched.outputs:
        raise UserError(f"{fields.source} has no {', '.join(problem.outputs)} to score against")
    require_frames(fields, problem.start * problem.frame_stride)
    return matched.open(range(fields.samples), problem.start + problem.horizon, ROOM_FOR_SCORING)


def test_fields(data: DataConfig, device: torch.device, report: Report, splits: Splits | None = None) -> Dataset | None:
    """A run's test data, where it has any. `splits` are those of its training file, if they are at hand."""
    if data.test_path:
        fields = data.read(data.test_path)
        rows: Sequence[int] = range(fields.samples)[: data.test_samples or None]
    elif data.path and data.test_samples:
        fields = data.read(data.path)
        rows = (splits or split(fingerprints(fields.strided(data.stride), data.split_version), data)).test
    elif data.pde and data.test_samples:
        fields, rows = fresh_fields(data.pde, data.test_samples, 0, device, report), range(data.test_samples)
    else:
        return None
    return fields.select(rows).strided(data.stride) if rows else None
