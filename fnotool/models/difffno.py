"""DiffFNO (Liu and Tang, 2025): super-resolution at any scale.

`encode` runs once and gives a first guess at the large picture. `denoise` is the score network's part that the
sampler calls; it works on the residual from that guess. With the paper's settings the guess is bicubic and all
operators sit in the denoiser. The compact settings put operators at the input resolution too, where they cost
far less, and these make the guess.
"""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from fnotool.config.schema import Settings
from fnotool.devices import widen
from fnotool.diffusion.process import Process, integrated_beta
from fnotool.diffusion.sampler import positional_noise, sample, time_steps
from fnotool.layers.encoders import EDSR, conv3x3
from fnotool.layers.gated_fusion import FusedOperators, OperatorConfig
from fnotool.layers.time_embedding import time_embedding
from fnotool.resample import Window, resample

RESIDUAL_STD = 0.05
"""The typical size of what bicubic misses, on a scale from 0 to 1."""

_SCALE_FEATURES = 4


class DiffFNOConfig(Settings):
    """Defaults: the paper's model with the EDSR-baseline encoder."""

    name: Literal["difffno"] = "difffno"
    width: PositiveInt = 64
    encoder_blocks: PositiveInt = 16
    input_operators: OperatorConfig | None = None
    subpixels: PositiveInt = 4
    denoiser_width: PositiveInt = 64
    denoiser_operators: OperatorConfig = OperatorConfig()
    time_frequencies: PositiveInt = 64


@dataclass(frozen=True)
class Encoded:
    """What `encode` knows of one window of a batch of pictures."""

    window: Window
    features: Tensor  # (B, width, source rows, source columns)
    bicubic: Tensor  # (B, 3, target rows, target columns)
    detail: Tensor  # The same shape: what the operators at input resolution add.

    @property
    def guess(self) -> Tensor:
        return self.bicubic + self.detail

    @property
    def scale(self) -> tuple[float, float]:
        return self.window[0].scale, self.window[1].scale


def _scale_features(window: Window, like: Tensor) -> Tensor:
    """Bounded functions of the scale, which settle as it grows past those seen in training."""
    pixel = min(1.0, (window[0].scale * window[1].scale) ** -0.5)
    return like.new_tensor([math.cos(math.pi * k * pixel) for k in range(1, _SCALE_FEATURES + 1)])


class DetailNetwork(nn.Module):
    """Operators at the input resolution, which predict the residual from bicubic on a fixed finer grid."""

    def __init__(self, width: int, operators: OperatorConfig, subpixels: int) -> None:
        super().__init__()
        self.subpixels = subpixels
        self.modulation = nn.Parameter(torch.zeros(2, width, _SCALE_FEATURES))
        self.operators = FusedOperators(width, operators)
        self.head = conv3x3(width, 3 * subpixels**2, zero=True)

    def forward(self, low_res: Tensor, features: Tensor, window: Window) -> Tensor:
        gain, shift = (self.modulation @ _scale_features(window, low_res))[..., None, None].to(features.dtype)
        detail = self.head(self.operators(torch.addcmul(shift, features, 1 + gain)))
        # Two things hold by construction: nothing is added at scale 1, and nothing where the input is flat.
        strength = 1 - min(1.0, (window[0].scale * window[1].scale) ** -2)
        contrast = (F.max_pool2d(low_res, 3, 1, 1) + F.max_pool2d(-low_res, 3, 1, 1)).amax(1, keepdim=True)
        detail = widen(detail) * (RESIDUAL_STD * strength * contrast / (contrast + 2 / 255))
        fine = F.pixel_shuffle(detail.contiguous(), self.subpixels)
        return resample(fine, (window[0].refined(self.subpixels), window[1].refined(self.subpixels)))


class Denoiser(nn.Module):
    """Operators at the output resolution, which estimate the clean residual from a noisy one."""

    def __init__(self, config: DiffFNOConfig) -> None:
        super().__init__()
        width = config.denoiser_width
        self.time_frequencies = config.time_frequencies
        self.from_features = nn.Conv2d(config.width, width, 1)
        self.from_detail = conv3x3(3, width) if config.input_operators else None
        self.from_noisy = conv3x3(3, width)
        self.from_time = nn.Linear(2 * config.time_frequencies + _SCALE_FEATURES, width)
        self.operators = FusedOperators(width, config.denoiser_operators)
        self.head = conv3x3(width, 6, zero=True)

    def context(self, encoded: Encoded) -> Tensor:
        """The part of the input that is the same at every time: (B, width, target rows, target columns)."""
        context = resample(self.from_features(encoded.features), encoded.window)
        return context + self.from_detail(encoded.detail / RESIDUAL_STD) if self.from_detail else context

    def forward(self, noisy: Tensor, t: Tensor, context: Tensor, window: Window) -> Tensor:
        """`t` is one time, or one for each picture. The network's input and output have unit variance."""
        t = t.flatten().expand(len(noisy))
        scale = _scale_features(window, noisy).expand(len(noisy), -1)
        conditions = self.from_time(torch.cat([time_embedding(t, self.time_frequencies), scale], dim=1))
        variance = integrated_beta(t).view(-1, 1, 1, 1)
        total_std = (variance + RESIDUAL_STD**2).sqrt()
        v = self.from_noisy((noisy / total_std).contiguous(memory_format=torch.channels_last))
        v = v + context.to(v.dtype) + conditions[..., None, None]
        v = self.operators(v, (window[0].scale, window[1].scale))
        log_variance, correction = widen(self.head(v)).chunk(2, dim=1)
        # A Wiener filter whose signal variance is learned for each pixel: sky and edges differ a thousandfold.
        kept = (4 * log_variance + (RESIDUAL_STD**2 / variance).log()).sigmoid()
        return kept * noisy + RESIDUAL_STD * variance.sqrt() / total_std * correction


class DiffFNO(nn.Module):
    """Enlarges RGB pictures (B, 3, H, W) with values from 0 to 1."""

    def __init__(self, config: DiffFNOConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = EDSR(config.width, config.encoder_blocks)
        operators = config.input_operators
        self.detail = DetailNetwork(config.width, operators, config.subpixels) if operators else None
        self.denoiser = Denoiser(config)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def encode(self, low_res: Tensor, window: Window) -> Encoded:
        """`low_res` holds the source pixels of `window`."""
        low_res = low_res.contiguous(memory_format=torch.channels_last)
        features = self.encoder(4 * (low_res - 0.5))
        bicubic = resample(low_res, window)
        detail = self.detail(low_res, features, window) if self.detail else torch.zeros_like(bicubic)
        return Encoded(window, features, bicubic, detail)

    def posterior_mean(self, encoded: Encoded) -> Tensor:
        """The most faithful estimate. It needs no noise, since x_1 says next to nothing of x_0."""
        if self.detail:
            return encoded.guess
        nothing, t = torch.zeros_like(encoded.bicubic), encoded.bicubic.new_ones(())
        return encoded.guess + self.denoiser(nothing, t, self.denoiser.context(encoded), encoded.window)

    def forward(self, low_res: Tensor, window: Window, steps: int = 1, seed: int = 0) -> Tensor:
        """The target pixels of `window`: the posterior mean for one step, and else a sample by RK4."""
        encoded = self.encode(low_res, window)
        if steps == 1:
            return self.posterior_mean(encoded)
        context = self.denoiser.context(encoded)
        noise = positional_noise(seed, window[0].target, window[1].target).to(low_res)
        residual = sample(
            Process(encoded.scale),
            lambda noisy, t: self.denoiser(noisy, t, context, window),
            noise.expand_as(encoded.bicubic),
            time_steps(steps),
        )
        return encoded.guess + residual
