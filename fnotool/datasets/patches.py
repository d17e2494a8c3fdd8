"""Random pairs of small and large patches from a set of pictures."""

import io
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fnotool.resample import reduce_8_bit

_CELL = 32


def _difficulty(picture: Image.Image) -> np.ndarray:
    """Bicubic's mean error at x4 in each cell of the picture."""
    grey = picture.convert("L")
    blurred = grey.reduce(4).resize(grey.size, Image.Resampling.BICUBIC)
    error = np.abs(np.asarray(grey, np.float32) - np.asarray(blurred))
    return np.asarray(Image.fromarray(error).reduce(_CELL))


class Patches:
    """Draws patches in proportion to their bicubic error, since flat ones teach nothing."""

    def __init__(self, pictures: Sequence[Image.Image], reductions: Sequence[float], smallest: int) -> None:
        """Also uses each picture shrunk by each of `reductions`, while that leaves `smallest` pixels a side."""
        self._pixels: list[np.ndarray] = []
        weights = []
        for picture in pictures:
            for factor in (1.0, *reductions):
                size = round(picture.width * factor), round(picture.height * factor)
                if min(size) >= smallest:
                    copy = picture.resize(size, Image.Resampling.LANCZOS)
                    self._pixels.append(np.asarray(copy))
                    weights.append(_difficulty(copy) + 0.1)
        self._cumulative = [np.cumsum(cells, dtype=np.float64) for cells in weights]
        self._totals = np.array([cells[-1] for cells in self._cumulative])
        self._sides = np.array([min(pixels.shape[:2]) for pixels in self._pixels])
        self.largest_side = int(self._sides.max())

    def draw(self, count: int, side: int, rng: np.random.Generator) -> Tensor:
        """uint8 (count, 3, side, side), each under a random symmetry of the square."""
        weights = self._totals * (self._sides >= side)
        patches = []
        for index in rng.choice(len(weights), count, p=weights / weights.sum()):
            pixels = self._pixels[index]
            cell = int(np.searchsorted(self._cumulative[index], rng.random() * self._totals[index]))
            centre = (np.array(divmod(cell, -(-pixels.shape[1] // _CELL))) + rng.random(2)) * _CELL
            top, left = np.clip(centre.astype(int) - side // 2, 0, np.array(pixels.shape[:2]) - side)
            patch = np.rot90(pixels[top : top + side, left : left + side], rng.integers(4))
            patches.append((patch[::-1] if rng.random() < 0.5 else patch).transpose(2, 0, 1))
        return torch.from_numpy(np.ascontiguousarray(np.stack(patches)))


def degrade(high_res: Tensor, side: int, jpeg_share: float, rng: np.random.Generator) -> Tensor:
    """Shrink uint8 patches to `side` pixels, and pass a share of them through JPEG."""
    low_res = reduce_8_bit(high_res, (side, side))
    for index in np.flatnonzero(rng.random(len(low_res)) < jpeg_share):
        low_res[index] = _through_jpeg(low_res[index], rng)
    return low_res


def _through_jpeg(patch: Tensor, rng: np.random.Generator) -> Tensor:
    # A random margin moves JPEG's blocks, whose place the model must not come to rely on.
    top, left = rng.integers(16, size=2)
    padded = np.pad(patch.permute(1, 2, 0).numpy(), ((top, 0), (left, 0), (0, 0)), "symmetric")
    stream = io.BytesIO()
    subsampling = "4:2:0" if rng.random() < 0.75 else "4:4:4"
    Image.fromarray(padded).save(stream, "JPEG", quality=int(rng.integers(60, 96)), subsampling=subsampling)
    return torch.from_numpy(np.array(Image.open(stream))[top:, left:]).permute(2, 0, 1)
