"""The settings that the `auto` preset takes from the data and the time allowed."""

import math

import numpy as np
from pydantic import AliasPath, BaseModel, Field

from fnotool.base.presets import Tree, flatten, merge
from fnotool.base.progress import Note, Report
from fnotool.base.settings import parse
from fnotool.simulations.dataset import Dataset, LazyArray
from fnotool.simulations.domain import Grid
from fnotool.simulations.meshes.mesh import Mesh
from fnotool.simulations.naming import with_parts
from fnotool.simulations.periodicity import find_periodic
from fnotool.surrogates.auto.forecasts import Steps
from fnotool.surrogates.auto.history import needs_history
from fnotool.surrogates.auto.symmetries import find_symmetries, possible_reflections
from fnotool.surrogates.training.objective import coarsest_stride
from fnotool.surrogates.training.windows import FEW_RUNS
from fnotool.training.config import DataConfig

# By the number of grid axes, for a steady problem: a layer holds width^2 (2 modes - 1)^axes numbers.
_STEADY_MODES = {1: 24, 2: 12, 3: 5}
_STEADY_WIDTH = {1: 48, 2: 24, 3: 16}
_FORECAST_MODES, _MOST_MODES = {1: 32, 2: 16, 3: 8}, {1: 64, 2: 32, 3: 12}
_MOST_CARRIED = {1: 512, 2: 64, 3: 16}  # Modes. A finer grid than these need would take longer than the network.
_POINTS_PER_MODE = 2.5  # Of a coarser grid to train on.
_HISTORY, _LONGEST_HORIZON, _VALUES_SCORED = 3, 40, 2**24
_MOST_HELD_OUT, _POINTS_VALIDATED_A_MINUTE = 50, 2**21  # One validation then takes about 2% of the time.
_POINT_CHANNELS_A_MINUTE = 2**15  # A width that leaves a few thousand samples for each minute of one core.
_STAGES: list[Tree] = [{"begin": 0, "noise": 0.01}, {"begin": 0.6, "unroll": 3, "noise": 0.003}]
_LONG_UNROLL = 10
_LONGER_STAGES: list[Tree] = [
    _STAGES[0],
    _STAGES[1] | {"begin": 0.5},
    _STAGES[1] | {"begin": 0.75, "unroll": _LONG_UNROLL},
]
_CARRIED = 0.5  # The least `Steps.renewal` at which transport is worth a trial.
_MESH_MODES, _MOST_POINTS = {1: 24, 2: 6, 3: 4}, 2048  # The second is of a mesh in one update.
_FEWEST_STARTS = 6  # Of the rollouts that validate a model of one run.
_BASES, _USUAL_MODEL = ("equation", "linear"), {"block": "gated"}
_USUAL_MINUTES = 5  # What `auto` sizes a model for under a budget in epochs.

STAND_IN = Dataset(
    "one periodic field on 64x64",
    {"u": LazyArray.of(np.broadcast_to(0.0, (1000, 64, 64, 64)))},
    domain=Grid(periodic=(True, True)),
)
"""For a dry run without data."""


def _width(fields: Dataset, minutes: float, widest: int, points: int = 0) -> int:
    """As wide as the time allows, which pays with its square root, and at least three channels to a field."""
    affordable = _POINT_CHANNELS_A_MINUTE * math.sqrt(minutes) / (points or math.prod(fields.grid))
    return max(min(4 * round(affordable / 4), widest), 12, 3 * len(fields.names))


def _steady(fields: Dataset, outputs: list[str], periodic: tuple[bool, ...], minutes: float) -> Tree:
    axes, walled = len(fields.grid), [size for size, wraps in zip(fields.grid, periodic) if not wraps]
    symmetries = [list(axes) for axes in find_symmetries(fields, outputs, periodic)]
    model = {
        "weights": "symmetric",
        "width": _width(fields, minutes, _STEADY_WIDTH[axes]),
        "modes": [min(_STEADY_MODES[axes], (size + 1) // 2) for size in fields.grid],
        "padding": math.ceil(min(walled) / 8) if walled else 0,
    }
    trials = [{"model": {"base": "linear"}}]
    return {"task": {"name": "steady", "moves": symmetries, "trials": trials}, "model": model, "train": {"lr": 7e-3}}


def _horizon(fields: Dataset, history: int) -> int:
    """Of one run, a third of what is held out, so that validation has many starts."""
    fitting = _VALUES_SCORED // (len(fields.evolving) * math.prod(fields.grid))
    usual = fields.frames // 15 + 1 if fields.samples == 1 else fields.frames
    return max(min(usual, fields.frames - history, _LONGEST_HORIZON, fitting), 1)


def _forecast(fields: Dataset, outputs: list[str], periodic: tuple[bool, ...], minutes: float) -> Tree:
    axes, steps = len(fields.grid), Steps(fields, outputs) if fields.frames > 1 and fields is not STAND_IN else None
    whole = steps is not None and not steps.has_missing
    history = _HISTORY if fields.frames >= 3 * _HISTORY and needs_history(fields, outputs) else 1
    most, points, horizon = _FORECAST_MODES[axes], math.prod(fields.grid), _horizon(fields, history)
    kept, coarser = steps.conserved() if steps and whole else [], Tree()
    # A base has its own way with the mean, which may be nearer the truth than a constant one.
    trials: list[Tree] = [{"model": {"base": base}} | ({"task": {"keep_mean": []}} if kept else {}) for base in _BASES]
    if history > 1:
        trials.insert(0, {"task": {"history": 1}, "model": {"differences": False}})
    if steps and whole and all(periodic):
        band = steps.band()
        most = min(max(band, most), _MOST_MODES[axes])
        if (side := math.ceil(_POINTS_PER_MODE * max(band, most))) <= max(fields.grid) // 2:
            coarser = {"grid": side}
            points = math.prod(size // coarsest_stride(size, side) for size in fields.grid)
        if steps.renewal() > _CARRIED:
            trials.append({"model": {"transport": min(band + 1, _MOST_CARRIED[axes])}})
        trials += [{"model": {"coordinates": "none"}}, {"model": {"block": "product"}}]
    if horizon >= _LONG_UNROLL:
        trials.append({"task": {"stages": [stage | coarser for stage in _LONGER_STAGES]}})
    clock = steps.clock() if steps else []
    if whole and not clock and len(outputs) == len(fields.evolving):
        trials += [{"task": {"moves": [list(x)]}} for x in possible_reflections(fields, outputs, periodic)]
    task = {
        "name": "forecast",
        "history": history,
        "horizon": horizon,
        "clock": clock,
        "keep_mean": kept,
        "stages": [stage | coarser for stage in _STAGES],
        "trials": trials,
    }
    # A mirrored axis has twice the period, and so twice the modes.
    held = [(size + 1) // 2 if wraps else size - 1 for size, wraps in zip(fields.grid, periodic)]
    model = {
        "weights": "smooth",
        "width": _width(fields, minutes, 32 if minutes > 10 else 20, points),
        "modes": [max(min(size, most), 1) for size in held],
        "mirror": not all(periodic),
        "differences": history > 1,
    }
    return {"task": task, "model": model, "train": {"lr": 1.5e-2, "batch_size": max(2**13 // points, 2)}}


def _on_meshes(fields: Dataset, mesh: Mesh, outputs: list[str], minutes: float) -> Tree:
    axes, points = len(mesh.spanned), min(fields.grid[0], _MOST_POINTS)
    trials: list[Tree] = [{"model": {"base": "linear"}}]
    task: Tree = {"name": "steady", "points": _MOST_POINTS, "trials": trials}
    if fields.evolving:
        task |= {"name": "forecast", "history": 1, "horizon": _horizon(fields, 1), "stages": _STAGES}
    if not (mesh.numbering or len(outputs) < len(fields.evolving)):
        trials += [{"task": {"moves": [[axis]], "average": [[axis]]}} for axis in range(axes)]
    model = {
        "weights": "diagonal",
        "width": max(40, min(2 * len(outputs), 64)),
        "depth": 4 if minutes > 10 else 3,
        "modes": _MESH_MODES[axes] + 2 * (minutes > 10),
        "coordinates": "none",
    }
    return {
        "task": task,
        "model": model,
        "train": {"lr": 2.5e-2, "batch_size": max(2**12 // points, 2), "weight_decay": 0.02},
    }


def choose_settings(fields: Dataset, periodic: tuple[bool, ...] | None, minutes: float, outputs: list[str]) -> Tree:
    periodic = periodic if periodic and len(periodic) == len(fields.grid) else find_periodic(fields)
    if isinstance(fields.domain, Mesh):
        chosen = _on_meshes(fields, fields.domain, outputs, minutes)
    else:
        chosen = (_forecast if fields.evolving else _steady)(fields, outputs, periodic, minutes)
        chosen["model"]["coordinates"] = "natural"
    points, windows = math.prod(fields.grid), fields.samples * (fields.frames if fields.samples < FEW_RUNS else 1)
    chosen["task"] |= {"periodic": list(periodic), "outputs": outputs}
    chosen["train"]["batch_size"] = min(chosen["train"].get("batch_size", max(2**14 // points, 4)), 32, windows)
    affordable = _POINTS_VALIDATED_A_MINUTE * minutes / (chosen["task"].get("horizon", 1) * points)
    fewest = _FEWEST_STARTS if fields.samples == 1 else 2
    return chosen | {"data": {"validation": min(max(int(affordable), fewest), _MOST_HELD_OUT)}}


class _Given(BaseModel):
    """What a preset may say already that bears on `auto`'s choice."""

    periodic: tuple[bool, ...] | None = Field(None, validation_alias=AliasPath("task", "periodic"))
    outputs: tuple[str, ...] | None = Field(None, validation_alias=AliasPath("task", "outputs"))
    minutes: float | None = Field(None, gt=0, allow_inf_nan=False, validation_alias=AliasPath("train", "minutes"))


def choose_for(tree: Tree, source: str, report: Report) -> Tree:
    data, given = parse(DataConfig, tree.get("data", {}), f"{source}: data"), parse(_Given, tree, source)
    fields, stated = data.read(data.path).strided(data.stride) if data.path else STAND_IN, flatten(tree)
    candidates = list(fields.evolving or fields.constant)
    outputs = [name for name in with_parts(given.outputs or (), candidates) if name in candidates]
    chosen = choose_settings(fields, given.periodic, given.minutes or _USUAL_MINUTES, outputs or fields.default_outputs)
    chosen["train"]["recover"] = "train.lr" not in stated
    # What the user has set is not put to a trial, and some settings rule out a base.
    fixed = {*stated} - {f"model.{key}" for key, value in _USUAL_MODEL.items() if stated.get(f"model.{key}") == value}
    fixed |= {"model.base"} if stated.get("model.transport") or stated.get("model.substeps", 1) != 1 else set()
    fixed |= {"model.transport"} if stated.get("model.base") else set()
    fixed |= {"task.moves"} if stated.get("task.clock") else set()
    chosen["task"]["trials"] = [trial for trial in chosen["task"]["trials"] if not fixed & flatten(trial).keys()]
    if stated.get("model.name") != "fno":
        chosen = merge(chosen, {"task": {"trials": [], "moves": []}}) | {"model": {}}
    if data.path:
        taken = [f"{key}={value}" for key, value in flatten(chosen).items() if key not in stated]
        report(Note(f"Read {fields.describe(outputs)}"))
        if taken:
            report(Note(f"Chosen from the data: {'; '.join(taken)}"))
    return chosen
