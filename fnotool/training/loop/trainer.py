"""The optimisation loop."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn

from fnotool.base.devices import device_of, keep_heaps
from fnotool.base.errors import UserError
from fnotool.training.loop.config import TrainConfig
from fnotool.training.loop.distributed import SINGLE_PROCESS, ProcessGroup
from fnotool.training.loop.gradients import Gradients
from fnotool.training.loop.objective import Loss, Objective, Step

_VALIDATION_SHARE = 0.04  # Of a budget in minutes: validations past it are skipped.
_MOST_RECOVERIES, _RECOVERY_FACTOR = 6, 0.3
_MOST_UNCHECKED = {"cpu": 1}  # Updates. To check a loss, the host must wait for the device.


@dataclass(frozen=True)
class Record:
    """One line of the log. `loss` is the mean since the line before."""

    update: int
    epoch: float
    seconds: float
    lr: float
    loss: float
    validation: float | None


@dataclass
class Position:
    """How far a run has come."""

    updates: int = 0
    seconds: float = 0.0
    validating: float = 0.0  # Part of `seconds`.
    loss_sum: float = 0.0
    loss_terms: int = 0
    validation: float | None = None  # Of the weights that the run would keep.
    unstable: bool = False  # The last validation was not finite.
    best: float | None = None
    since_best: int = 0  # Validations.
    recoveries: int = 0
    choosing: float = 0.0  # Seconds of the budget that went by before the first update.


class Diverged(UserError):
    def __init__(self, update: int, rate: float) -> None:
        super().__init__(
            f"training diverged at update {update}: the loss, its gradient or a weight is not finite. "
            f"Try a lower rate than train.lr={rate:g}"
        )
        self.update = update


class Trainer:
    def __init__(
        self, model: nn.Module, objective: Objective, config: TrainConfig, group: ProcessGroup = SINGLE_PROCESS
    ) -> None:
        self.model, self.objective, self.config = model, objective, config
        self._parameters = list(model.parameters())
        self.optimizer = config.build_optimizer(self._parameters)
        self.updates_per_epoch = math.ceil(objective.samples / config.batch_size)
        self.position = Position()
        self._best = self._weights() if config.recover else {}
        self._recent_loss = math.nan
        self.baseline = objective.baseline() if group.is_leader else None
        self._group, self._gradients = group, Gradients(model, group)
        self._unchecked: list[Loss] = []
        self._most_unchecked = _MOST_UNCHECKED.get(device_of(model).type, 50)

    def _weights(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self.model.state_dict().items()}

    @property
    def progress(self) -> float:
        """The share of the budget that has been used, which is all of it once patience has run out."""
        if self.position.since_best >= (self.config.patience or math.inf) or not self._parameters:
            return 1.0
        if self.config.minutes:
            return min(1.0, self.position.seconds / (60 * self.config.minutes - self.position.choosing))
        assert self.config.epochs
        return min(1.0, self.position.updates / (self.updates_per_epoch * self.config.epochs))

    def status(self) -> str:
        """A few words for a progress bar."""
        position = self.position
        validation = "" if position.validation is None else f", validation {position.validation:.3g}"
        validation += " ({} {:.3g})".format(*self.baseline) if validation and self.baseline else ""
        return f"epoch {position.updates / self.updates_per_epoch:.1f}, loss {self._recent_loss:.3g}{validation}"

    def run(self) -> Iterator[Record | None]:
        """Yield after each update: a record at the end of an epoch or after a validation, else None.

        The caller may stop at any yield, and a trainer given `state()` continues exactly from there.
        """
        keep_heaps()
        position, marks = self.position, self.config.validations
        clock = self.config.now
        started = clock() - position.seconds
        while (before := self.progress) < 1:
            try:
                lr = self._update(before)
            except Diverged:
                if not self._recovered():
                    raise
                continue
            position.seconds = self._group.of_leader(clock() - started)
            affordable = self.config.epochs or position.validating <= _VALIDATION_SHARE * position.seconds
            epoch_ends = position.updates % self.updates_per_epoch == 0
            due = epoch_ends if marks == "each-epoch" else int(self.progress * marks) > int(before * marks)
            at_mark = self.progress == 1 or (due and affordable)
            if not (at_mark or epoch_ends):
                yield None
                continue
            self.check()
            loss = self._recent_loss
            position.loss_sum, position.loss_terms = 0.0, 0
            epoch = position.updates / self.updates_per_epoch
            validation = self._validate() if at_mark else None
            position.validating += self._group.of_leader(clock() - started - position.seconds)
            yield Record(position.updates, epoch, position.seconds, lr, loss, validation)

    def _recovered(self) -> bool:
        if not self.config.recover or self.position.recoveries == _MOST_RECOVERIES:
            return False
        self.position.recoveries += 1
        self.model.load_state_dict(self._best)
        self.optimizer.state.clear()
        return True

    def _update(self, progress: float) -> float:
        config, position = self.config, self.position
        lr = config.learning_rate(position.updates, progress) * _RECOVERY_FACTOR**position.recoveries
        for settings in self.optimizer.param_groups:
            settings["lr"] = lr
        if not self.model.training:
            self.model.train()
        self.optimizer.zero_grad()
        step = Step(config.seed, position.updates, progress, config.batch_size, self._group.size)
        total, terms = self._gradients.accumulate(self.objective.batch(step))
        norm = nn.utils.get_total_norm([p.grad for p in self._parameters if p.grad is not None])
        if config.clip:
            nn.utils.clip_grads_with_norm_(self._parameters, config.clip, norm)
        position.updates += 1
        self._unchecked.append(Loss(total + 0 * norm, terms))  # NaN unless the gradient is finite too.
        if len(self._unchecked) >= self._most_unchecked or position.updates == 1 or config.recover:
            self.check()
        self.optimizer.step()
        return lr

    def check(self) -> None:
        """Count the losses that have gathered on the device, which must be finite."""
        if not self._unchecked:
            return
        position, (totals, terms) = self.position, zip(*self._unchecked)
        self._unchecked = []
        count, *losses = self._group.total(sum(terms), *torch.stack(totals).tolist())
        for update, loss in enumerate(losses, start=position.updates - len(losses) + 1):
            if not math.isfinite(loss):
                raise Diverged(update, self.config.lr)
            position.loss_sum += loss
        position.loss_terms += round(count)
        self._recent_loss = position.loss_sum / position.loss_terms

    def measure(self) -> float | None:
        """The validation error of the present weights, in this process alone: infinite if they are unstable."""
        self.model.eval()
        with torch.no_grad():
            error = self.objective.validate()
        return error if error is None or math.isfinite(error) else math.inf

    def _validate(self) -> float | None:
        position, error = self.position, self.measure() if self._group.is_leader else None
        error = self._group.of_leader(math.nan if error is None else error)
        position.unstable = error == math.inf
        if not math.isfinite(error):
            position.validation = position.best if self.config.keep == "best" else None
            return None
        position.since_best += 1
        if position.best is None or error < position.best:
            position.best, position.since_best = error, 0
            if self.config.keep == "best" or self.config.recover:
                self._best = self._weights()
        position.validation = position.best if self.config.keep == "best" else error
        return error

    @torch.no_grad()
    def finish(self) -> None:
        """Leave the model as the run's result: with the latest weights, or the best on the validation set."""
        if self.config.keep == "best" and self.position.best is not None:
            self.model.load_state_dict(self._best)
        self.model.eval()
        if (error := self.objective.finish(self.position.updates, self.config.seed)) is not None:
            self.position.validation, self.position.unstable = error, False

    def state(self) -> dict[str, Any]:
        """All that continuing needs, besides the model's own weights. A run that has diverged has none."""
        self.check()
        if not all(parameter.isfinite().all() for parameter in self._parameters):
            raise Diverged(self.position.updates, self.config.lr)
        return {
            "position": asdict(self.position),
            "optimizer": self.optimizer.state_dict(),
            "best": self._best,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.position = Position(**state["position"])
        self._best = state["best"]
        saved = state["optimizer"]
        self.optimizer.load_state_dict(saved | {"state": {int(key): s for key, s in saved["state"].items()}})
