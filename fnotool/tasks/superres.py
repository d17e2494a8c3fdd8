"""Training DiffFNO on patches at continuous scales."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
import torch
from PIL import Image
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from fnotool.config.schema import Settings
from fnotool.datasets.patches import Patches, degrade
from fnotool.devices import device_of, mixed_precision
from fnotool.diffusion.process import Process, integrated_beta, time_of
from fnotool.models.difffno import RESIDUAL_STD, DiffFNO, Encoded
from fnotool.resample import whole
from fnotool.tasks.picture_scores import score_picture
from fnotool.tasks.task import Loss, Step

_VALIDATION_SIDE = 512
_VALIDATION_SCALE = 4
_DIFFUSION_WEIGHT = 0.005  # Brings the denoiser's loss well under the L1 loss, which the log then follows.


class ScaleRange(Settings):
    """Scales drawn uniformly from `low` to `high`, in a part of the updates proportional to `share`."""

    low: float = Field(ge=1)
    high: float = Field(gt=1)
    share: PositiveFloat = 1.0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low > self.high:
            raise ValueError("low is above high")
        return self


class SuperResConfig(Settings):
    name: Literal["superres"] = "superres"
    patch: int = Field(32, ge=8)
    scales: tuple[ScaleRange, ...] = Field((ScaleRange(low=1, high=4),), min_length=1)
    patches_per_epoch: PositiveInt = 16_000
    reductions: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = ()
    jpeg_share: float = Field(0.0, ge=0, le=1)
    noisy_patches: NonNegativeInt = 4
    noisy_side: int = Field(48, ge=8)
    mixed_precision: bool = True

    @property
    def smallest_picture(self) -> int:
        return 2 * self.patch


class SuperResTask:
    """L1 on the posterior mean, plus the score loss on crops of a few patches."""

    def __init__(
        self,
        model: DiffFNO,
        config: SuperResConfig,
        train: Sequence[Image.Image],
        validation: Sequence[Image.Image],
    ) -> None:
        self.model, self.config = model, config
        self.samples = config.patches_per_epoch
        self._patches = Patches(train, config.reductions, config.smallest_picture)
        self._validation = [_centre(picture) for picture in validation]

    def _draw(self, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        shares = np.array([scales.share for scales in self.config.scales])
        scales = self.config.scales[rng.choice(len(shares), p=shares / shares.sum())]
        side = min(math.ceil(self.config.patch * rng.uniform(scales.low, scales.high)), self._patches.largest_side)
        high_res = self._patches.draw(count, side, rng)
        low_res = degrade(high_res, self.config.patch, self.config.jpeg_share, rng)
        device = device_of(self.model)
        return low_res.to(device) / 255, high_res.to(device) / 255

    def losses(self, step: Step) -> Iterator[Loss]:
        rng = step.rng()
        low_res, high_res = self._draw(step.batch_size, rng)
        with mixed_precision(low_res.device, self.config.mixed_precision):
            encoded = self.model.encode(low_res, whole(low_res.shape[2:], high_res.shape[2:]))
            loss = (self.model.posterior_mean(encoded) - high_res).abs().mean()
            if self.config.noisy_patches:
                loss = loss + _DIFFUSION_WEIGHT * self._score_loss(encoded, high_res, rng)
        yield Loss(loss * len(low_res), len(low_res))

    def _score_loss(self, encoded: Encoded, high_res: Tensor, rng: np.random.Generator) -> Tensor:
        """The paper's score loss, weighted in t so that every noise level counts alike."""
        count, side = self.config.noisy_patches, min(self.config.noisy_side, high_res.shape[-1])
        start = (high_res.shape[-1] - side) // 2
        crop = slice(count), slice(None), slice(start, start + side), slice(start, start + side)
        span = replace(encoded.window[0], target=range(start, start + side))
        features = encoded.features[:count]
        if self.model.detail:  # The one-step prediction must not pay for sampling.
            features = features.detach()
        encoded = Encoded((span, span), features, encoded.bicubic[crop], encoded.detail[crop].detach())
        clean = high_res[crop] - encoded.guess
        noise_std = RESIDUAL_STD / 2 * np.exp(1.4 * rng.standard_normal((len(clean), 1, 1, 1)))
        t = time_of(torch.from_numpy(noise_std**2)).clamp_max(1).to(clean)
        noise = torch.from_numpy(rng.standard_normal(clean.shape, np.float32)).to(clean)
        noisy = Process(encoded.scale).perturb(clean, t, noise)
        estimate = self.model.denoiser(noisy, t, self.model.denoiser.context(encoded), encoded.window)
        return ((estimate - clean).square() * (1 / integrated_beta(t) + 1 / RESIDUAL_STD**2)).mean()

    def validate(self) -> float | None:
        """The root-mean-square error on Y at x4 that corresponds to the mean PSNR."""
        if not self._validation:
            return None
        scores = [score_picture(self.model, picture, _VALIDATION_SCALE, "y") for picture in self._validation]
        return float(10 ** (-np.mean([score.psnr for score in scores]) / 20))


def _centre(picture: Image.Image) -> Image.Image:
    left, top = (max(side - _VALIDATION_SIDE, 0) // 2 for side in picture.size)
    return picture.crop((left, top, picture.width - left, picture.height - top))
