"""The zeros that keep a domain's opposite walls apart under a Fourier transform."""

from typing import Annotated

from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

Padding = Annotated[int, Field(ge=0, le=4096)]


class WallPadding:
    """`points` zeros at the end of each walled axis of `grid`, and the same share of the domain on any other grid."""

    def __init__(self, points: int, grid: tuple[int, ...], periodic: tuple[bool, ...]) -> None:
        self._shares = [0 if wraps else points / size for size, wraps in zip(grid, periodic)]

    def padded(self, grid: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(size + round(share * size) for share, size in zip(self._shares, grid))

    def add(self, v: Tensor) -> Tensor:
        return fit(v, self.padded(tuple(v.shape[2:])))


def fit(v: Tensor, grid: tuple[int, ...]) -> Tensor:
    """(B, C, *old) cropped, or extended with zeros, at the end of each axis."""
    changes = [side for new, old in zip(grid[::-1], v.shape[::-1]) for side in (0, new - old)]
    return F.pad(v.transpose(0, 1), changes).transpose(0, 1) if any(changes) else v  # Channels outermost.
