"""Cutting a resize into overlapping tiles."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

from fnotool.resample import Size, Span, Window

CELL = 8
"""Tiles start on multiples of this many pixels, so that attention meets the same cells in every tiling."""


@dataclass(frozen=True)
class Tile:
    """Compute `window`, and keep the output pixels `rows` x `columns` of it."""

    window: Window
    rows: range
    columns: range

    @property
    def in_picture(self) -> tuple[slice, ...]:
        return _slices(self.rows, self.columns)

    @property
    def in_window(self) -> tuple[slice, ...]:
        rows, columns = (
            slice(kept.start - span.target.start, kept.stop - span.target.start)
            for kept, span in zip((self.rows, self.columns), self.window)
        )
        return rows, columns

    @property
    def in_input(self) -> tuple[slice, ...]:
        return _slices(*(span.source for span in self.window))


def _slices(*ranges: range) -> tuple[slice, ...]:
    return tuple(slice(pixels.start, pixels.stop) for pixels in ranges)


def _widened(start: int, stop: int, halo: int, size: int) -> range:
    first = (start - halo) // CELL * CELL if halo else start
    return range(max(first, 0), min(stop + halo, size))


def _split(size_in: int, size_out: int, side: int, halo_in: int, halo_out: int) -> list[tuple[Span, range]]:
    """Equal parts of one axis, each of at most `side` input pixels."""
    ratio = size_in / size_out
    count = min(math.ceil(size_in / side), size_out)
    reach = math.ceil(2 * max(ratio, 1))  # of the bicubic kernel
    parts = []
    for start, stop in pairwise(size_out * i // count for i in range(count + 1)):
        target = _widened(start, stop, halo_out, size_out)
        first, last = math.floor(target.start * ratio), math.ceil(target.stop * ratio)
        source = _widened(first, last, max(halo_in, reach + 1), size_in)
        parts.append((Span(size_in, size_out, source, target), range(start, stop)))
    return parts


def tiles(size_in: Size, size_out: Size, side: int, halo_in: int, halo_out: int = 0) -> list[Tile]:
    """Tiles of at most `side` input pixels a side, with that much context around them on each grid."""
    rows, columns = (_split(a, b, side, halo_in, halo_out) for a, b in zip(size_in, size_out))
    return [Tile((row[0], column[0]), row[1], column[1]) for row, column in product(rows, columns)]
