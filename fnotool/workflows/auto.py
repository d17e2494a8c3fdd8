"""The settings that the `auto` preset takes from the data."""

import math

from fnotool.config.presets import Tree
from fnotool.datasets.matching import find_periodic
from fnotool.datasets.symmetries import find_symmetries
from fnotool.fields import FieldSet

# By the number of grid axes: a layer holds width^2 (2 modes - 1)^axes numbers.
_MOST_MODES = {1: 24, 2: 12, 3: 5}
_WIDTH = {1: 48, 2: 24, 3: 16}


def choose_settings(fields: FieldSet) -> Tree:
    axes, periodic = len(fields.grid), find_periodic(fields)
    walled = [size for size, wraps in zip(fields.grid, periodic) if not wraps]
    task: Tree = {"name": "forecast" if fields.evolving else "steady", "periodic": list(periodic)}
    if fields.evolving:
        task["stages"] = [{"begin": 0, "unroll": 1}, {"begin": 0.5, "unroll": 4}]
    else:
        task["moves"] = [list(axes) for axes in find_symmetries(fields, fields.default_outputs, periodic)]
    model = {
        "width": _WIDTH[axes],
        "modes": [min(_MOST_MODES[axes], (size + 1) // 2) for size in fields.grid],
        "padding": math.ceil(min(walled) / 8) if walled else 0,
    }
    batch_size = min(max(2**14 // math.prod(fields.grid), 4), 32, fields.samples)
    return {"task": task, "model": model, "train": {"batch_size": batch_size}}
