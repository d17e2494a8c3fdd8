"""Batches of small patches with the large ones that they were made from."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fnotool.datasets.damage import Damage, DamageConfig
from fnotool.datasets.patches import Patches, degrade
from fnotool.devices import send
from fnotool.resample import Window, resample, whole


class Pairs(NamedTuple):
    """Patches have values from 0 to 1, and come in equal runs from each of G pictures."""

    low_res: Tensor  # (B, 3, h, w)
    high_res: Tensor  # (B, 3, H, W)
    views: Tensor  # (G, patches, 3, h, w), from which each picture's damage is to be estimated.
    denoise: Tensor  # (G,): the share of the noise that `high_res` is without.
    damage: Tensor | None = None  # (G, kinds)

    @property
    def window(self) -> Window:
        return whole(self.low_res.shape[2:], self.high_res.shape[2:])


def bicubic_pairs(
    patches: Patches, count: int, small: int, large: int, jpeg_share: float, rng: np.random.Generator, to: torch.device
) -> Pairs:
    high_res = patches.draw(count, large, rng)
    low_res = send(degrade(high_res, small, jpeg_share, rng), to) / 255
    return Pairs(low_res, send(high_res, to) / 255, low_res[:, None], low_res.new_ones(count))


def damaged_pairs(
    patches: Patches,
    count: int,
    small: int,
    large: int,
    config: DamageConfig,
    rng: np.random.Generator,
    to: torch.device,
) -> Pairs:
    """All patches of one picture get the same damage."""
    restored = math.gcd(count, config.restored)
    truths = patches.draw(count // restored, large, rng, config.patches).split(config.patches)
    window, parts = whole((small, small), (large, large)), []
    for truth in truths:
        damage = Damage.draw(config, rng)
        views, noise = damage(truth, (small, small), rng)
        high_res, kept = truth[:restored].float(), 0.0
        if noise.any() and rng.random() < config.kept_noise:
            kept = min(1.0, rng.uniform(0, 1.5))
            high_res = high_res + kept * resample(noise[:restored], window)
        parts.append((high_res / 255, views / 255, torch.tensor(1 - kept), damage.vector(large, small)))
    high_res, views, denoise, vectors = (send(torch.stack(part), to) for part in zip(*parts))
    return Pairs(views[:, :restored].flatten(0, 1), high_res.flatten(0, 1), views, denoise, vectors)
