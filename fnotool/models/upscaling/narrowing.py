"""Starting a restoring encoder from a trained EDSR, whose blocks are twice as wide inside."""

import torch
from torch import Tensor, nn

from fnotool.layers.encoders import EDSR, Residual
from fnotool.layers.steered import SteeredBlock, SteeredEDSR

_RIDGE = 1e-6


def drop_channels(weight: Tensor, covariance: Tensor, count: int) -> tuple[list[int], Tensor]:
    """The `count` input channels that `weight` (outputs, inputs) is to keep, and its new values on them.

    Channels go one at a time, each time the one that the others can best stand in for by least squares
    (Hassibi and Stork's optimal brain surgeon).
    """
    kept = list(range(len(covariance)))
    covariance = covariance + (_RIDGE * covariance.trace() + 1e-30) * torch.eye(len(kept)).to(covariance)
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
def narrow(wide: EDSR, narrowed: SteeredEDSR, pictures: Tensor) -> None:
    """Set the weights of `narrowed` so that it comes close to `wide` on inputs like `pictures`."""
    narrowed.head.load_state_dict(wide.head.state_dict())
    narrowed.tail.load_state_dict(wide.tail.state_dict(), strict=False)
    v = wide.head(pictures)
    for block, new in zip(wide.blocks, narrowed.blocks, strict=True):
        assert isinstance(block, Residual) and isinstance(new, SteeredBlock)
        _narrow_block(block, new, v)
        v = block(v)
