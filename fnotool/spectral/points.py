"""The Fourier basis at scattered points (Lingsch et al., 2024): the waves themselves, as a matrix."""

import math
from collections.abc import Iterator
from functools import cache, reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from fnotool.spectral.fourier import FourierBasis, Shape, wavenumbers

_PERIOD = 2.5  # The points lie from -1 to 1, and the room beyond keeps opposite walls apart.
_MOST_KEPT, _IN_THE_CACHE = 2**23, 2**19  # Values of the matrix.
_FEWEST_POINTS = 256


@cache
@torch.inference_mode(False)
def _ball(modes: Shape, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The band's modes within its inscribed ball: their places in it; their wave vectors and phase shifts, for the
    cosines and then the sines; and how many modes each stands for."""
    k = torch.stack(torch.meshgrid(wavenumbers(modes), indexing="ij")).flatten(1)
    places = ((k / torch.tensor(modes)[:, None]).norm(dim=0) < 1).nonzero()[:, 0]
    k = k[:, places].double()
    shifts = torch.tensor([0, math.pi / 2], dtype=k.dtype).repeat_interleave(len(places))
    parts = k.repeat(1, 2) * (2 * math.pi / _PERIOD), shifts, (2 - (k[-1] == 0).double())[:, None, None]
    return places.to(device), *(part.to(device, dtype) for part in parts)  # type: ignore[return-value]


class PointBasis(FourierBasis):
    """Each sample has its own `points` (B, axes, P), and `volumes` (B, P) as the weights of its quadrature.

    The matrix is kept if it is small, and else made again piece by piece for each transform.
    """

    def __init__(self, points: Tensor, volumes: Tensor, modes: Shape) -> None:
        self.grid, self.modes, self.dtype = (points.shape[2],), modes, points.dtype
        self.band = tuple(len(k) for k in wavenumbers(modes))
        self._places, self._k, self._shifts, self._sizes = _ball(modes, points.dtype, points.device)
        self._points, self._volumes = points.mT, volumes
        per_point = len(points) * len(self._shifts)
        fits = per_point * self.grid[0] <= _MOST_KEPT
        at_once = _IN_THE_CACHE if points.is_cpu else _MOST_KEPT
        self._piece = self.grid[0] if fits else max(at_once // per_point, _FEWEST_POINTS)
        self._kept = list(self._waves()) if fits else None

    def _waves(self) -> Iterator[Tensor]:
        """Each is (B, points, 2 M): the real parts of exp(-i k x), and then the imaginary ones."""
        return (F.linear(points, self._k.T, self._shifts).cos() for points in self._points.split(self._piece, dim=1))

    def _analyse(self, rows: Tensor) -> Tensor:
        fields = (rows.view(len(rows), -1, *self.grid) * self._volumes).transpose(0, 1)
        pieces = zip([fields] if self._kept else fields.split(self._piece, dim=2), self._kept or self._waves())
        parts = reduce(torch.add, (field @ waves for field, waves in pieces)).permute(2, 0, 1).chunk(2)
        spectrum = torch.complex(*parts)
        whole = spectrum.new_zeros(math.prod(self.band), *spectrum.shape[1:])
        return whole.index_copy_(0, self._places, spectrum).unflatten(0, self.band)

    def coordinates(self, spectrum: Tensor, mean: bool = True) -> Tensor:
        parts = torch.view_as_real(spectrum.flatten(0, -3).index_select(0, self._places) * self._sizes)
        return parts.permute(2, 1, 3, 0).flatten(2)

    def _synthesise(self, coordinates: Tensor, gelu: bool) -> Tensor:
        pieces = [(coordinates.transpose(0, 1) @ waves.mT).transpose(0, 1) for waves in self._kept or self._waves()]
        return (pieces[0] if self._kept else torch.cat(pieces, dim=2)).flatten(1)

    def _prepare(self, weights: Tensor, device: torch.device) -> Tensor:
        return weights

    def _of_real_field(self, spectrum: Tensor) -> Tensor:
        return spectrum
