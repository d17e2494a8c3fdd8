"""Galerkin attention (Cao, 2021), and the AttnNO layer that DiffFNO builds on it."""

from torch import Tensor, nn
from torch.nn import functional as F

from fnotool.layers.encoders import conv3x3
from fnotool.tiling import CELL


def _to_cells(x: Tensor) -> Tensor:
    """(B, H, W, C) -> (B, rows, columns, CELL * CELL, C), with zeros past the edges."""
    padding = (0, 0, 0, -x.shape[2] % CELL, 0, -x.shape[1] % CELL)
    x = F.pad(x, padding) if any(padding) else x
    return x.unflatten(2, (-1, CELL)).unflatten(1, (-1, CELL)).transpose(2, 3).flatten(3, 4)


def _from_cells(cells: Tensor, height: int, width: int) -> Tensor:
    return cells.unflatten(3, (CELL, CELL)).transpose(2, 3).flatten(3, 4).flatten(1, 2)[:, :height, :width]


def _neighbourhood_mean(x: Tensor) -> Tensor:
    """The mean over 3x3 cells of (B, rows, columns, ...), with zeros past the edges."""
    pooled = F.avg_pool2d(x.flatten(3).permute(0, 3, 1, 2), 3, stride=1, padding=1)
    return pooled.permute(0, 2, 3, 1).reshape(x.shape)


class GalerkinAttention(nn.Module):
    """`Q (LN(K)^T LN(V)) / n` with one head, on (B, C, H, W).

    Departure from the paper: the n pixels are those of the 3x3 cells around the query's own cell and not the
    whole picture, so that tiles agree.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        self.key_norm, self.value_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, v: Tensor) -> Tensor:
        points = v.permute(0, 2, 3, 1)
        keys = _to_cells(self.key_norm(self.key(points)))
        values = _to_cells(self.value_norm(self.value(points)))
        counts = _to_cells(self.query.weight.new_ones(1, *v.shape[2:], 1)).sum(3, keepdim=True)
        sums = _neighbourhood_mean(keys.mT @ values)
        moments = sums / _neighbourhood_mean(counts).to(sums.dtype)
        return _from_cells(_to_cells(self.query(points)) @ moments, *v.shape[2:]).permute(0, 3, 1, 2)


class AttentionLayer(nn.Module):
    """One layer of AttnNO: attention and a 3x3 feed-forward part, each residual."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = GalerkinAttention(width)
        # The moments have entries of order 1, so full-size queries would swamp the residual stream.
        for parameter in self.attention.query.parameters():
            parameter.data /= width
        self.feed_forward = nn.Sequential(conv3x3(width, width), nn.GELU(), nn.Conv2d(width, width, 1))

    def forward(self, v: Tensor) -> Tensor:
        v = v + self.attention(v)
        return v + self.feed_forward(v)
