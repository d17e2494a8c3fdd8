"""Mirrors and exchanges of grid axes."""

from collections.abc import Callable

import torch
from torch import Tensor

Move = tuple[int, ...]
"""One grid axis to mirror, or two to exchange."""


def move(fields: Tensor, axes: Move, dimensions: int) -> Tensor:
    """(..., *grid), where the grid has `dimensions` axes."""
    dims = [axis - dimensions for axis in axes]
    return fields.flip(dims) if len(dims) == 1 else fields.transpose(*dims)


def symmetrised(step: Callable[[Tensor], Tensor], axes: Move) -> Callable[[Tensor], Tensor]:
    """The mean of `step` on (B, C, *grid) and of the same seen through the move."""

    def averaged(x: Tensor) -> Tensor:
        both = step(torch.cat([x, move(x, axes, x.ndim - 2)])).unflatten(0, (2, x.shape[0]))
        return (both[0] + move(both[1], axes, x.ndim - 2)) / 2

    return averaged
