"""Training DiffFNO on patches at continuous scales."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fnotool.datasets.damage import Damage
from fnotool.datasets.patches import Patches
from fnotool.devices import device_of, mixed_precision
from fnotool.diffusion.time_steps import LOGARITHMIC, adaptive_steps, fit_omega
from fnotool.errors import UserError
from fnotool.formats.picture_pack import StoredPicture
from fnotool.layers.damage_estimator import with_less_noise
from fnotool.layers.feature_distance import load_feature_network
from fnotool.models.difffno import DiffFNO
from fnotool.models.upscaling.denoisers import ScoreNetwork
from fnotool.models.upscaling.encoded import RESIDUAL_STD, Encoded
from fnotool.models.upscaling.few_step import FewStepDenoiser
from fnotool.models.upscaling.transfer import transfer
from fnotool.tasks.picture_pairs import Pairs, bicubic_pairs, damaged_pairs
from fnotool.tasks.picture_scores import centre, score_picture
from fnotool.tasks.sampler_losses import draw_sample, feature_loss, noise_times, normal_noise, score_loss
from fnotool.tasks.superres_config import SuperResConfig
from fnotool.tasks.task import Batch, Loss, Step

_VALIDATION_SIDE = 512
_VALIDATION_SCALE = 4
_FIT_STEPS, _FIT_SIDE = 8, 48
_MOST_TRIALS, _UPDATES_PER_TRIAL = 60, 20
_TRANSFER_PATCHES = 64
_FEATURE_STAGES = 3
_SMALL_ERROR = 0.02  # Under it, `log-rms` is nearly `rms`.
# These bring the other losses well under that of the posterior mean, which the log then follows.
_DIFFUSION_WEIGHT, _ESTIMATE_WEIGHT = 0.005, 0.02


class SuperResTask:
    """Each part of the model has a loss: the damage estimate, the posterior mean, and the denoiser's."""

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
        self._score_network = (
            model.denoiser if isinstance(model.denoiser, ScoreNetwork) and config.noisy_patches else None
        )
        paths = config.feature_networks if isinstance(model.denoiser, FewStepDenoiser) else ()
        self._features = [load_feature_network(path, _FEATURE_STAGES, device_of(model)) for path in paths]
        self._learns_mean = config.mean_loss or not model.config.diffusion
        learns_samples = bool(self._score_network or self._features)
        self._learns_damage = bool(
            model.encoder.estimator and config.damage and (self._learns_mean or not learns_samples)
        )
        if not (self._learns_mean or learns_samples or self._learns_damage):
            raise UserError("with task.mean_loss off, no part of this model has anything to learn from")

    def start_from(self, source: DiffFNO) -> None:
        """Take over the weights of a model with other parts."""
        pairs = self._pairs(
            _TRANSFER_PATCHES, self.config.patch, _VALIDATION_SCALE * self.config.patch, np.random.default_rng(0)
        )
        transfer(source.to(pairs.low_res.device), self.model, pairs.low_res, pairs.window)

    def _pairs(self, count: int, small: int, large: int, rng: np.random.Generator) -> Pairs:
        config, large, device = self.config, min(large, self._patches.largest_side), device_of(self.model)
        if config.damage:
            return damaged_pairs(self._patches, count, small, large, config.damage, rng, device)
        return bicubic_pairs(self._patches, count, small, large, config.jpeg_share, rng, device)

    def _draw(self, count: int, rng: np.random.Generator) -> Pairs:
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

    def _estimate(self, pairs: Pairs) -> Tensor | None:
        estimator = self.model.encoder.estimator
        with torch.set_grad_enabled(self._learns_damage):
            return estimator(pairs.views) if estimator else None

    def _encode(self, pairs: Pairs, estimate: Tensor | None) -> Encoded:
        """The model is told the estimate and never the truth, so it learns how far to trust it."""
        if estimate is not None:
            estimate = with_less_noise(estimate.detach(), pairs.denoise)
            estimate = estimate.repeat_interleave(len(pairs.low_res) // len(estimate), dim=0)
        return self.model.encode(pairs.low_res, pairs.window, estimate)

    def _loss(self, count: int, rng: np.random.Generator) -> Loss:
        model, pairs, terms = self.model, self._draw(count, rng), []
        with mixed_precision(pairs.low_res.device, self.config.mixed_precision):
            estimate = self._estimate(pairs)
            if self._learns_damage and estimate is not None and pairs.damage is not None:
                terms.append(_ESTIMATE_WEIGHT * (estimate - pairs.damage).square().mean())
            if self._learns_mean or self._score_network or self._features:
                with torch.set_grad_enabled(self._learns_mean or not model.detail):
                    encoded = self._encode(pairs, estimate)
                if self._learns_mean:
                    terms.append(self._size(model.posterior_mean(encoded) - pairs.high_res))
                terms += self._denoiser_losses(encoded, pairs.high_res, rng)
        return Loss(torch.stack(terms).sum() * count, count)

    def _size(self, error: Tensor) -> Tensor:
        if self.config.loss == "l1":
            return error.abs().mean()
        rms = error.flatten(1).norm(dim=1) / math.sqrt(error[0].numel())
        return rms.mean() if self.config.loss == "rms" else RESIDUAL_STD * (rms / _SMALL_ERROR).log1p().mean()

    def _denoiser_losses(self, encoded: Encoded, truth: Tensor, rng: np.random.Generator) -> list[Tensor]:
        """They do not reach a detail network's features: the one-step prediction must not pay for sampling."""
        config, compact = self.config, self.model.detail is not None
        if self._features:
            sample = draw_sample(self.model, encoded.first(len(truth), detached=True), rng)
            return [
                self._size(sample - truth),
                config.feature_weight * feature_loss(self._features, sample, truth, rng),
            ]
        if self._score_network:
            count = min(config.noisy_patches, len(truth))
            t = noise_times(count, config.mean_loss or compact, rng)
            loss = score_loss(
                self._score_network, encoded.first(count, compact), truth[:count], t, config.noisy_side, rng
            )
            return [loss * (_DIFFUSION_WEIGHT if self._learns_mean else 1)]
        return []

    def _validation_error(self, model: DiffFNO | None) -> float:
        """The root-mean-square error on Y at x4 that corresponds to the mean PSNR.

        Under `task.damage` each picture counts once clean, and once with a random damage that never changes.
        """
        rng, scores = np.random.default_rng(0), []
        for picture in self._validation:
            image = centre(picture.image(), _VALIDATION_SIDE)
            damages = [None, Damage.draw(self.config.damage, rng)] if self.config.damage else [None]
            scores += [score_picture(model, image, _VALIDATION_SCALE, "y", damage).psnr for damage in damages]
        return float(10 ** (-np.mean(scores) / 20))

    def validate(self) -> float | None:
        return self._validation_error(self.model) if self._validation else None

    def baseline(self) -> tuple[str, float] | None:
        return ("bicubic", self._validation_error(None)) if self._validation else None

    def finish(self, updates: int, seed: int) -> None:
        """Fit a score network's time steps, so that a few come close to a fine solution.

        A short run gets a short search.
        """
        model, trials = self.model, min(updates // _UPDATES_PER_TRIAL, _MOST_TRIALS)
        if not self._score_network or trials <= len(model.omega):
            return
        rng = np.random.default_rng([seed, 2])
        pairs = self._pairs(4, _FIT_SIDE // _VALIDATION_SCALE, _FIT_SIDE, rng)
        encoded = self._encode(pairs, self._estimate(pairs))
        noise = normal_noise(pairs.high_res.shape, pairs.high_res, rng)
        fine = model.draw(encoded, noise, adaptive_steps(8 * _FIT_STEPS, torch.tensor(LOGARITHMIC)))

        def error(omega: Tensor) -> float:
            coarse = model.draw(encoded, noise, adaptive_steps(_FIT_STEPS, omega))
            return float((coarse - fine).norm().nan_to_num(math.inf))

        model.omega.copy_(fit_omega(error, model.omega, trials))
