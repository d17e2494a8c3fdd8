"""The Fourier transform of fields that are mirrored at their walls, which lie on the outer points.

A field that vanishes at a wall continues smoothly past it with its sign flipped, and one without flux continues
as it is. A network may hold either kind, so channel c flips its sign at the w-th walled axis if bit w of c is set.
"""

from functools import reduce

import torch
from torch import Tensor

from fnotool.spectral.fourier import FourierBasis, Shape, cached, fourier_basis


class MirroredBasis(FourierBasis):
    """The mirror image is never built: its spectrum is that of the field itself, mirrored."""

    def __init__(self, plain: FourierBasis, walls: tuple[int, ...], device: torch.device) -> None:
        """`plain` has room for the mirror image along each axis in `walls`."""
        self._plain, self._walls = plain, walls
        super().__init__(plain.grid, plain.modes, plain.dtype, device, plain.periods)

    def _prepare(self, weights: Tensor, device: torch.device) -> Tensor:
        shares = [torch.ones(size, dtype=self.dtype) for size in self.grid]
        for axis in self._walls:
            shares[axis][[0, -1]] = 0.5  # A point on the wall is its own image.
        self._shares = reduce(lambda a, b: a[..., None] * b, shares).flatten().to(device)
        return self._plain._weights

    def _analyse(self, rows: Tensor) -> Tensor:
        spectrum = self._plain.analyse((rows.unflatten(1, (-1, len(self._shares))) * self._shares).flatten(1))
        channels, last = torch.arange(rows.shape[0], device=rows.device), len(self.grid) - 1
        for bit, axis in enumerate(self._walls):
            image = spectrum.flip(axis) if axis < last else spectrum.flip(list(range(last))).conj().resolve_conj()
            spectrum = torch.addcmul(spectrum, image, (1 - 2 * (channels // 2**bit % 2)).to(spectrum.dtype))
        return spectrum

    def _of_real_field(self, spectrum: Tensor) -> Tensor:
        return self._plain._of_real_field(spectrum)

    def _synthesise(self, coordinates: Tensor, gelu: bool) -> Tensor:
        return self._plain._synthesise(coordinates, gelu)


def mirrored_basis(
    grid: Shape, modes: Shape, dtype: torch.dtype, device: torch.device, periodic: tuple[bool, ...]
) -> FourierBasis:
    walls = tuple(axis for axis, wraps in enumerate(periodic) if not wraps and grid[axis] > 1)
    periods = tuple(2 * size - 2 if axis in walls else size for axis, size in enumerate(grid))
    return cached(MirroredBasis, fourier_basis(grid, modes, dtype, device, periods), walls, device)
