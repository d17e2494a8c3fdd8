"""The sine basis, in which the five-point Laplacian with zero walls is diagonal."""

import math
from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor


@lru_cache(maxsize=4)
def poisson_solver(size: int, device: torch.device) -> Callable[[Tensor], Tensor]:
    """Maps f (B, size, size) to the u with `4 u - (its four neighbours) = f` that is zero outside, in float32."""
    half, angle = (size + 1) // 2, math.pi / (size + 1)
    # Odd frequencies are even about the middle and even ones odd, so each set needs only half of the points.
    frequencies = torch.arange(1, 2 * half + 1, dtype=torch.float64).view(half, 2).T
    synthesis = (angle * frequencies[..., None] * torch.arange(1, half + 1)).sin() * math.sqrt(2 / (size + 1))
    analysis = synthesis.clone()
    analysis[..., -1] /= 1 + size % 2  # A middle point lies in both halves.
    eigenvalues = (2 * (angle / 2 * frequencies).sin()) ** 2
    inverse = 1 / (eigenvalues[:, None, :, None] + eigenvalues[:, None])
    analysis, synthesis, inverse = (x.to(device, torch.float32) for x in (analysis, synthesis, inverse))

    def fold(x: Tensor, dim: int) -> Tensor:
        front, back = x.narrow(dim, 0, half), x.narrow(dim, size - half, half).flip(dim)
        return torch.stack([front + back, front - back], dim=1)

    def unfold(x: Tensor, dim: int) -> Tensor:
        even, odd = x.unbind(1)
        return torch.cat([even + odd, (even - odd).narrow(dim, 0, size - half).flip(dim)], dim)

    def solve(f: Tensor) -> Tensor:
        spectrum = analysis[:, None] @ fold(fold(f.float(), -1), -2) @ analysis.mT
        return unfold(unfold(synthesis.mT[:, None] @ spectrum.mul_(inverse) @ synthesis, -2), -1).to(f.dtype)

    return solve
