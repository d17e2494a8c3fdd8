"""`auto` on public data, beside the best simple model that is known for each task.

    python -m benchmarks.public_tasks FOLDER [NAME ...] [--minutes 1] [--seeds 1]

FOLDER holds the sets under the names that docs/your-data.md gives. Each run is cut in time, the first part is given to
`fnotool train auto`, and the model forecasts from every later frame.
"""

import argparse
import json
import time
import warnings
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch

import fnotool
from fnotool.cli.app import main as command
from fnotool.simulations.dataset import Dataset
from fnotool.simulations.formats import Hints, read_fields
from fnotool.simulations.import_data import write_fields
from fnotool.surrogates.rollout import plan, predictions
from fnotool.surrogates.surrogate import Surrogate
from fnotool.training.store.run_folder import RunFolder


class Task(NamedTuple):
    path: str
    axes: str | None
    cut: int  # The first frame that training does not see.
    steps: int
    simple: float  # The error of ridge regression on POD coefficients or of persistence, whichever is less.
    relative: bool = True  # Or else the error is the root mean square.


TASKS = {
    "advection": Task("advection", "n,x,c", 0, 1, 1.4e-5),
    "burgers": Task("one-d/burgers.mat", "x,t", 81, 10, 0.00108),
    "kdv": Task("one-d/kdv.mat", "x,t", 161, 10, 0.235),
    "kuramoto-sivashinsky": Task("one-d/kuramoto_sivishinky.mat", "x,t", 201, 10, 0.595),
    "allen-cahn": Task("one-d/AC.mat", "x,t", 161, 10, 0.00041),
    "schroedinger": Task("one-d/NLS.mat", "x,t", 161, 10, 0.00901),
    "ostia": Task("ostia", None, 43, 3, 0.868, relative=False),
    "navy-winds": Task("navy-winds", None, 106, 3, 1.83, relative=False),
}


def train_auto(data: Path, run: Path, minutes: float, seed: int, *more: str) -> tuple[Surrogate, float]:
    """Also the time that the command takes outside the network's main run, as a share of `minutes`."""
    began = time.monotonic()
    with redirect_stdout(StringIO()), suppress(SystemExit):
        command([*f"train auto --minutes {minutes} --seed {seed}".split(), "--data", str(data), "-o", str(run), *more])
    beside = time.monotonic() - began - RunFolder(run).records()[-1].seconds
    return fnotool.load(run), beside / (60 * minutes)


def _forecasts(model: Surrogate, fields: Dataset, steps: int) -> torch.Tensor:
    """(N, steps, C, points), from the frames that each sample has."""
    frames: dict[int, list[torch.Tensor]] = {}
    for new in predictions(model, plan(model, fields, fields.frames if fields.evolving else None, steps)):
        frames.setdefault(new.step, []).append(new.frame)
    return torch.stack([torch.cat(parts) for parts in frames.values()], dim=1).flatten(3)


def _error(ours: torch.Tensor, truth: torch.Tensor, relative: bool) -> float:
    squares = (ours.double() - truth).square()
    if relative:
        return float((squares.nansum((1, 3)) / truth.double().square().nansum((1, 3))).sqrt().mean())
    return float(squares.nanmean().sqrt())


def score(folder: Path, task: Task, minutes: float, seed: int) -> dict:
    with TemporaryDirectory() as scratch:
        if not task.cut:
            data, test = (folder / task.path / f"advection_{part}.npz" for part in ("training", "testing"))
            model, choosing = train_auto(data, Path(scratch, "run"), minutes, seed, "--axes", task.axes)
            starts = whole = read_fields(test, hints=Hints(task.axes))
            truth = whole.read(model.problem.outputs, range(whole.samples)).flatten(3)
        else:
            whole = read_fields(folder / task.path, hints=Hints(task.axes))
            write_fields(data := Path(scratch, "train.h5"), whole.every(1, 0, task.cut), lambda _: None)
            model, choosing = train_auto(data, Path(scratch, "run"), minutes, seed)
            history, firsts = model.problem.history, range(task.cut + 1, whole.frames - task.steps + 1)
            starts = whole.windows([(0, first - history) for first in firsts], history)
            future = whole.windows([(0, first) for first in firsts], task.steps)
            truth = future.read(model.problem.outputs, range(future.samples), range(task.steps)).flatten(3)
    ours, linear = (_forecasts(x, starts, task.steps) for x in (model, model.variant(blend=model.problem.linear)))
    error = _error(ours, truth, task.relative)
    result = {"error": error, "linear": _error(linear, truth, task.relative), "ratio": error / task.simple}
    result["choosing"] = choosing
    if task.cut:
        long = _forecasts(model, starts, 10 * task.steps).numpy()
        known = whole.read(model.problem.outputs, [0], range(whole.frames)).flatten(3).numpy()
        (low, high), (least, most) = ((np.nanmin(x, (0, 1, 3)), np.nanmax(x, (0, 1, 3))) for x in (known, long))
        result["outside"] = float((np.maximum(low - least, most - high).clip(0) / (high - low)).max())
        result["spread"] = float(np.nanstd(long[:, -1]) / np.nanstd(truth.numpy()))
    return {key: float(f"{value:.3g}") for key, value in result.items()} | {"choice": model.problem.choice}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(TASKS))
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", fnotool.Caution)
    for name in arguments.names or TASKS:
        for seed in range(arguments.seeds):
            result = score(arguments.folder, TASKS[name], arguments.minutes, seed)
            print(json.dumps({"task": name, "seed": seed, "simple": TASKS[name].simple, **result}), flush=True)


if __name__ == "__main__":
    main()
