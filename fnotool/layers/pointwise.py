"""A linear map of the channels, the same at every point.

Its results are (B, C, *grid) with the channels outermost in memory. A whole batch is then one matrix, with a row for
each channel, and the next map is one matrix product.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fnotool.base.matmul import matmul, multiplies_by_mkl


def to_rows(x: Tensor) -> Tensor:
    """(B, C, *grid) -> (C, B * points)."""
    return x.transpose(0, 1).flatten(1)


def from_rows(rows: Tensor, grid: Sequence[int]) -> Tensor:
    return rows.view(rows.shape[0], -1, *grid).transpose(0, 1)


def with_ones(*rows: Tensor) -> Tensor:
    """One below the other, and then a row of ones. The last column of a matrix that multiplies this is a bias."""
    return torch.cat([*rows, rows[0].new_ones(1, rows[0].shape[1])])


def affine(weight: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """`weight @ with_ones(first, second)`. MKL can add a product to another, which saves the copy."""
    if not multiplies_by_mkl(first):
        return matmul(weight, with_ones(first, second))
    of_first, of_second, bias = weight.split([len(first), len(second), 1], dim=1)
    return torch.addmm(bias, of_first, first).addmm_(of_second, second)


class Pointwise(nn.Linear):
    """(B, C_in, *grid) -> (B, C_out, *grid)."""

    def forward(self, x: Tensor) -> Tensor:
        rows = matmul(self.weight, to_rows(x))
        return from_rows(rows if self.bias is None else rows.add_(self.bias[:, None]), x.shape[2:])


def perceptron(before: int, hidden: int, after: int, activation: nn.Module) -> nn.Sequential:
    """(..., before) -> (..., after)."""
    return nn.Sequential(nn.Linear(before, hidden), activation, nn.Linear(hidden, after))
