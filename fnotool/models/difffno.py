"""DiffFNO (Liu and Tang, 2025): super-resolution at any scale.

`encode` runs once and gives a first guess at the large picture. `denoise` is the score network's part that the
sampler calls; it works on the residual from that guess. With the paper's settings the guess is bicubic and all
operators sit in the denoiser. The compact settings put operators at the input resolution too, where they cost
far less, and these make the guess.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import torch
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from fnotool.config.schema import Settings
from fnotool.devices import widen
from fnotool.diffusion.process import Process, integrated_beta
from fnotool.diffusion.sampler import positional_noise, sample
from fnotool.diffusion.time_steps import LOGARITHMIC, adaptive_steps, uniform_steps
from fnotool.errors import UserError
from fnotool.layers.encoders import conv3x3, residual_blocks
from fnotool.layers.gated_fusion import FusedOperators, OperatorConfig
from fnotool.layers.shrinkage import Shrinkage
from fnotool.layers.time_embedding import time_embedding
from fnotool.models.upscaling.detail import DetailNetwork, textured
from fnotool.models.upscaling.encoded import RESIDUAL_STD, SCALE_FEATURES, Encoded, scale_features
from fnotool.models.upscaling.encoders import ENCODERS
from fnotool.resample import Window, resample


class DiffFNOConfig(Settings):
    """Defaults: the paper's model with the EDSR-baseline encoder."""

    name: Literal["difffno"] = "difffno"
    encoder: Literal["edsr", "rdn", "restoring"] = "edsr"
    width: PositiveInt = 64
    encoder_blocks: PositiveInt = 16
    input_layers: NonNegativeInt = 0  # Of each operator, at the input resolution.
    subpixels: PositiveInt = 4
    denoiser_width: PositiveInt = 64
    denoiser_layers: PositiveInt = 8
    denoiser_blocks: NonNegativeInt = 0  # Convolutional ones before its operators, which cost less.
    shrinkage: Literal[1, 3, 5] = 1  # The side of the windows in which it separates detail from noise.
    time_frequencies: PositiveInt = 64
    temperature: float = Field(1.0, gt=0, le=1)  # Scales what a sample adds to the guess.
    operators: OperatorConfig = OperatorConfig()
    diffusion: bool = True  # Off, the network sees no noise and no time, and cannot sample.


class Sampling(Settings):
    """One step gives the posterior mean. More steps, or a tolerance, draw a sample."""

    steps: PositiveInt = 1
    uniform: bool = False  # Even steps, in place of the fitted ones.
    tolerance: float | None = Field(None, ge=1e-8, le=0.1)
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.tolerance and (self.steps > 1 or self.uniform):
            raise ValueError("a tolerance chooses the steps itself; give it or steps, not both")
        if self.uniform and self.steps == 1:
            raise ValueError("uniform needs more than one step")
        return self

    @property
    def draws(self) -> bool:
        return self.steps > 1 or self.tolerance is not None

    def describe(self) -> str:
        if self.tolerance:
            return f"tolerance {self.tolerance:g}"
        return f"{self.steps} {'uniform' if self.uniform else 'fitted'} steps" if self.draws else "one step"


MEAN = Sampling()


class Denoiser(nn.Module):
    """Operators at the output resolution, which estimate the clean residual from a noisy one."""

    def __init__(self, config: DiffFNOConfig) -> None:
        super().__init__()
        width = config.denoiser_width
        self.time_frequencies = config.time_frequencies
        self.from_features = nn.Conv2d(config.width, width, 1)
        self.from_detail = conv3x3(3, width) if config.input_layers else None
        self.from_noisy = conv3x3(3, width) if config.diffusion else None
        self.from_time = nn.Linear(2 * config.time_frequencies * config.diffusion + SCALE_FEATURES, width)
        self.blocks = residual_blocks(width, config.denoiser_blocks)
        self.operators = FusedOperators(width, config.denoiser_layers, config.operators)
        self.shrinkage = Shrinkage(config.shrinkage)
        self.head = conv3x3(width, 3 + self.shrinkage.waves * config.diffusion, zero=True)
        self.head_gain = min(1.0, 16 / width)  # Or an update would move a wide head's output too far.

    def _network(self, v: Tensor, window: Window) -> Tensor:
        features = self.operators(self.blocks(v), (window[0].scale, window[1].scale))
        return self.head(features) * self.head_gain

    def context(self, encoded: Encoded) -> Tensor:
        """The part of the input that is the same at every time: (B, width, target rows, target columns)."""
        context = resample(self.from_features(encoded.features), encoded.window)
        return context + self.from_detail(encoded.detail / RESIDUAL_STD) if self.from_detail else context

    def forward(self, noisy: Tensor, t: Tensor, context: Tensor, window: Window) -> Tensor:
        """`t` is one time, or one for each picture. The network's input and output have unit variance."""
        t = t.flatten().expand(len(noisy))
        scale = scale_features(window, noisy).expand(len(noisy), -1)
        if not self.from_noisy:
            v = context + self.from_time(scale)[..., None, None]
            return RESIDUAL_STD * widen(self._network(v, window))
        conditions = self.from_time(torch.cat([time_embedding(t, self.time_frequencies), scale], dim=1))
        variance = integrated_beta(t).view(-1, 1, 1, 1)
        total_std = (variance + RESIDUAL_STD**2).sqrt()
        v = self.from_noisy((noisy / total_std).contiguous(memory_format=torch.channels_last))
        v = v + context.to(v.dtype) + conditions[..., None, None]
        output = self._network(v, window)
        # A Wiener filter whose signal variance is learned for each place and wave: sky and edges differ a thousandfold.
        odds = (RESIDUAL_STD**2 / variance).log()
        gains = odds.to(output.dtype).add(output[:, :-3], alpha=4).sigmoid_()
        kept = self.shrinkage(noisy, F.pad(gains, [self.shrinkage.margin // 2] * 4, "replicate"))
        return widen(kept) + RESIDUAL_STD * variance.sqrt() / total_std * widen(output[:, -3:])


class DiffFNO(nn.Module):
    """Enlarges RGB pictures (B, 3, H, W) with values from 0 to 1."""

    omega: Tensor  # Of the adaptive time steps.

    def __init__(self, config: DiffFNOConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = ENCODERS[config.encoder](config.width, config.encoder_blocks)
        self.detail = DetailNetwork(config.width, config.subpixels, FusedOperators(config.width, config.input_layers, config.operators)) if config.input_layers else None
        self.denoiser = Denoiser(config) if config.diffusion or not self.detail else None
        self.register_buffer("omega", torch.tensor(LOGARITHMIC))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def encode(self, low_res: Tensor, window: Window, damage: Tensor | None = None) -> Encoded:
        """`low_res` holds the source pixels of `window`. Without `damage` (B, kinds) they are taken as clean."""
        picture, features, strength = self.encoder.read(low_res, window, damage)
        bicubic = resample(picture, window)
        if not self.detail:
            return Encoded(window, features, bicubic, torch.zeros_like(bicubic))
        return Encoded(window, features, bicubic, self.detail(features, strength * textured(low_res), window))

    def posterior_mean(self, encoded: Encoded) -> Tensor:
        """The most faithful estimate. It needs no noise, since x_1 says next to nothing of x_0."""
        if self.detail or not self.denoiser:
            return encoded.guess
        nothing, t = torch.zeros_like(encoded.bicubic), encoded.bicubic.new_ones(())
        return encoded.guess + self.denoiser(nothing, t, self.denoiser.context(encoded), encoded.window)

    def draw(self, encoded: Encoded, noise: Tensor, steps: Tensor | float) -> Tensor:
        """The sample that standard normal `noise` leads to. `steps` holds the times for RK4, or is a tolerance."""
        if not (self.config.diffusion and self.denoiser):
            raise UserError("this model was trained without diffusion, so it cannot sample; use one step")
        denoise = partial(self.denoiser, context=self.denoiser.context(encoded), window=encoded.window)
        return encoded.guess + self.config.temperature * sample(Process(encoded.scale), denoise, noise, steps)

    def forward(self, low_res: Tensor, window: Window, sampling: Sampling = MEAN, damage: Tensor | None = None) -> Tensor:
        """The target pixels of `window`."""
        encoded = self.encode(low_res, window, damage)
        if not sampling.draws:
            return self.posterior_mean(encoded)
        noise = positional_noise(sampling.seed, window[0].target, window[1].target).to(low_res)
        times = uniform_steps(sampling.steps) if sampling.uniform else adaptive_steps(sampling.steps, self.omega)
        return self.draw(encoded, noise.expand_as(encoded.bicubic), sampling.tolerance or times)
