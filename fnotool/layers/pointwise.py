"""A linear map of the channels, applied on the grid or in the kept modes."""

import torch
from torch import Tensor, nn

from fnotool.spectral import FourierBasis


class Pointwise(nn.Linear):
    """(B, C_in, *grid) -> (B, C_out, *grid)."""

    def forward(self, x: Tensor, onto: Tensor | None = None) -> Tensor:
        """The result is added to `onto`, if given, inside the matrix product."""
        weight, points = self.weight.expand(len(x), -1, -1), x.flatten(2)
        result = torch.bmm(weight, points) if onto is None else torch.baddbmm(onto.flatten(2), weight, points)
        if self.bias is not None:
            result = result.add_(self.bias[:, None])
        return result.unflatten(2, x.shape[2:])

    def in_modes(self, spectrum: Tensor, basis: FourierBasis) -> Tensor:
        """The spectrum of this map's output, from that of its input. Far cheaper, since few modes are kept."""
        mixed = spectrum @ self.weight.T.to(spectrum.dtype)
        return mixed if self.bias is None else mixed + basis.constant * self.bias


def perceptron(before: int, hidden: int, after: int, activation: nn.Module) -> nn.Sequential:
    """(..., before) -> (..., after)."""
    return nn.Sequential(nn.Linear(before, hidden), activation, nn.Linear(hidden, after))
