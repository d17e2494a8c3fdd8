"""neuraloperator's `.pt` files: a dictionary with the tensors `x` and `y`."""

import pickle
from pathlib import Path

import numpy as np
import torch

from fnotool.errors import UserError
from fnotool.fields import FieldSet, LazyArray

_MOST_CHANNELS = 3  # A second axis this short is too short to be a grid's.


def _load(path: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise UserError(f"{path} holds Python objects other than tensors, which fnotool never loads") from None
    for keys in (("x", "y"), ("input", "output")):
        if isinstance(content, dict) and all(isinstance(content.get(key), torch.Tensor) for key in keys):
            if any(content[key].is_complex() for key in keys):
                raise UserError(f"{path} holds complex numbers; store the real and imaginary parts as channels")
            x, y = (content[key].detach().float().numpy() for key in keys)
            return x, y
    raise UserError(f"{path} is not a neuraloperator data set: it has no tensors named `x` and `y`")


def _channels(name: str, array: np.ndarray) -> dict[str, LazyArray]:
    count = array.shape[1]
    return {f"{name}{index}" if count > 1 else name: LazyArray.of(array[:, index]) for index in range(count)}


def read_neuraloperator(path: Path) -> FieldSet:
    """Pairs of fields, with or without a channel axis; or trajectories `y` whose first frame is `x`."""
    x, y = _load(path)
    if x.ndim >= 2 and y.ndim == x.ndim + 1 and y.shape[1] > 1 and np.array_equal(x, y[:, 0], equal_nan=True):
        return FieldSet(str(path), {"y": LazyArray.of(y)})
    shapes = f"`x` {x.shape} and `y` {y.shape}"
    # The second axis holds channels where it is short, or where it is all that differs.
    if not (x.ndim == y.ndim > 2 and x.shape[1] != y.shape[1] and x.shape[2:] == y.shape[2:]):
        x, y = (a[:, None] if a.ndim == 2 or (a.ndim > 2 and a.shape[1] > _MOST_CHANNELS) else a for a in (x, y))
    if x.ndim < 3 or x.shape[2:] != y.shape[2:]:
        raise UserError(
            f"{path}: cannot tell how {shapes} fit together. fnotool reads both as (N, *grid) or (N, C, *grid) "
            "on one grid, or `y` as (N, T, *grid) with `x` as its first frame"
        )
    targets = _channels("y", y)
    return FieldSet(str(path), constant=_channels("x", x) | targets, targets=tuple(targets))
