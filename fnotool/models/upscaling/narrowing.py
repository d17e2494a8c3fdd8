"""Starting a narrow part from a trained wider one, by least squares on sample patches."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fnotool.layers.encoders import EDSR, Residual
from fnotool.layers.steered import SteeredBlock, SteeredEDSR
from fnotool.models.upscaling.detail import DetailNetwork
from fnotool.resample import Window

_RIDGE = 1e-6


def _steadied(covariance: Tensor) -> Tensor:
    return covariance + (_RIDGE * covariance.trace() + 1e-30) * torch.eye(len(covariance)).to(covariance)


def drop_channels(weight: Tensor, covariance: Tensor, count: int) -> tuple[list[int], Tensor]:
    """The `count` input channels that `weight` (outputs, inputs) is to keep, and its new values on them.

    Channels go one at a time, each time the one that the others can best stand in for by least squares
    (Hassibi and Stork's optimal brain surgeon).
    """
    kept = list(range(len(covariance)))
    covariance = _steadied(covariance)
    while len(kept) > count:
        inverse = covariance[kept][:, kept].inverse()
        worst = int((weight.square().sum(0) / inverse.diagonal()).argmin())
        weight = weight - weight[:, worst].outer(inverse[worst] / inverse[worst, worst])
        weight = weight[:, torch.arange(len(kept)) != worst]
        del kept[worst]
    return kept, weight


def _narrow_block(block: Residual, new: SteeredBlock, v: Tensor) -> None:
    first, second = (layer for layer in block if isinstance(layer, nn.Conv2d))
    hidden = first(v).relu().transpose(0, 1).flatten(1).double()
    taps = second.weight.movedim(1, -1).double()  # (outputs, 3, 3, inputs)
    kept, weight = drop_channels(taps.flatten(0, 2), hidden.cov(), new.narrow.out_channels)
    weight, means = weight.unflatten(0, taps.shape[:3]), hidden.mean(1)
    bias = second.state_dict()["bias"] + (taps @ means - weight @ means[kept]).sum((1, 2))
    new.narrow.load_state_dict({name: x[kept] for name, x in first.state_dict().items()}, strict=False)
    new.widen.load_state_dict({"weight": weight.movedim(-1, 1), "bias": bias})


@torch.no_grad()
def narrow_encoder(wide: EDSR, narrowed: SteeredEDSR, pictures: Tensor) -> None:
    """Set the weights of `narrowed` so that it comes close to `wide` on inputs like `pictures`."""
    narrowed.head.load_state_dict(wide.head.state_dict())
    narrowed.tail.load_state_dict(wide.tail.state_dict(), strict=False)
    v = wide.head(pictures)
    for block, new in zip(wide.blocks, narrowed.blocks, strict=True):
        assert isinstance(block, Residual) and isinstance(new, SteeredBlock)
        _narrow_block(block, new, v)
        v = block(v)


@torch.no_grad()
def narrow_detail(wide: DetailNetwork, narrowed: DetailNetwork, features: Tensor, window: Window) -> None:
    """The new operators start idle, and the head takes over the linear part of what the old ones did."""
    narrowed.modulation.copy_(wide.modulation)
    v = wide.modulated(features, window)
    wanted = wide.head(wide.operators(v)).movedim(1, -1).flatten(0, 2)
    taps = F.pad(F.unfold(v, 3, padding=1).mT.flatten(0, 1), (0, 1), value=1)
    solution = torch.linalg.solve(_steadied((taps.T @ taps).double()), (taps.T @ wanted).double()).T
    narrowed.head.load_state_dict({"weight": solution[:, :-1].unflatten(1, (-1, 3, 3)), "bias": solution[:, -1]})
