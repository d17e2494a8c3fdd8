"""The symmetries that a problem can have, and a test of them for a steady one."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor

from fnotool.base.errors import UserError
from fnotool.simulations.dataset import Dataset
from fnotool.simulations.domain import Grid, Reflection
from fnotool.simulations.reflections import reflector

_FEWEST_SAMPLES, _MOST_SAMPLES, _MOST_VALUES = 100, 1000, 2**24
_SLACK = 1.03  # Of the fit's error on reflected samples, over that on the samples as they are.


def _linear_fit(x: Tensor, y: Tensor) -> Callable[[Tensor, Tensor], float]:
    """Ridge regression from x to y. Gives its error on samples like them, each judged by the fit that left it out."""
    x_mean, y_mean = x.mean(0), y.mean(0)
    features, targets = (x - x_mean).flatten(1), (y - y_mean).flatten(1)
    gram = (features @ features.T).double()

    def error(inverse: Tensor, new_x: Tensor, new_y: Tensor) -> float:
        blend = ((new_x - x_mean).flatten(1) @ features.T).double() @ inverse
        blend -= (blend.diagonal() / inverse.diagonal())[:, None] * inverse
        return float((blend.float() @ targets - (new_y - y_mean).flatten(1)).norm())

    unit = (gram.diagonal().mean() + 1e-30) * torch.eye(len(gram))
    fits = [partial(error, torch.linalg.inv(gram + ridge * unit)) for ridge in (1e-4, 1e-2, 1)]
    return min(fits, key=lambda fit: fit(x, y))


def possible_reflections(fields: Dataset, outputs: Sequence[str], periodic: tuple[bool, ...]) -> Iterator[Reflection]:
    """Those that map the grid onto itself, and need no component that the data lacks."""
    physical = fields.fields(outputs)
    for axes in Grid(fields.grid, periodic).reflections():
        with suppress(UserError):
            reflector(physical, fields.names, axes)
            yield axes


def find_symmetries(fields: Dataset, outputs: Sequence[str], periodic: tuple[bool, ...]) -> list[Reflection]:
    """The reflections under which a linear fit from the inputs to `outputs` predicts as well as it does without them.

    There are none unless the fit explains most of the outputs, since a poor one would pass any.
    """
    inputs = [name for name in fields.constant if name not in outputs]
    # The file's last quarter may be held out.
    count = min(fields.samples * 3 // 4, _MOST_SAMPLES, _MOST_VALUES // math.prod(fields.grid))
    if count < _FEWEST_SAMPLES or not inputs:
        return []
    x, y = (fields.read(names, range(count))[:, 0] for names in (inputs, outputs))
    if x.isnan().any() or y.isnan().any():
        return []
    x_std, y_std = (v.std((0, *range(2, v.ndim)), keepdim=True).clamp_min(1e-30) for v in (x, y))
    error = _linear_fit(x / x_std, y / y_std)
    plain, physical = error(x / x_std, y / y_std), fields.fields(outputs)
    if not plain < ((y - y.mean(0)) / y_std).norm() / 2:
        return []

    def holds(axes: Reflection) -> bool:
        reflect_x, reflect_y = reflector(physical, inputs, axes), reflector(physical, outputs, axes)
        return error(reflect_x(x) / x_std, reflect_y(y) / y_std) <= _SLACK * plain

    return list(filter(holds, possible_reflections(fields, outputs, periodic)))
