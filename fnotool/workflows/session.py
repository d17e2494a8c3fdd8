"""A trainer with the folder that it saves to."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

from fnotool.checkpoint import Card, Checkpoint, Run, save_checkpoint
from fnotool.config.presets import Tree, merge, read_preset
from fnotool.devices import device_of, peak_memory_mib
from fnotool.errors import UserError
from fnotool.models import count_parameters
from fnotool.models.surrogate import Surrogate
from fnotool.plots.losses import plot_losses
from fnotool.progress import Note, Progress, Report
from fnotool.training.team import Team
from fnotool.training.trainer import Record, Trainer
from fnotool.workflows.config import COUNTS, RunConfig
from fnotool.workflows.prepare import Prepared
from fnotool.workflows.run_folder import RunFolder

_SECONDS_BETWEEN_SAVES = 30

Stop = Callable[[], bool]
"""Asked after each update whether to save and stop."""


@dataclass(frozen=True)
class Origin:
    """What the user asked for, and the runs that went into the starting weights."""

    preset: str
    overrides: Tree
    earlier: tuple[Run, ...]


@dataclass(frozen=True)
class Outcome:
    folder: RunFolder
    card: Card
    finished: bool


class Session:
    def __init__(self, folder: RunFolder, config: RunConfig, prepared: Prepared, origin: Origin, team: Team) -> None:
        self.folder, self.config, self.prepared, self.origin, self.team = folder, config, prepared, origin, team
        self.automatic, device = read_preset(origin.preset).get("auto"), device_of(prepared.model)
        lr = config.train.lr * (config.train.init_factor if origin.earlier else 1)
        self.trainer = Trainer(prepared.model, prepared.task, config.train.model_copy(update={"lr": lr}), team)
        hardware = f"CPU, threads: {torch.get_num_threads()}" if device.type == "cpu" else device.type
        self.hardware = hardware + f", processes: {team.size}" * (team.size > 1)

    def restore(self, saved: Checkpoint, report: Report) -> None:
        if saved.card.runs[-1].data_hash != self.prepared.data_hash:
            raise UserError(f"cannot resume {self.folder.path}: the training data has changed since it was saved")
        if saved.state is None:
            raise UserError(f"{self.folder.checkpoint} holds no optimiser state; use it with --init")
        self.trainer.restore(saved.state["trainer"])
        report(Note(f"Resuming {self.folder.path} at {self.trainer.progress:.0%} of its budget."))

    def _card(self, scores: tuple[dict, ...] = ()) -> Card:
        model, position = self.prepared.model, self.trainer.position
        epochs = position.updates / self.trainer.updates_per_epoch
        run = Run(
            preset=Path(self.origin.preset).stem,
            data=self.prepared.data,
            data_hash=self.prepared.data_hash,
            samples=len(self.prepared.fingerprints),
            updates=position.updates,
            minutes=position.seconds / 60,
            seconds_per_epoch=(position.seconds - position.validating) / epochs if epochs else None,
            peak_memory_mib=peak_memory_mib(device_of(model)),
            hardware=self.hardware,
        )
        config = self.config.plain()
        # A model file gets passed around, so it names its data but not the folders that lead there.
        config["data"] |= {key: Path(path).name for key in ("path", "test_path") if (path := config["data"][key])}
        return Card(
            model=self.config.model,
            problem=model.problem if isinstance(model, Surrogate) else None,
            config=config,
            runs=(*self.origin.earlier, run),
            validation=position.validation,
            scores=scores,
        )

    def _save(self) -> None:
        data = self.config.data
        paths = {key: str(path) for key, path in (("path", data.path), ("test_path", data.test_path)) if path}
        counts = {key: getattr(data, key) for key in COUNTS}  # They must not follow a later change of the budget.
        overrides = merge(self.origin.overrides, {"data": paths | counts})
        if self.automatic:  # Nor must the size of the model.
            overrides = merge(overrides, {"model": self.config.model.plain()})
        state = {"trainer": self.trainer.state(), "progress": self.trainer.progress, "overrides": overrides}
        save_checkpoint(self.folder.checkpoint, self.prepared.model.state_dict(), self._card(), state)

    def _updates(self, stop: Stop) -> Iterator[tuple[Record | None, bool]]:
        """Each update's record, and whether to save now. The whole team saves and stops at the same update."""
        trainer, last_save = self.trainer, time.monotonic()
        for record in trainer.run():
            first_epoch = trainer.position.updates == trainer.updates_per_epoch
            due = first_epoch or time.monotonic() - last_save > _SECONDS_BETWEEN_SAVES
            stopping, saving = self.team.total(stop(), due)
            if saving or stopping:
                trainer.check()
                last_save = time.monotonic()
            yield record, bool(saving)
            if stopping:
                return

    def follow(self, stop: Stop) -> None:
        for _ in self._updates(stop):
            pass

    def lead(self, report: Report, stop: Stop, tensorboard: bool) -> Outcome:
        folder, trainer, model = self.folder, self.trainer, self.prepared.model
        folder.begin(self.config.plain())
        samples = len(self.prepared.fingerprints)
        report(Note(f"Training {count_parameters(model):,} parameters on {samples:,} samples into {folder.path}"))
        if self.automatic:
            report(Note(f"The settings are in {folder.config}, a preset that you can edit and train."))
        try:
            with folder.logging(trainer.position.updates, tensorboard) as log:
                for record, saving in self._updates(stop):
                    if record:
                        log(record)
                    if saving:
                        self._save()
                    report(Progress("Training", trainer.progress, trainer.status()))
            self._save()
        except UserError as error:
            kept = f". {folder.checkpoint} is the last good checkpoint" if folder.checkpoint.exists() else ""
            raise UserError(f"{error}{kept}") from None
        plot_losses(folder.plot, [vars(record) for record in folder.records()])
        if trainer.progress < 1:
            return Outcome(folder, self._card(), finished=False)
        trainer.finish()
        scores = self.prepared.test()
        if not all(math.isfinite(score.get("rel_l2") or 0) for score in scores):
            report(
                Note(
                    "the model's test rollouts become NaN or infinite, so it has no score; train it longer",
                    warning=True,
                )
            )
            scores = []
        card = self._card(tuple(scores))
        save_checkpoint(folder.model, model.state_dict(), card)
        return Outcome(folder, card, finished=True)
