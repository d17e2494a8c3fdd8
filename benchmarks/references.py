"""The published ways to solve the equations, written plainly. The tests use them too."""

import math

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve
from torch import Tensor

from fnotool.spectral import fft_wavenumbers


def published_navier_stokes(w: Tensor, steps: int, viscosity: float = 1e-3, dt: float = 1e-4) -> Tensor:
    """Li et al.'s scheme, with real transforms: Crank-Nicolson diffusion and forward Euler advection."""
    size = len(w)
    kx, ky = (2 * math.pi * k.float() for k in fft_wavenumbers((size, size)))
    laplacian, x = kx**2 + ky**2, 2 * math.pi * torch.arange(size) / size
    kept = torch.maximum(kx.abs(), ky) <= 2 * math.pi * size / 3
    derivatives = 1j * torch.stack([ky / laplacian.clamp_min(1), -kx / laplacian.clamp_min(1), kx, ky])
    forcing, w_hat = torch.fft.rfft2(0.1 * ((x[:, None] + x).sin() + (x[:, None] + x).cos())), torch.fft.rfft2(w)
    before, after = 1 - dt * viscosity * laplacian / 2, 1 + dt * viscosity * laplacian / 2
    for _ in range(steps):
        u, v, w_x, w_y = torch.fft.irfft2(derivatives * w_hat)
        w_hat = (before * w_hat + dt * (forcing - kept * torch.fft.rfft2(u * w_x + v * w_y))) / after
    return w_hat


def direct_darcy(a: np.ndarray) -> np.ndarray:
    size = len(a)
    step, inner = sparse.diags([1.0, -1.0], [0, -1], (size - 1, size - 2)), sparse.eye(size - 2)
    faces = (a[1:, 1:-1] + a[:-1, 1:-1]) / 2, (a[1:-1, 1:] + a[1:-1, :-1]) / 2
    gradients = sparse.kron(step, inner), sparse.kron(inner, step)
    matrix = sum(g.T @ sparse.diags(face.ravel()) @ g for g, face in zip(gradients, faces)) * (size - 1) ** 2
    return np.pad(spsolve(matrix.tocsc(), np.ones((size - 2) ** 2)).reshape(size - 2, -1), 1)
