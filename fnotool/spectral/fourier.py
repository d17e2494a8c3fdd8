"""The truncated Fourier transform in any number of dimensions.

A field is real, (B, C, *grid). Its spectrum is complex, (*band, B, C): frequencies come first, so that mixing
channels is one batched matrix product. With k modes, an axis of the band runs over -(k-1), ..., k-1, except
the last, which runs over 0, ..., k-1 because a real field's other half follows by symmetry.

Coefficients are means over the grid, so one band-limited function has the same spectrum on every grid.
A frequency that a grid cannot hold, the ambiguous Nyquist frequency included, has the coefficient zero.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from fnotool.base.devices import CPU, full_precision
from fnotool.base.errors import UserError
from fnotool.base.matmul import matmul, runs_eagerly_on_cpu

Shape = tuple[int, ...]

MOST_MODES = 2**18
"""In a layer's band: 362 an axis in two dimensions, and 40 in three."""

_MOST_MATRIX_MODES = 64  # On a CPU the two bases cross near here, on axes of 256 to 8192 points.


def wavenumbers(modes: Sequence[int]) -> list[Tensor]:
    """The integer frequencies along each axis of the band."""
    return [torch.arange(1 - k, k) for k in modes[:-1]] + [torch.arange(modes[-1])]


def require_band(modes: Sequence[int]) -> None:
    if modes[-1] * math.prod(2 * k - 1 for k in modes[:-1]) > MOST_MODES:
        raise UserError(f"the modes {list(modes)} make a band past the limit of {MOST_MODES:,} frequencies")


def fft_wavenumbers(grid: Shape) -> Sequence[Tensor]:
    """The integer frequencies of every entry that `rfftn` gives, as float64: one tensor for each axis."""
    axes = [torch.fft.fftfreq(size, 1 / size, dtype=torch.float64) for size in grid[:-1]]
    return torch.meshgrid([*axes, torch.arange(grid[-1] // 2 + 1, dtype=torch.float64)], indexing="ij")


class FourierBasis(ABC):
    """Takes fields on one grid to their kept modes and back. From the grid's end to the `periods` lie zeros.

    Inside a network, fields are rows, (C, B * points). The way back leads through real coordinates, (C, B, M), whose
    squares add up to a field's mean square, as Parseval's theorem has it.
    """

    def __init__(
        self, grid: Shape, modes: Shape, dtype: torch.dtype, device: torch.device, periods: Shape | None = None
    ) -> None:
        if dtype not in (torch.float32, torch.float64):
            raise UserError(f"Fourier transforms need float32 or float64, not {dtype}; use torch.autocast instead")
        self.grid, self.periods, self.modes, self.dtype = grid, periods or grid, modes, dtype
        self.band = tuple(len(k) for k in wavenumbers(modes))
        self._held = [2 * k.abs() < size for k, size in zip(wavenumbers(modes), self.periods)]
        # A mode off the plane of last frequency 0 also stands for its mirror image.
        self._sizes = (2.0 - (torch.arange(modes[-1]) == 0).double()).sqrt()
        sizes = reduce(lambda a, b: a[..., None] & b, self._held) * self._sizes
        mean = torch.zeros(*self.band, 2, dtype=dtype)
        mean[(*(k - 1 for k in modes[:-1]), 0, 0)] = 1
        self.constant = mean.flatten().to(device)
        """The coordinates of the field that is 1 everywhere."""
        self._weights = self._prepare(torch.stack([sizes, sizes], -1), device).flatten().to(device, dtype)
        self._varying_weights = self._weights * (1 - self.constant)

    def forward(self, field: Tensor) -> Tensor:
        """(B, C, *grid) -> (*band, B, C)."""
        return self.analyse(field.transpose(0, 1).flatten(1))

    def inverse(self, spectrum: Tensor) -> Tensor:
        """(*band, B, C) -> (B, C, *grid): the real part of the Fourier series, for any spectrum."""
        rows = self.synthesise(self.coordinates(spectrum))
        return rows.view(rows.shape[0], -1, *self.grid).transpose(0, 1)

    def analyse(self, rows: Tensor) -> Tensor:
        """The spectrum of rows."""
        with full_precision(rows):
            return self._analyse(rows if rows.dtype == self.dtype else rows.to(self.dtype))

    def coordinates(self, spectrum: Tensor, mean: bool = True) -> Tensor:
        """Those of the field that a spectrum stands for, with or without its mean."""
        parts = torch.view_as_real(self._of_real_field(spectrum).movedim((-1, -2), (0, 1)).contiguous())
        return parts.flatten(2) * (self._weights if mean else self._varying_weights)

    def synthesise(self, coordinates: Tensor, gelu: bool = False) -> Tensor:
        """Rows from coordinates; or their GELU, which the last matrix product can include."""
        with full_precision(coordinates):
            return self._synthesise(coordinates, gelu)

    @abstractmethod
    def _prepare(self, weights: Tensor, device: torch.device) -> Tensor:
        """Gives the factors (*band, 2) that make coordinates of `_of_real_field`, from the usual ones."""

    @abstractmethod
    def _analyse(self, rows: Tensor) -> Tensor: ...

    @abstractmethod
    def _of_real_field(self, spectrum: Tensor) -> Tensor: ...

    @abstractmethod
    def _synthesise(self, coordinates: Tensor, gelu: bool) -> Tensor: ...


class MatrixBasis(FourierBasis):
    """One real matrix product an axis, which computes the kept modes alone.

    The last axis gives real and imaginary parts side by side. The others take the Hartley transform U, by `cos + sin`,
    which needs half the work of a complex one and gives `Z[k] = (U[k] + i U[-k]) (1 - i) / 2`.
    """

    def _prepare(self, weights: Tensor, device: torch.device) -> Tensor:
        *leading, last = (
            held[:, None] * torch.exp(2j * math.pi / period * (k.outer(torch.arange(size)) % period).double())
            for k, size, period, held in zip(wavenumbers(self.modes), self.grid, self.periods, self._held)
        )
        self._hartley = [(wave.real + wave.imag).to(device, self.dtype) for wave in leading]
        self._hartley_back = [matrix.T for matrix in self._hartley]
        analysis = last.conj() * (0.5 - 0.5j) ** len(leading) / math.prod(self.periods)
        self._analysis, synthesis = (
            torch.view_as_real(waves.T.contiguous()).flatten(1).to(device, self.dtype)
            for waves in (analysis, last.conj() * self._sizes[:, None])
        )
        self._synthesis = synthesis.T.contiguous()
        weights[..., 0, 1] = 0  # The sine of frequency 0.
        return weights

    def _analyse(self, rows: Tensor) -> Tensor:
        parts = matmul(rows.reshape(-1, self.grid[-1]), self._analysis)
        for axis in reversed(range(len(self._hartley))):
            parts = self._along(axis, self._hartley[axis], parts)
        spectrum = torch.view_as_complex(parts.view(rows.shape[0], -1, *self.band, 2))
        spectrum = spectrum.movedim((0, 1), (-1, -2)).contiguous()
        for axis in range(len(self._hartley)):
            spectrum = spectrum.add(spectrum.flip(axis), alpha=1j)
        return spectrum

    def _of_real_field(self, spectrum: Tensor) -> Tensor:
        for axis in range(len(self._hartley)):
            spectrum = spectrum.add(spectrum.flip(axis), alpha=-1j)
        return spectrum * (0.5 + 0.5j) ** len(self._hartley) if self._hartley else spectrum

    def _synthesise(self, coordinates: Tensor, gelu: bool) -> Tensor:
        parts = coordinates
        for axis, matrix in enumerate(self._hartley_back):
            parts = self._along(axis, matrix, parts)
        return matmul(parts.view(-1, 2 * self.band[-1]), self._synthesis, gelu).view(coordinates.shape[0], -1)

    def _along(self, axis: int, matrix: Tensor, parts: Tensor) -> Tensor:
        """The axes after this one hold modes."""
        lines = parts.view(-1, matrix.shape[1], 2 * math.prod(self.band[axis + 1 :]))
        return torch.bmm(matrix.expand(lines.shape[0], -1, -1), lines)


def _low_modes(x: Tensor, period: int, count: int) -> Tensor:
    return torch.fft.rfft(x, n=period)[..., :count] * (1 / period)


class _LowModes(torch.autograd.Function):
    """Its gradient is a real FFT too, where autograd would take a complex one."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, period: int, count: int) -> Tensor:
        ctx.size, ctx.period = x.shape[-1], period
        return _low_modes(x, period, count)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        halved = gradient * (0.5 / ctx.period)  # The inverse counts every mode twice, but for the first.
        halved[..., 0] *= 2
        return torch.fft.irfft(halved, n=ctx.period, norm="forward")[..., : ctx.size], None, None


class FFTBasis(FourierBasis):
    """An FFT an axis, cropped to the kept modes before the next one."""

    def _prepare(self, weights: Tensor, device: torch.device) -> Tensor:
        self._in_band = [held.nonzero()[:, 0].to(device) for held in self._held]
        axes = zip(wavenumbers(self.modes), self._held, self.periods)
        self._in_fft = [(k[held] % period).to(device) for k, held, period in axes]
        self._shares = (1 / self._sizes).repeat_interleave(2).to(device, self.dtype)
        return weights

    def _analyse(self, rows: Tensor) -> Tensor:
        low_modes, count = _LowModes.apply if runs_eagerly_on_cpu(rows) else _low_modes, len(self._in_band[-1])
        spectrum = low_modes(rows.reshape(rows.shape[0], -1, *self.grid), self.periods[-1], count)
        spectrum = F.pad(spectrum, (0, self.band[-1] - count)) if count < self.band[-1] else spectrum
        for axis in reversed(range(len(self.grid) - 1)):
            spectrum = torch.fft.fft(spectrum, n=self.periods[axis], dim=axis + 2, norm="forward")
            spectrum = _move(spectrum, axis + 2, self._in_fft[axis], self._in_band[axis], self.band[axis])
        return spectrum.movedim((0, 1), (-1, -2)).contiguous()

    def _of_real_field(self, spectrum: Tensor) -> Tensor:
        """The plane of last frequency 0 holds both k and -k, and a real field has only its Hermitian part."""
        plane, rest = spectrum.split([1, self.band[-1] - 1], dim=-3)
        return torch.cat([(plane + plane.flip(list(range(plane.ndim - 3))).conj()) / 2, rest], dim=-3)

    def _synthesise(self, coordinates: Tensor, gelu: bool) -> Tensor:
        spectrum = torch.view_as_complex(
            (coordinates.unflatten(2, (*self.band[:-1], -1)) * self._shares).unflatten(-1, (-1, 2))
        )
        for axis, (size, period) in enumerate(zip(self.grid[:-1], self.periods)):
            spectrum = _move(spectrum, axis + 2, self._in_band[axis], self._in_fft[axis], period)
            spectrum = torch.fft.ifft(spectrum, dim=axis + 2, norm="forward").narrow(axis + 2, 0, size)
        field = torch.fft.irfft(spectrum[..., : len(self._in_band[-1])], n=self.periods[-1], norm="forward")
        rows = field[..., : self.grid[-1]].flatten(1).contiguous()
        return F.gelu(rows) if gelu else rows


def _move(x: Tensor, dim: int, sources: Tensor, targets: Tensor, size: int) -> Tensor:
    """Zeros of length `size` along `dim`, with the entries `sources` of `x` at `targets`."""
    picked = x.index_select(dim, sources)
    return x.new_zeros(*x.shape[:dim], size, *x.shape[dim + 1 :]).index_copy_(dim, targets, picked)


_most_matrix_modes = ContextVar("most_matrix_modes", default=_MOST_MATRIX_MODES)


@contextmanager
def matrices_only() -> Iterator[None]:
    """For a program that is to run where there may be no precise FFT."""
    token = _most_matrix_modes.set(MOST_MODES)
    try:
        yield
    finally:
        _most_matrix_modes.reset(token)


@lru_cache(maxsize=32)
@torch.inference_mode(False)
def cached(kind: Callable[..., FourierBasis], *settings: Hashable) -> FourierBasis:
    return kind(*settings)


def fourier_basis(
    grid: Shape,
    modes: Shape,
    dtype: torch.dtype = torch.float32,
    device: torch.device = CPU,
    periods: Shape | None = None,
) -> FourierBasis:
    """The faster basis for this size: a point costs O(modes) by matrices and O(log grid) by the FFT."""
    return cached(
        MatrixBasis if max(modes) <= _most_matrix_modes.get() else FFTBasis, grid, modes, dtype, device, periods
    )


def resize(field: Tensor, grid: Shape) -> Tensor:
    """Periodic (B, C, *old) on another grid, keeping the frequencies that both grids hold."""
    old = tuple(field.shape[2:])
    modes = tuple((min(sizes) + 1) // 2 for sizes in zip(old, grid))
    spectrum = fourier_basis(old, modes, field.dtype, field.device).forward(field)
    return fourier_basis(grid, modes, field.dtype, field.device).inverse(spectrum)
