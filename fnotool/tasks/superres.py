"""Training DiffFNO on patches at continuous scales."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from fnotool.config.schema import Settings
from fnotool.datasets.damage import Damage, DamageConfig, Noise
from fnotool.layers.damage_estimator import NOISE
from fnotool.models.upscaling.narrowing import narrow
from fnotool.models.upscaling.encoders import centred
from fnotool.resample import resample
from fnotool.datasets.patches import Patches, degrade
from fnotool.devices import device_of, mixed_precision, send
from fnotool.diffusion.process import Process, integrated_beta, time_of
from fnotool.diffusion.time_steps import LOGARITHMIC, T_MIN, adaptive_steps, fit_omega
from fnotool.formats.picture_pack import StoredPicture
from fnotool.models.difffno import MEAN, RESIDUAL_STD, DiffFNO, Encoded, Sampling
from fnotool.resample import whole
from fnotool.tasks.picture_scores import centre, score_picture
from fnotool.tasks.task import Batch, Loss, Step

_VALIDATION_SIDE = 512
_VALIDATION_SCALE = 4
_FIT_STEPS, _FIT_SIDE = 8, 48
_MOST_TRIALS, _UPDATES_PER_TRIAL = 60, 20
_DIFFUSION_WEIGHT = 0.005  # Brings the denoiser's loss well under the L1 loss, which the log then follows.


class ScaleRange(Settings):
    """Scales drawn uniformly from `low` to `high`, in a part of the updates proportional to `share`."""

    low: float = Field(ge=1)
    high: float = Field(ge=1)
    share: PositiveFloat = 1.0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low > self.high:
            raise ValueError("low is above high")
        return self


class SuperResConfig(Settings):
    """Defaults: fnotool's recipe. The presets `difffno-*` hold the paper's."""

    name: Literal["superres"] = "superres"
    patch: int = Field(32, ge=8)
    patch_at: Literal["input", "output"] = "input"  # The grid on which a patch has that side.
    scales: tuple[ScaleRange, ...] = Field((ScaleRange(low=1, high=4),), min_length=1)
    patches_per_scale: PositiveInt = 16  # A batch is drawn and differentiated in parts of this size.
    patches_per_epoch: PositiveInt = 16_000
    by_difficulty: bool = True
    reductions: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = ()
    jpeg_share: float = Field(0.0, ge=0, le=1)
    damage: DamageConfig | None = None
    loss: Literal["l1", "rms"] = "l1"  # Of each patch. L1 learns faster, and `rms` is what PSNR measures.
    mean_loss: bool = True  # That loss on the posterior mean. Without it a compact model trains its denoiser alone.
    noisy_patches: NonNegativeInt = 4  # Of each part, for the score loss.
    noisy_side: int = Field(48, ge=8)
    mixed_precision: bool = True
    scoring: Sampling = MEAN  # For the test data, and for `eval` by default.

    @model_validator(mode="after")
    def _has_a_loss(self) -> Self:
        if not (self.mean_loss or self.noisy_patches or self.damage):
            raise ValueError("with mean_loss off and noisy_patches at 0 there is nothing to learn")
        return self

    @property
    def smallest_picture(self) -> int:
        return 2 * self.patch if self.patch_at == "input" else self.patch


class SuperResTask:
    """The score loss, L1 on the posterior mean, or both."""

    def __init__(
        self,
        model: DiffFNO,
        config: SuperResConfig,
        train: Sequence[StoredPicture],
        validation: Sequence[StoredPicture],
    ) -> None:
        self.model, self.config, self._validation = model, config, validation
        self.samples = config.patches_per_epoch
        self._patches = Patches(train, config.reductions, config.by_difficulty)

    def _pairs(self, count: int, small: int, large: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        high_res = self._patches.draw(count, min(large, self._patches.largest_side), rng)
        low_res = degrade(high_res, small, self.config.jpeg_share, rng)
        device = device_of(self.model)
        return send(low_res, device) / 255, send(high_res, device) / 255

    def _draw(self, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        shares = np.array([scales.share for scales in self.config.scales])
        scales = self.config.scales[rng.choice(len(shares), p=shares / shares.sum())]
        patch, scale = self.config.patch, rng.uniform(scales.low, scales.high)
        if self.config.patch_at == "input":
            return self._pairs(count, patch, math.ceil(patch * scale), rng)
        return self._pairs(count, max(math.floor(patch / scale), 1), patch, rng)

    def batch(self, step: Step) -> Batch:
        rng, size = step.rng(), self.config.patches_per_scale
        counts = [min(size, step.batch_size - first) for first in range(0, step.batch_size, size)]
        return Batch([partial(self._loss, *part) for part in zip(counts, rng.spawn(len(counts)))])

    def start_from(self, source):
        self.model.load_state_dict(source.state_dict(), strict=False)
        narrow(source.encoder, self.model.encoder.body, centred(self._pairs(64, 32, 128, np.random.default_rng(0))[0]))

    def _damaged(self, count, rng):
        config, model = self.config.damage, self.model
        shares = np.array([scales.share for scales in self.config.scales])
        scales = self.config.scales[rng.choice(len(shares), p=shares / shares.sum())]
        small = self.config.patch
        large = math.ceil(small * rng.uniform(scales.low, scales.high))
        n = count // config.restored
        truth = self._patches.draw(n, large, rng, config.patches).unflatten(0, (n, -1))
        damages = [Damage.draw(config, rng) for _ in range(n)]
        low, noise = (torch.stack(x) for x in zip(*(d(t, (small, small), rng) for d, t in zip(damages, truth))))
        vectors = torch.stack([d.vector(large, small) for d in damages])
        low = low / 255
        window = whole((small, small), (large, large))
        with mixed_precision(low.device):
            estimate = model.encoder.estimator(low)
            loss = 0.02 * (estimate - vectors).square().mean()
            if self.config.mean_loss:
                kept = torch.tensor([min(1, rng.uniform(0, 1.5)) * (rng.random() < config.kept_noise and d.noise != Noise()) for d in damages]).float()
                told = estimate.detach().clone()
                told[:, NOISE] *= (1 - kept[:, None]).sqrt()
                r = config.restored
                high = (truth[:, :r] + resample(noise[:, :r] * kept.view(-1, 1, 1, 1, 1), window)).flatten(0, 1) / 255
                encoded = model.encode(low[:, :r].flatten(0, 1), window, told.repeat_interleave(r, 0))
                loss = loss + self._size(encoded.guess - high)
        return Loss(loss * count, count)

    def _loss(self, count: int, rng: np.random.Generator) -> Loss:
        if self.config.damage:
            return self._damaged(count, rng)
        model, (low_res, high_res) = self.model, self._draw(count, rng)
        mean_loss = self.config.mean_loss or not model.config.diffusion
        with mixed_precision(low_res.device, self.config.mixed_precision):
            with torch.set_grad_enabled(mean_loss or not model.detail):
                encoded = model.encode(low_res, whole(low_res.shape[2:], high_res.shape[2:]))
            terms = [self._size(model.posterior_mean(encoded) - high_res)] if mean_loss else []
            if model.config.diffusion and self.config.noisy_patches:
                terms.append(self._score_loss(encoded, high_res, rng) * (_DIFFUSION_WEIGHT if mean_loss else 1))
        return Loss(torch.stack(terms).sum() * count, count)

    def _size(self, error: Tensor) -> Tensor:
        if self.config.loss == "l1":
            return error.abs().mean()
        return error.flatten(1).norm(dim=1).mean() / math.sqrt(error[0].numel())

    def _noise_times(self, count: int, rng: np.random.Generator) -> Tensor:
        """(count, 1, 1, 1). Where the mean is learned apart, they gather at the size of the detail that is left."""
        if not (self.config.mean_loss or self.model.detail):
            # One from each of `count` equal parts of the range of log t, which steadies the gradient.
            return torch.from_numpy(T_MIN ** ((rng.permutation(count) + rng.random(count)) / count)).view(-1, 1, 1, 1)
        noise_std = RESIDUAL_STD / 2 * np.exp(1.4 * rng.standard_normal((count, 1, 1, 1)))
        return time_of(torch.from_numpy(noise_std**2)).clamp_max(1)

    def _score_loss(self, encoded: Encoded, high_res: Tensor, rng: np.random.Generator) -> Tensor:
        """The paper's score loss, weighted in t so that every noise level counts alike."""
        assert self.model.denoiser
        count, side = self.config.noisy_patches, min(self.config.noisy_side, high_res.shape[-1])
        start = (high_res.shape[-1] - side) // 2
        crop = slice(count), slice(None), slice(start, start + side), slice(start, start + side)
        span = replace(encoded.window[0], target=range(start, start + side))
        features = encoded.features[:count]
        if self.model.detail:  # The one-step prediction must not pay for sampling.
            features = features.detach()
        encoded = Encoded((span, span), features, encoded.bicubic[crop], encoded.detail[crop].detach())
        clean = high_res[crop] - encoded.guess
        t = self._noise_times(len(clean), rng).to(clean)
        noise = torch.from_numpy(rng.standard_normal(clean.shape, np.float32)).to(clean)
        noisy = Process(encoded.scale).perturb(clean, t, noise)
        estimate = self.model.denoiser(noisy, t, self.model.denoiser.context(encoded), encoded.window)
        return ((estimate - clean).square() * (1 / integrated_beta(t) + 1 / RESIDUAL_STD**2)).mean()

    def validate(self) -> float | None:
        """The root-mean-square error on Y at x4 that corresponds to the mean PSNR."""
        if not self._validation:
            return None
        scores = [
            score_picture(self.model, centre(picture.image(), _VALIDATION_SIDE), _VALIDATION_SCALE, "y")
            for picture in self._validation
        ]
        return float(10 ** (-np.mean([score.psnr for score in scores]) / 20))

    def finish(self, updates: int, seed: int) -> None:
        """Fit the time steps, so that a few come close to a fine solution. A short run gets a short search."""
        model, trials = self.model, min(updates // _UPDATES_PER_TRIAL, _MOST_TRIALS)
        if not (model.config.diffusion and self.config.noisy_patches) or trials <= len(model.omega):
            return
        rng = np.random.default_rng([seed, 2])
        low_res, high_res = self._pairs(4, _FIT_SIDE // _VALIDATION_SCALE, _FIT_SIDE, rng)
        encoded = model.encode(low_res, whole(low_res.shape[2:], high_res.shape[2:]))
        noise = torch.from_numpy(rng.standard_normal(high_res.shape, np.float32)).to(high_res)
        fine = model.draw(encoded, noise, adaptive_steps(8 * _FIT_STEPS, torch.tensor(LOGARITHMIC)))

        def error(omega: Tensor) -> float:
            coarse = model.draw(encoded, noise, adaptive_steps(_FIT_STEPS, omega))
            return float((coarse - fine).norm().nan_to_num(math.inf))

        model.omega.copy_(fit_omega(error, model.omega, trials))
