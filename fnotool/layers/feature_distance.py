"""How unlike two pictures look to a pretrained ResNet: LPIPS (Zhang et al., 2018) without its learned weights."""

from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from fnotool.devices import CPU, widen
from fnotool.errors import UserError
from fnotool.guard import record_input

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # Of ImageNet.
_Layer = tuple[Tensor, Tensor]  # A weight and a bias.
_Block = tuple[list[_Layer], _Layer | None, int]  # A branch, a shortcut and a stride.


def _convolve(v: Tensor, layer: _Layer, stride: int) -> Tensor:
    return F.conv2d(v, *layer, stride, layer[0].shape[-1] // 2)


def standardised(pictures: Tensor) -> Tensor:
    mean, std = (pictures.new_tensor(values)[:, None, None] for values in (_MEAN, _STD))
    return ((pictures - mean) / std).contiguous(memory_format=torch.channels_last)


def feature_distance(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
    """The squared distance between features of unit length, averaged over places and then over layers: (B,)."""
    cosines = (F.cosine_similarity(widen(a), widen(b), dim=1, eps=1e-4) for a, b in zip(first, second, strict=True))
    return torch.stack([2 - 2 * cosine.mean((1, 2)) for cosine in cosines]).mean(0)


class ResNetFeatures:
    """The outputs of a ResNet's stem and of its first `stages`, from weights with torchvision's and timm's names."""

    def __init__(self, path: Path, stages: int, device: torch.device = CPU) -> None:
        record_input(path)
        try:
            self._weights = {name: x.to(device) for name, x in load_file(path).items()}
            self._stem = self._fold("conv1", "bn1")
            self._stages = [
                [self._block(name) for name in self._names(f"layer{n + 1}.{{}}", ".conv1")] for n in range(stages)
            ]
        except (OSError, SafetensorError, KeyError) as error:
            raise UserError(
                f"{path} does not hold a ResNet's weights ({error}); give model.safetensors of timm/resnet18.a1_in1k"
            ) from None

    def _names(self, pattern: str, suffix: str = "", start: int = 0) -> list[str]:
        return list(
            takewhile(lambda name: f"{name}{suffix}.weight" in self._weights, map(pattern.format, count(start)))
        )

    def _fold(self, conv: str, norm: str) -> _Layer:
        """The weight and bias of a convolution with its batch normalisation."""
        gain, bias, mean, variance = (
            self._weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gain / (variance + 1e-5).sqrt()
        weight = self._weights[f"{conv}.weight"] * gain.view(-1, 1, 1, 1)
        return weight.contiguous(memory_format=torch.channels_last), bias - mean * gain

    def _block(self, name: str) -> _Block:
        branch = [self._fold(conv, conv.replace("conv", "bn")) for conv in self._names(f"{name}.conv{{}}", start=1)]
        has_shortcut = f"{name}.downsample.0.weight" in self._weights
        shortcut = self._fold(f"{name}.downsample.0", f"{name}.downsample.1") if has_shortcut else None
        return branch, shortcut, 2 if has_shortcut and not name.startswith("layer1") else 1

    def __call__(self, pictures: Tensor) -> list[Tensor]:
        """Of (B, 3, H, W) from 0 to 1."""
        features = [_convolve(standardised(pictures), self._stem, 2).relu_()]
        v = F.max_pool2d(features[0], 3, 2, 1)
        for stage in self._stages:
            for branch, shortcut, stride in stage:
                skipped = _convolve(v, shortcut, stride) if shortcut else v
                for index, layer in enumerate(branch):  # The one before the last has the stride.
                    v = _convolve(v.relu_() if index else v, layer, stride if index == len(branch) - 2 else 1)
                v = (v + skipped).relu_()
            features.append(v)
        return features
