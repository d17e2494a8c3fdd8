"""WFNO and AttnNO side by side, and the gate that blends them."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from fnotool.config.schema import Settings
from fnotool.layers.galerkin import AttentionLayer
from fnotool.layers.weighted_fourier import WeightedFourierLayer


class GatedFusion(nn.Module):
    """`G a + (1 - G) b` with `G = sigmoid(conv1x1([a, b]))`, one gate for each channel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Conv2d(2 * width, width, 1)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.addcmul(b, self.gate(torch.cat([a, b], dim=1)).sigmoid(), a - b)


class OperatorConfig(Settings):
    """Defaults: DiffFNO's supplement."""

    fourier_layers: PositiveInt = 8
    attention_layers: PositiveInt = 8
    rebalancing: bool = True


class FusedOperators(nn.Module):
    """(B, C, H, W) -> (B, C, H, W), added to its input."""

    def __init__(self, width: int, config: OperatorConfig) -> None:
        super().__init__()
        self.fourier = nn.ModuleList(
            WeightedFourierLayer(width, config.rebalancing) for _ in range(config.fourier_layers)
        )
        self.attention = nn.Sequential(*(AttentionLayer(width) for _ in range(config.attention_layers)))
        self.fusion = GatedFusion(width)

    def forward(self, v: Tensor, density: tuple[float, float] = (1.0, 1.0)) -> Tensor:
        """`density` is the number of pixels of `v` to one low-resolution pixel, along each axis."""
        filtered = v
        for layer in self.fourier:
            filtered = layer(filtered, density)
        return v + self.fusion(filtered, self.attention(v))
