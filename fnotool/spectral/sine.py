"""The sine basis, in which the five-point Laplacian with zero walls is diagonal."""

import math
from collections.abc import Callable

import torch
from torch import Tensor


def poisson_solver(size: int, device: torch.device) -> Callable[[Tensor], Tensor]:
    """Maps f (B, size, size) to the u with `4 u - (its four neighbours) = f` that is zero outside, in float32."""
    index = torch.arange(1, size + 1, dtype=torch.float64)
    angle = math.pi / (size + 1)
    eigenvalues = (2 * (angle / 2 * index).sin()) ** 2
    inverse = (1 / (eigenvalues[:, None] + eigenvalues)).to(device, torch.float32)
    # The orthonormal DST-I, which is its own inverse.
    sines = ((angle * index.outer(index)).sin() * math.sqrt(2 / (size + 1))).to(device, torch.float32)

    def transform(x: Tensor) -> Tensor:
        return torch.bmm(sines.expand_as(x), x @ sines)

    return lambda f: transform(transform(f.float()).mul_(inverse)).to(f.dtype)
