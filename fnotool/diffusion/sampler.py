"""Sampling by the probability-flow ODE."""

from collections.abc import Callable
from itertools import pairwise, product

import numpy as np
import torch
from torch import Tensor

from fnotool.diffusion.process import Process

Function = Callable[[Tensor, Tensor], Tensor]
"""Of a state and a time."""

T_MIN = 1e-4
"""The ODE is singular at 0, so it stops here, where the noise is under one 8-bit level."""

_NOISE_BLOCK = 64


def rk4(velocity: Function, x: Tensor, times: Tensor) -> Tensor:
    """Integrate through `times` by the classical Runge-Kutta method: the supplement's equations 4 to 8."""
    for t, t_next in pairwise(times):
        h = t_next - t
        k1 = velocity(x, t)
        k2 = velocity(x + h / 2 * k1, t + h / 2)
        k3 = velocity(x + h / 2 * k2, t + h / 2)
        k4 = velocity(x + h * k3, t_next)
        x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return x


def time_steps(steps: int) -> Tensor:
    """`steps + 1` times from 1 down to T_MIN, evenly spaced in log t as the solution's changes are."""
    return T_MIN ** torch.linspace(0, 1, steps + 1, dtype=torch.float64)


def sample(process: Process, denoise: Function, noise: Tensor, times: Tensor) -> Tensor:
    """Follow the ODE from the kernel around zero at `times[0]`, and end with the estimate of x_0."""
    times = times.to(noise)
    x = process.perturb(torch.zeros_like(noise), times[0], noise)
    x = rk4(lambda x, t: process.velocity(x, t, denoise(x, t)), x, times)
    return denoise(x, times[-1])


def positional_noise(seed: int, rows: range, columns: range) -> Tensor:
    """Standard normal (3, H, W) that depends only on the seed and each pixel's position, so that tiles agree."""
    side = _NOISE_BLOCK
    down, across = (range(pixels.start // side, -(-pixels.stop // side)) for pixels in (rows, columns))
    noise = np.empty((3, len(down), side, len(across), side), np.float32)
    for (i, row), (j, column) in product(enumerate(down), enumerate(across)):
        noise[:, i, :, j] = np.random.default_rng([seed, row, column]).standard_normal((3, side, side))
    plane = torch.from_numpy(noise).view(3, len(down) * side, -1)
    return plane.narrow(1, rows.start % side, len(rows)).narrow(2, columns.start % side, len(columns))
