"""The gradient of a batch, from its parts, which a group shares out."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from fnotool.base.cuda_graphs import Recording
from fnotool.base.threads import side_by_side
from fnotool.training.loop.distributed import ProcessGroup
from fnotool.training.loop.objective import Batch, Loss, Part, Replayable

_REPEATS = 3
_Differentiated = tuple[Loss, Sequence[Tensor | None]]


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
        self._latest = deque[tuple[torch.Size, ...]](maxlen=_REPEATS)
        self._recorded: dict[tuple[torch.Size, ...], Recording[_Differentiated]] = {}

    def accumulate(self, batch: Batch) -> Loss:
        """Set the parameters' gradients, which must be unset, to the batch's. Gives this member's share of the loss."""
        if recording := self._recording_for(batch.parts):
            loss, gradients = recording()
            for parameter, gradient in zip(self._parameters, gradients):
                parameter.grad = gradient
            return Loss(loss.total.clone(), loss.terms)
        losses = list(self._side_by_side(batch) if batch.at_once > 1 else self._in_turn(batch.parts))
        return Loss(torch.stack([loss.total for loss in losses]).sum(), sum(loss.terms for loss in losses))

    def _differentiated(self, part: Part) -> _Differentiated:
        total, terms = part()
        return Loss(total.detach(), terms), torch.autograd.grad(total, self._parameters, allow_unused=True)

    def _to_record(self, loss: Callable[..., Loss], *tensors: Tensor) -> _Differentiated:
        """Each gradient gets memory of its own, laid out as its parameter is."""
        value, gradients = self._differentiated(partial(loss, *tensors))
        return value, [x if x is None else torch.empty_like(p).copy_(x) for p, x in zip(self._parameters, gradients)]

    def _recording_for(self, parts: Sequence[Part]) -> Callable[[], _Differentiated] | None:
        """One graph is kept, of shapes that have come often in a row. So an epoch's last, smaller batch has none."""
        if self._shared or len(parts) > 1 or not isinstance(part := parts[0], Replayable):
            return None
        self._latest.append(shapes := tuple(x.shape for x in part.tensors))
        if shapes not in self._recorded and self._latest.count(shapes) == _REPEATS:
            self._recorded.clear()
            self._recorded[shapes] = Recording(partial(self._to_record, part.loss), part.tensors)
        return partial(self._recorded[shapes], *part.tensors) if shapes in self._recorded else None

    def _side_by_side(self, batch: Batch) -> Iterator[Loss]:
        """Gradients are added in the parts' order, whichever is done first."""
        with side_by_side(batch.at_once) as each:
            for loss, gradients in each(self._differentiated, batch.parts):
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
