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

import torch
from torch import Tensor

from fnotool.devices import CPU, full_precision
from fnotool.errors import UserError
from fnotool.products import product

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
    """Takes fields on one grid to their kept modes and back. From the grid's end to the `periods` lie zeros."""

    def __init__(
        self, grid: Shape, modes: Shape, dtype: torch.dtype, device: torch.device, periods: Shape | None = None
    ) -> None:
        if dtype not in (torch.float32, torch.float64):
            raise UserError(f"Fourier transforms need float32 or float64, not {dtype}; use torch.autocast instead")
        self.grid, self.periods, self.modes = grid, periods or grid, modes
        self.band = tuple(len(k) for k in wavenumbers(modes))
        self._held = [2 * k.abs() < size for k, size in zip(wavenumbers(modes), self.periods)]
        self._dtype = dtype
        mean = torch.zeros(self.band, dtype=dtype)
        mean[(*(k - 1 for k in modes[:-1]), 0)] = 1
        self.constant = mean[..., None, None].to(device, dtype.to_complex())
        """The spectrum of the field that is 1 everywhere."""
        varying = reduce(lambda a, b: a[..., None] & b, self._held) * (1 - mean)
        counts = varying * torch.where(torch.arange(modes[-1]) == 0, 0.5, 2)
        self._counts, self._plane_counts = (x.flatten().to(device) for x in (counts, counts[..., 0]))
        self._signs = torch.tensor([1, -1], dtype=dtype, device=device)
        self._prepare(dtype, device)

    def forward(self, field: Tensor) -> Tensor:
        """(B, C, *grid) -> (*band, B, C)."""
        with full_precision(field):
            return self._forward(field.to(self._dtype))

    def inverse(self, spectrum: Tensor) -> Tensor:
        """(*band, B, C) -> (B, C, *grid): the real part of the Fourier series, for any spectrum."""
        with full_precision(spectrum):
            return self._inverse(spectrum)

    def variance(self, spectrum: Tensor) -> Tensor:
        """The variance over the grid of `inverse(spectrum)`, by Parseval's theorem: (B, C).

        Where the last frequency is 0, the band holds both k and -k, and the field has `(Z[k] + conj(Z[-k])) / 2`.
        """
        parts = torch.view_as_real(spectrum).reshape(len(self._counts), -1)
        plane = parts[:: self.band[-1]]
        with full_precision(spectrum):
            squares, products = self._counts @ (parts * parts), self._plane_counts @ (plane * plane.flip(0))
        return torch.addcmul(squares.view(-1, 2), products.view(-1, 2), self._signs).sum(1).view(spectrum.shape[-2:])

    @abstractmethod
    def _prepare(self, dtype: torch.dtype, device: torch.device) -> None: ...

    @abstractmethod
    def _forward(self, field: Tensor) -> Tensor: ...

    @abstractmethod
    def _inverse(self, spectrum: Tensor) -> Tensor: ...


def _hermitian(plane: Tensor) -> Tensor:
    """The part of the plane of last frequency 0 that a real field can have: (*band[:-1], 1, B, C)."""
    return (plane + plane.flip(list(range(plane.ndim - 3))).conj()) / 2


class MatrixBasis(FourierBasis):
    """One real matrix product an axis, which computes the kept modes alone.

    The last axis gives real and imaginary parts side by side. The others take the Hartley transform U, by `cos + sin`,
    which needs half the work of a complex one and gives `Z[k] = (U[k] + i U[-k]) (1 - i) / 2`. That last factor is
    part of the last axis's matrix. Fields have their channels outermost in memory, as pointwise layers leave them.
    """

    def _prepare(self, dtype: torch.dtype, device: torch.device) -> None:
        *leading, last = (
            held[:, None] * torch.exp(2j * math.pi / period * (k.outer(torch.arange(size)) % period).double())
            for k, size, period, held in zip(wavenumbers(self.modes), self.grid, self.periods, self._held)
        )
        self._hartley = [(wave.real + wave.imag).to(device, dtype) for wave in leading]
        parts = torch.view_as_real((last.conj() * (0.5 - 0.5j) ** len(leading)).T.contiguous())
        twice_but_mean = 2.0 - (torch.arange(self.modes[-1]) == 0).double()
        self._analysis = (parts / math.prod(self.periods)).flatten(1).to(device, dtype)
        self._synthesis = (parts * twice_but_mean[:, None]).flatten(1).T.contiguous().to(device, dtype)

    def _forward(self, field: Tensor) -> Tensor:
        parts = product(field.transpose(0, 1).reshape(-1, self.grid[-1]), self._analysis)
        for axis in reversed(range(len(self._hartley))):
            parts = self._along(axis, self._hartley[axis], parts)
        spectrum = torch.view_as_complex(parts.view(field.shape[1], field.shape[0], *self.band, 2))
        spectrum = spectrum.movedim((0, 1), (-1, -2)).contiguous()
        for axis in range(len(self._hartley)):
            spectrum = spectrum.add(spectrum.flip(axis), alpha=1j)
        return spectrum

    def _inverse(self, spectrum: Tensor) -> Tensor:
        for axis in range(len(self._hartley)):
            spectrum = spectrum.add(spectrum.flip(axis), alpha=-1j)
        parts = torch.view_as_real(spectrum.movedim((-1, -2), (0, 1)).contiguous())
        for axis, matrix in enumerate(self._hartley):
            parts = self._along(axis, matrix.T, parts)
        field = product(parts.view(-1, 2 * self.band[-1]), self._synthesis)
        return field.view(spectrum.shape[-1], spectrum.shape[-2], *self.grid).transpose(0, 1)

    def _along(self, axis: int, matrix: Tensor, parts: Tensor) -> Tensor:
        """The axes after this one hold modes."""
        lines = parts.view(-1, matrix.shape[1], 2 * math.prod(self.band[axis + 1 :]))
        return torch.bmm(matrix.expand(lines.shape[0], -1, -1), lines)


class FFTBasis(FourierBasis):
    """An FFT an axis, cropped to the kept modes before the next one."""

    def _prepare(self, dtype: torch.dtype, device: torch.device) -> None:
        self._in_band = [held.nonzero()[:, 0].to(device) for held in self._held]
        axes = zip(wavenumbers(self.modes), self._held, self.periods)
        self._in_fft = [(k[held] % period).to(device) for k, held, period in axes]

    def _forward(self, field: Tensor) -> Tensor:
        spectrum = field
        for axis in reversed(range(len(self.grid))):
            transform = torch.fft.fft if spectrum.is_complex() else torch.fft.rfft
            spectrum = transform(spectrum, n=self.periods[axis], dim=axis + 2, norm="forward")
            spectrum = _move(spectrum, axis + 2, self._in_fft[axis], self._in_band[axis], self.band[axis])
        return spectrum.movedim((0, 1), (-2, -1)).contiguous()

    def _inverse(self, spectrum: Tensor) -> Tensor:
        plane, rest = spectrum.split([1, self.band[-1] - 1], dim=-3)
        spectrum = torch.cat([_hermitian(plane), rest], dim=-3).movedim((-2, -1), (0, 1))
        for axis, (size, period) in enumerate(zip(self.grid[:-1], self.periods)):
            spectrum = _move(spectrum, axis + 2, self._in_band[axis], self._in_fft[axis], period)
            spectrum = torch.fft.ifft(spectrum, dim=axis + 2, norm="forward").narrow(axis + 2, 0, size)
        field = torch.fft.irfft(spectrum[..., : len(self._in_band[-1])], n=self.periods[-1], norm="forward")
        return field[..., : self.grid[-1]]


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
