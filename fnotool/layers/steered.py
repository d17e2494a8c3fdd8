"""Layers whose effect is set, for each picture, by a condition such as its damage."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fnotool.devices import full_precision
from fnotool.layers.encoders import conv3x3


def zero_linear(features_in: int, features_out: int) -> nn.Linear:
    linear = nn.Linear(features_in, features_out, bias=False)
    nn.init.zeros_(linear.weight)
    return linear


class SteeredConv(nn.Conv2d):
    """A 3x3 convolution with a gain and a shift for each output channel, which start at 1 and 0 (FiLM)."""

    def __init__(self, channels_in: int, channels_out: int, conditions: int) -> None:
        super().__init__(channels_in, channels_out, 3, padding=1)
        self.steer = zero_linear(conditions, 2 * channels_out)

    def forward(self, v: Tensor, condition: Tensor) -> Tensor:  # type: ignore[override]
        with full_precision(condition):
            gain, shift = self.steer(condition).chunk(2, dim=1)
        gain, shift = 1 + gain, shift / 8
        if len(condition) == 1:  # One picture's gains go into the weights, at no cost for each pixel.
            return F.conv2d(v, self.weight * gain.view(-1, 1, 1, 1), (self.bias * gain + shift)[0], padding=1)
        v = super().forward(v)
        return torch.addcmul(shift[..., None, None].to(v.dtype), v, gain[..., None, None].to(v.dtype))


class SteeredBlock(nn.Module):
    """EDSR's block, with `hidden` channels between its convolutions."""

    def __init__(self, width: int, hidden: int, conditions: int) -> None:
        super().__init__()
        self.narrow, self.widen = SteeredConv(width, hidden, conditions), conv3x3(hidden, width, zero=True)

    def forward(self, v: Tensor, condition: Tensor) -> Tensor:
        return self.widen(self.narrow(v, condition).relu_()).add_(v)


class SteeredEDSR(nn.Module):
    """(B, 3, H, W) and (B, conditions) -> (B, width, H, W)."""

    def __init__(self, width: int, blocks: int, hidden: int, conditions: int) -> None:
        super().__init__()
        self.head = conv3x3(3, width)
        self.blocks = nn.ModuleList(SteeredBlock(width, hidden, conditions) for _ in range(blocks))
        self.tail = SteeredConv(width, width, conditions)

    def forward(self, picture: Tensor, condition: Tensor) -> Tensor:
        v = shallow = self.head(picture)
        for block in self.blocks:
            v = block(v, condition)
        return self.tail(v, condition).add_(shallow)


class SteeredFilter(nn.Module):
    """What a linear filter adds to (B, C, H, W). Its taps sum to 0 and are point-symmetric, so it moves nothing."""

    def __init__(self, side: int, conditions: int) -> None:
        super().__init__()
        self.side, self.steer = side, zero_linear(conditions, side**2 // 2)

    def forward(self, picture: Tensor, condition: Tensor) -> Tensor:
        with full_precision(picture):
            half = self.steer(condition) / 16
            taps = torch.cat([half, -2 * half.sum(1, keepdim=True), half.flip(1)], dim=1)
            taps = taps.repeat_interleave(picture.shape[1], 0).view(-1, 1, self.side, self.side)
            planes = F.pad(picture, [self.side // 2] * 4, "replicate").flatten(0, 1)[None]
            return F.conv2d(planes, taps, groups=len(taps)).view(picture.shape)
