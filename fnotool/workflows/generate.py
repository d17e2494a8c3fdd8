"""Generating data, into a file or into the cache."""

import hashlib
import json
from enum import IntEnum
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from platformdirs import user_cache_path

from fnotool.devices import CPU
from fnotool.errors import UserError
from fnotool.fields import FieldSet
from fnotool.files import require_path
from fnotool.formats import read_fields
from fnotool.formats.well import write_well
from fnotool.pdes import PDE
from fnotool.progress import Progress, Report, silent

_SOLVER_REVISION = 1  # Part of the cache's key: raise it when a solver's results change.


class Stream(IntEnum):
    """Separate random streams, so that no seed can put training data into a test."""

    TRAINING = 0
    FRESH = 1
    EXPORTED = 2


def read_initial(path: Path) -> np.ndarray:
    """Initial states (N, H, W) from a `.npy` file."""
    require_path(path)
    try:
        states = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise UserError(f"{path} is not a .npy file of numbers ({error})") from None
    if states.ndim != 3 or states.shape[1] != states.shape[2] or not states.size or states.dtype.kind not in "fiub":
        raise UserError(f"{path} must hold real square states (N, H, W), not {states.dtype} {states.shape}")
    for index, state in enumerate(states):
        if not np.isfinite(state).all():
            raise UserError(f"{path}: sample {index} is NaN or infinite")
    return states


def generate(
    pde: PDE,
    path: Path,
    samples: int,
    seed: int = 0,
    stream: Stream = Stream.EXPORTED,
    initial: np.ndarray | None = None,
    device: torch.device = CPU,
    report: Report = silent,
) -> None:
    """Solve in batches, streaming to `path`. Sample i depends on the seed, the stream and i alone."""
    size = 16 * torch.get_num_threads() if device.type == "cpu" else 256
    with write_well(path, pde.layout(), samples) as datasets:
        for first in range(0, samples, size):
            report(Progress(f"Generating {pde.name}", first / samples, f"{first}/{samples}"))
            rows = range(first, min(first + size, samples))
            states = [
                pde.initial(np.random.default_rng([seed, stream, row])) if initial is None else initial[row]
                for row in rows
            ]
            for name, values in pde.solve(torch.from_numpy(np.array(states, np.float32)).to(device)).items():
                datasets[name][rows.start : rows.stop] = values.cpu().numpy()
    report(Progress(f"Generating {pde.name}", 1.0))


def generated(pde: PDE, samples: int, seed: int, stream: Stream, device: torch.device, report: Report) -> FieldSet:
    """Samples from the cache, made first if they are not there."""
    key = hashlib.sha256(json.dumps([pde.plain(), seed, stream, _SOLVER_REVISION]).encode()).hexdigest()[:16]
    path = user_cache_path("fnotool", ensure_exists=True) / f"{pde.name}-{stream.name.lower()}-{key}.h5"
    with FileLock(path.with_suffix(".lock")):
        try:
            enough = read_fields(path).samples >= samples
        except UserError:  # Missing or damaged.
            enough = False
        if not enough:
            generate(pde, path, samples, seed, stream, None, device, report)
        return read_fields(path).select(range(samples))
