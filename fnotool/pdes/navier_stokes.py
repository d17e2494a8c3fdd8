"""Forced two-dimensional Navier-Stokes on the periodic unit square (Li et al., 2021).

    dw/dt + u . grad w = nu Lap w + f,    u = (d psi/dy, -d psi/dx),    -Lap psi = w,
    f = 0.1 (sin 2 pi (x + y) + cos 2 pi (x + y))

The published data came from a first-order scheme on 256x256 points with a step of 1e-4. This solver is
pseudo-spectral with fourth-order integrating-factor steps, and takes the grid and step that the viscosity needs.
"""

import math
from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from fnotool.errors import UserError
from fnotool.formats.well import Layout
from fnotool.pdes.pde import PDE
from fnotool.pdes.random_field import periodic_field
from fnotool.spectral import fft_wavenumbers, resize

_INITIAL_GRID = 256
_COURANT = 2.0  # Of the fastest kept wave; RK4 is stable up to 2.8.
_MOST_STEPS = 100_000  # For one frame.


class Solver:
    """Advances spectra of vorticity, as `rfft2` gives them, on a grid of `size` x `size`."""

    def __init__(self, size: int, viscosity: float, like: Tensor) -> None:
        self.size = size
        self._complex = torch.empty(0, dtype=like.dtype.to_complex(), device=like.device)
        kx, ky = (2 * math.pi * k for k in fft_wavenumbers((size, size)))
        laplacian = kx**2 + ky**2
        kept = (kx.abs() < 2 * math.pi * size / 3) & (ky < 2 * math.pi * size / 3)
        self._decay_rate = viscosity * laplacian
        self._to_velocity = (1j * torch.stack([ky, -kx]) / laplacian.clamp_min(1)).to(self._complex)
        # Basdevant's form, which takes four transforms: u . grad w = (dxx - dyy)(u v) + dxy (v^2 - u^2).
        self._from_product = (kept * (kx**2 - ky**2)).to(self._complex)
        self._from_squares = (kept * kx * ky).to(self._complex)
        phase = 2 * math.pi / size * (torch.arange(size).double()[:, None] + torch.arange(size))
        self._forcing = torch.fft.rfft2(0.1 * (phase.sin() + phase.cos())).to(self._complex)

    def velocity(self, w_hat: Tensor) -> Tensor:
        """(B, 2, size, size)."""
        return torch.fft.irfft2(w_hat[:, None] * self._to_velocity, s=(self.size, self.size))

    def _tendency(self, w_hat: Tensor) -> Tensor:
        """All of dw/dt but diffusion."""
        u, v = self.velocity(w_hat).unbind(1)
        product, squares = torch.fft.rfft2(u * v), torch.fft.rfft2((v * v).addcmul_(u, u, value=-1))
        return torch.addcmul(self._forcing, product, self._from_product).addcmul_(squares, self._from_squares)

    def advance(self, w_hat: Tensor, duration: float, steps: int) -> Tensor:
        dt = duration / steps
        half = (-dt / 2 * self._decay_rate).exp().to(self._complex)
        for _ in range(steps):
            # Lawson's RK4, with everything carried to the middle of the step.
            middle, k1 = half * w_hat, half * self._tendency(w_hat)
            k2 = self._tendency(middle.add(k1, alpha=dt / 2))
            k3 = self._tendency(middle.add(k2, alpha=dt / 2))
            k4 = self._tendency(middle.add(k3, alpha=dt).mul_(half))
            w_hat = middle.add_(k1, alpha=dt / 6).add_(k2.add_(k3), alpha=dt / 3).mul_(half).add_(k4, alpha=dt / 6)
        return w_hat


class NavierStokes(PDE):
    """Frames are at t = 1, 2, ... times `time_step`; the initial state is not among them."""

    name: Literal["navier-stokes"] = "navier-stokes"
    viscosity: float = Field(1e-3, ge=1e-5)
    grid: int = Field(64, ge=4, le=1024)
    frames: PositiveInt = 50
    time_step: PositiveFloat = 1.0
    solver_grid: int | None = Field(None, ge=8, le=2048)
    solver_step: PositiveFloat | None = None

    def layout(self) -> Layout:
        return Layout(
            name=self.name,
            axes=(np.arange(self.grid) / self.grid,) * 2,
            periodic=(True, True),
            times=self.time_step * np.arange(1, self.frames + 1),
            evolving=("vorticity",),
            parameters={"viscosity": self.viscosity},
        )

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return periodic_field(_INITIAL_GRID, alpha=2.5, tau=7, rng=rng)

    def resolution(self) -> tuple[int, float]:
        """The solver's grid and its longest step."""
        size, step = next(
            (size, step)
            for least, size, step in ((1e-3, 48, 0.2), (3e-4, 96, 0.1), (1e-4, 128, 0.1), (0, 256, 0.1))
            if self.viscosity >= least
        )
        return self.solver_grid or size, self.solver_step or step

    def solve(self, initial: Tensor) -> dict[str, Tensor]:
        size, longest = self.resolution()
        solver = Solver(size, self.viscosity, initial)
        w_hat = torch.fft.rfft2(resize(initial[:, None], (size, size))[:, 0])
        frames = []
        for _ in range(self.frames):
            steps = self._steps(solver.velocity(w_hat), longest)
            for count in steps.unique().tolist():
                w_hat[steps == count] = solver.advance(w_hat[steps == count], self.time_step, count)
            frames.append(self._record(torch.fft.irfft2(w_hat, s=(size, size))))
        vorticity = torch.stack(frames, dim=1)
        if not vorticity.isfinite().all():
            raise UserError("the Navier-Stokes solver became unstable; set a smaller solver_step")
        return {"vorticity": vorticity}

    def _steps(self, velocity: Tensor, longest: float) -> Tensor:
        """How many steps each sample needs for its next frame: a multiple of the usual number."""
        usual = math.ceil(round(self.time_step / longest, 6))
        fastest_wave = 2 * math.pi * velocity.shape[-1] / 3 * velocity.abs().sum(1).amax((1, 2))
        steps = usual * (fastest_wave * self.time_step / usual / _COURANT).ceil().clamp_min(1)
        if not (steps <= _MOST_STEPS).all():
            raise UserError(
                f"the Navier-Stokes flow is too fast or unstable: a frame would take over {_MOST_STEPS} steps. "
                "Use a weaker initial vorticity or a shorter time_step"
            )
        return steps.long()

    def _record(self, vorticity: Tensor) -> Tensor:
        """The values at the stored grid's points, taken by stride as in the published data."""
        stride = math.ceil(vorticity.shape[-1] / self.grid)
        if vorticity.shape[-1] != stride * self.grid:
            vorticity = resize(vorticity[:, None], (stride * self.grid,) * 2)[:, 0]
        return vorticity[:, ::stride, ::stride]

    def symmetry(self, fields: Tensor, rng: np.random.Generator) -> Tensor:
        """The maps that leave the forcing as it is: shifts along its level lines, a mirror and a half turn."""
        size, shift = self.grid, int(rng.integers(self.grid))
        if size % 2 == 0 and rng.random() < 0.5:
            fields = -fields.mT.roll(size // 2, -2)
        if size % 4 == 0 and rng.random() < 0.5:
            fields = fields.flip(-2, -1).roll(size // 4 + 2, -2)
        return fields.roll((shift, -shift), (-2, -1))
