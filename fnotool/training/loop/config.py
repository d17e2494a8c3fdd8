"""The settings of an optimisation, and the optimiser and schedule that they describe."""

import math
import time
from collections.abc import Iterable
from typing import Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fnotool.base.settings import Settings
from fnotool.training.loop.soap import SOAP


class TrainConfig(Settings):
    """Defaults: the DSFNO paper's optimiser. The budget is either `epochs` or `minutes`."""

    epochs: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    clock: Literal["wall", "cpu"] = "wall"  # `cpu` counts core-minutes, which other jobs on the machine do not use up.
    seed: int = Field(0, ge=0, lt=2**63)
    batch_size: PositiveInt = 20
    optimizer: Literal["adam", "soap"] = "adam"
    lr: PositiveFloat = 1e-3
    init_factor: PositiveFloat = 1.0  # Multiplies the rate of a run that starts from a trained model.
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["cosine", "polynomial", "step", "constant"] = "cosine"
    power: NonNegativeFloat = 1.0  # Of `polynomial`.
    cycles: PositiveInt = 1  # `cosine` restarts, and `step` halves the rate, after each such part of the budget.
    min_lr: NonNegativeFloat = 0.0
    warmup: NonNegativeInt = 0  # In updates.
    clip: PositiveFloat | None = None
    validations: PositiveInt | Literal["each-epoch"] = 10
    patience: PositiveInt | None = None  # Stop after this many validations without a new best.
    recover: bool = False  # A run that diverges goes back to its best weights, and on at a lower rate.
    keep: Literal["last", "best"] = "last"

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if (self.epochs is None) == (self.minutes is None):
            raise ValueError("give either epochs or minutes")
        return self

    def now(self) -> float:
        """Seconds on the budget's clock."""
        return time.process_time() if self.clock == "cpu" else time.monotonic()

    def learning_rate(self, update: int, progress: float) -> float:
        """The rate for an update, counted from 0, that starts when `progress` of the budget has passed."""
        cycle, phase = divmod(progress * self.cycles, 1)
        height = {
            "cosine": (1 + math.cos(math.pi * phase)) / 2,
            "polynomial": (1 - progress) ** self.power,
            "step": 0.5**cycle,
            "constant": 1.0,
        }[self.schedule]
        floor = min(self.min_lr, self.lr)
        return floor + (self.lr - floor) * height * min(1.0, (update + 1) / (self.warmup + 1))

    def build_optimizer(self, parameters: Iterable[torch.nn.Parameter]) -> torch.optim.Optimizer:
        """Adam adds the weight decay to the gradient, as both papers do; SOAP decouples it."""
        parameters = list(parameters) or [torch.nn.Parameter(torch.zeros(1))]  # A model may have nothing to learn.
        if self.optimizer == "adam":
            return torch.optim.Adam(parameters, self.lr, weight_decay=self.weight_decay, fused=True)
        return SOAP(parameters, self.lr, self.weight_decay)
