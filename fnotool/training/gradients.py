"""The gradient of a batch, from its parts, which a team shares out."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from fnotool.tasks.task import Loss, Part
from fnotool.training.team import Team


class _Objective(nn.Module):
    """DistributedDataParallel follows one call of a module, and a part may call the model many times."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, part: Part) -> Loss:
        return part()


class Gradients:
    def __init__(self, model: nn.Module, team: Team) -> None:
        self._team = team
        self._shared = None
        if team.size > 1:
            self._shared = DistributedDataParallel(_Objective(model), find_unused_parameters=True)

    def accumulate(self, parts: Sequence[Part]) -> Loss:
        """Add the whole batch's gradient to the parameters'. Gives this member's share of the loss."""
        team, shared = self._team, self._shared
        evaluate: Callable[[Part], Loss] = shared or (lambda part: part())
        own = parts[team.rank :: team.size]
        totals: list[Tensor] = []
        terms = 0
        # A member with no part must still join the others, so it works one out and gives it no weight.
        for number, part in enumerate(own or parts[:1], start=1):
            with shared.no_sync() if shared and number < len(own) else nullcontext():
                loss = evaluate(part)
                (loss.total * (team.size * bool(own))).backward()  # The team takes a mean, and the loss is a sum.
            totals.append(loss.total.detach() * bool(own))
            terms += loss.terms * bool(own)
        return Loss(torch.stack(totals).sum(), terms)
