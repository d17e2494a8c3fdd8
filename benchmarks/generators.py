"""Each generator's error and time for one sample on one thread, beside the published method's.

python benchmarks/generators.py [PDE]...
"""

import math
import sys
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve
from torch import Tensor

from fnotool.metrics import relative_l2
from fnotool.pdes import PDE, Darcy, NavierStokes, ShallowWater
from fnotool.spectral import fft_wavenumbers

T = TypeVar("T")


def timed(job: Callable[[], T]) -> tuple[T, float]:
    started = time.process_time()
    return job(), time.process_time() - started


def make(pde: PDE, count: int, name: str) -> tuple[Tensor, Tensor, float]:
    """Initial states, their field `name`, and the seconds for each, in the batches that `data generate` uses."""

    def job() -> tuple[Tensor, Tensor]:
        states = torch.tensor(np.array([pde.initial(np.random.default_rng(i)) for i in range(count)], np.float32))
        return states, torch.cat([pde.solve(part)[name] for part in states.split(pde.samples_per_thread)])

    (states, fields), seconds = timed(job)
    return states, fields, seconds / count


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


def navier_stokes() -> None:
    for viscosity, frames, count, checked, grid in ((1e-3, 50, 16, 4, 128), (1e-4, 30, 4, 2, 256)):
        pde = NavierStokes(viscosity=viscosity, frames=frames)
        states, fields, seconds = make(pde, count, "vorticity")
        converged = pde.model_copy(update={"solver_grid": grid, "solver_step": 0.025}).solve(states[:checked].double())
        error = relative_l2(fields[:checked].double(), converged["vorticity"]).max()
        print(f"Navier-Stokes {viscosity:g}: {seconds:.3f} s; worst of {checked} is {error:.1e} from float64 on {grid}")
        if viscosity == 1e-3:
            published = timed(lambda w=states[0]: published_navier_stokes(w, 500))[1] * 1000
            print(f"  the published scheme: {published:.0f} s from 500 steps, {published / seconds:.0f} times as long")


def darcy() -> None:
    states, fields, seconds = make(Darcy(), 48, "pressure")
    exact, direct = timed(lambda: np.array([direct_darcy(a) for a in states[:8].double().numpy()]))
    error = relative_l2(fields[:8].double(), torch.from_numpy(exact[:, ::5, ::5])).max()
    print(f"Darcy: {seconds:.4f} s; worst of 8 is {error:.1e} from a sparse direct solve")
    print(f"  that solve: {direct / 8:.3f} s, {direct / 8 / seconds:.1f} times as long")


def shallow_water() -> None:
    _, fields, seconds = make(ShallowWater(family="rich", grid=128), 4, "height")
    mass = fields.double().sum((2, 3))
    print(f"Shallow water: {seconds:.3f} s; mass drifts by at most {(mass / mass[:, :1] - 1).abs().max():.1e}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    benchmarks = {"navier-stokes": navier_stokes, "darcy": darcy, "shallow-water": shallow_water}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
