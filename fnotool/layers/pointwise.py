"""A linear map of the channels, the same at every point.

Its results are (B, C, *grid) with the channels outermost in memory. A whole batch is then one matrix, with a row for
each channel, and the next map is one matrix product.
"""

from torch import Tensor, nn

from fnotool.products import product


def to_rows(x: Tensor) -> Tensor:
    """(B, C, *grid) -> (C, B * points)."""
    return x.transpose(0, 1).flatten(1)


def from_rows(rows: Tensor, like: Tensor) -> Tensor:
    """The reverse, for the batch and grid of `like`."""
    return rows.view(rows.shape[0], like.shape[0], *like.shape[2:]).transpose(0, 1)


class Pointwise(nn.Linear):
    """(B, C_in, *grid) -> (B, C_out, *grid)."""

    def forward(self, x: Tensor) -> Tensor:
        rows = product(self.weight, to_rows(x))
        return from_rows(rows if self.bias is None else rows.add_(self.bias[:, None]), x)


def perceptron(before: int, hidden: int, after: int, activation: nn.Module) -> nn.Sequential:
    """(..., before) -> (..., after)."""
    return nn.Sequential(nn.Linear(before, hidden), activation, nn.Linear(hidden, after))
