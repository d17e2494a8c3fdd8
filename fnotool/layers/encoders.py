"""Convolutional encoders of the low-resolution picture."""

from torch import Tensor, nn


def conv3x3(channels_in: int, channels_out: int, zero: bool = False) -> nn.Conv2d:
    """A convolution that keeps the size. One that starts at `zero` makes its residual branch start idle."""
    conv = nn.Conv2d(channels_in, channels_out, 3, padding=1)
    if zero:
        for parameter in conv.parameters():
            nn.init.zeros_(parameter)
    return conv


class EDSR(nn.Module):
    """The body of EDSR-baseline (Lim et al., 2017): (B, 3, H, W) -> (B, width, H, W)."""

    def __init__(self, width: int = 64, blocks: int = 16) -> None:
        super().__init__()
        self.head = conv3x3(3, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(conv3x3(width, width), nn.ReLU(inplace=True), conv3x3(width, width, zero=True))
            for _ in range(blocks)
        )
        self.tail = conv3x3(width, width)

    def forward(self, picture: Tensor) -> Tensor:
        shallow = deep = self.head(picture)
        for block in self.blocks:
            deep = block(deep).add_(deep)
        return self.tail(deep).add_(shallow)
