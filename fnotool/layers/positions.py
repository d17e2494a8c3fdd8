"""What a network is told of each point's place."""

import math
from functools import lru_cache
from typing import Literal

import torch
from torch import Tensor

Coordinates = Literal["none", "linear", "natural"]
"""`linear` is the DSFNO paper's i / (n - 1). `natural` is i / n on a walled axis, and a cosine and a sine on a
periodic one."""


@lru_cache(maxsize=8)
@torch.inference_mode(False)
def position_channels(
    grid: tuple[int, ...],
    periodic: tuple[bool, ...],
    coordinates: Coordinates,
    waves: tuple[tuple[int, ...], ...],
    dtype: torch.dtype,
    device: torch.device,
) -> Tensor:
    """(C, *grid). Each of `waves` adds the cosine and sine of that wave vector."""
    points = torch.meshgrid([torch.arange(size, dtype=torch.float64) / size for size in grid], indexing="ij")
    channels, phases = [], [torch.stack([k * x for k, x in zip(wave, points)]).sum(0) for wave in waves]
    for x, size, wraps in zip(points, grid, periodic):
        if coordinates == "linear":
            channels.append(x * size / max(size - 1, 1))
        elif coordinates == "natural":
            (phases if wraps else channels).append(x)
    channels += [wave(2 * math.pi * phase) for phase in phases for wave in (torch.cos, torch.sin)]
    return (torch.stack(channels) if channels else torch.empty(0, *grid)).to(device, dtype)


def point_coordinates(field: Tensor) -> Tensor:
    """The linear coordinates of every point of (B, C, *grid): (points, axes)."""
    grid = tuple(field.shape[2:])
    return position_channels(grid, (False,) * len(grid), "linear", (), field.dtype, field.device).flatten(1).T
