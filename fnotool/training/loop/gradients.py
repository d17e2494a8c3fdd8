"""The gradient of a batch, from its parts, which a group shares out."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from fnotool.base.threads import side_by_side
from fnotool.training.loop.distributed import ProcessGroup
from fnotool.training.loop.objective import Batch, Loss, Part


class _OnePart(nn.Module):
    """DistributedDataParallel follows one call of a module, and a part may call the model many times."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, part: Part) -> Loss:
        return part()


class Gradients:
    def __init__(self, model: nn.Module, group: ProcessGroup) -> None:
        self._group, self._parameters = group, list(model.parameters())
        self._shared = DistributedDataParallel(_OnePart(model), find_unused_parameters=True) if group.size > 1 else None

    def accumulate(self, batch: Batch) -> Loss:
        """Add the whole batch's gradient to the parameters'. Gives this member's share of the loss."""
        losses = list(self._side_by_side(batch) if batch.at_once > 1 else self._in_turn(batch.parts))
        return Loss(torch.stack([loss.total for loss in losses]).sum(), sum(loss.terms for loss in losses))

    def _side_by_side(self, batch: Batch) -> Iterator[Loss]:
        """Gradients are added in the parts' order, whichever is done first."""

        def differentiate(part: Part) -> tuple[Loss, Sequence[Tensor | None]]:
            total, terms = part()
            return Loss(total.detach(), terms), torch.autograd.grad(total, self._parameters, allow_unused=True)

        with side_by_side(batch.at_once) as each:
            for loss, gradients in each(differentiate, batch.parts):
                for parameter, gradient in zip(self._parameters, gradients):
                    if gradient is not None and parameter.grad is not None:
                        parameter.grad.add_(gradient)
                    elif gradient is not None:
                        parameter.grad = torch.empty_like(parameter).copy_(gradient)
                yield loss

    def _in_turn(self, parts: Sequence[Part]) -> Iterator[Loss]:
        """A member with no part must still join the others, so it works one out and gives it no weight."""
        own, shared = parts[self._group.rank :: self._group.size], self._shared
        for number, part in enumerate(own or parts[:1], start=1):
            with shared.no_sync() if shared and number < len(own) else nullcontext():
                total, terms = shared(part) if shared else part()
                (total * (self._group.size * bool(own))).backward()  # The group takes a mean, and the loss is a sum.
            yield Loss(total.detach() * bool(own), terms * bool(own))
