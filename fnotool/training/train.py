"""`fnotool train`: find the run's folder, settings and starting point, and train."""

import zlib
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from fnotool.base.devices import CPU
from fnotool.base.errors import UserError, needs_extra
from fnotool.base.guard import record_input
from fnotool.base.presets import Tree, flatten, merge, read_preset
from fnotool.base.progress import Note, Report, silent
from fnotool.base.settings import parse
from fnotool.training.config import RunConfig
from fnotool.training.loop.distributed import ProcessGroup, join_group
from fnotool.training.resolve import changed, prepare, resolve
from fnotool.training.session import Origin, Outcome, Session, Stop
from fnotool.training.store.checkpoint import Card, Checkpoint, load_checkpoint
from fnotool.training.store.locate import locate, open_model
from fnotool.training.store.run_folder import RunFolder
from fnotool.training.task import Prepared, task_of

_MAY_CHANGE_ON_RESUME = ("about.", "data.path", "data.test_path", "data.minutes", "train.epochs", "train.minutes")


@dataclass(frozen=True)
class Request:
    preset: str
    overrides: Tree = field(default_factory=dict)
    output: Path | None = None
    init: str | None = None
    resume: bool = False
    overwrite: bool = False
    device: torch.device = CPU
    tensorboard: bool = False


def overrides_of(
    data: Path | None,
    test_data: Path | None,
    targets: Sequence[str] | None,
    axes: str | None,
    points: str | None,
    cells: str | None,
) -> Tree:
    """What the user says of the data, as settings."""
    names = list(targets) if targets else None
    given = {"path": data and str(data), "test_path": test_data and str(test_data), "targets": names}
    given |= {"axes": axes, "points": points, "cells": cells}
    sections = {"data": {key: x for key, x in given.items() if x}, "task": {"outputs": names} if names else {}}
    return {key: section for key, section in sections.items() if section}


def train(request: Request, report: Report = silent, stop: Stop = lambda: False) -> Outcome | None:
    """Train to the end of the budget, or save and return once `stop` says so.

    Under `torchrun` only the first process reports and writes, and the others give None.
    """
    if request.tensorboard:
        with needs_extra("tensorboard", "--tensorboard was given"):
            import_module("tensorboard")
    newest = RunFolder.newest(request.preset) if request.resume else None
    folder = RunFolder(request.output) if request.output else newest or RunFolder.new(request.preset)
    with join_group(request.device) as group, folder.claim() if group.is_leader else nullcontext():
        report = report if group.is_leader else silent
        saved = _shared_state(folder, request, group, report)
        overrides = merge(saved.state["overrides"], request.overrides) if saved and saved.state else request.overrides
        config = resolve(request.preset, overrides, report)
        if saved:
            config = _resumed_settings(saved.card, config, request.preset, overrides, folder)
        if saved and request.init:  # It is not read again, but it stays an input.
            with suppress(UserError):
                record_input(RunFolder(path).model if (path := locate(request.init)).is_dir() else path)
        start = saved or (open_model(request.init) if request.init else None)
        automatic = bool(read_preset(request.preset).get("auto"))
        if start and not saved and (kept := task_of(config.task).inherited(start.card, config, automatic)):
            if kept.get("model", config.model.plain()) != config.model.plain():
                report(Note(f"{request.init} has another network than the preset's, and keeps it."))
            overrides = merge(kept, overrides)
            config = resolve(request.preset, overrides, silent)
        if start and not config.about.credits:  # The weights keep what they learned from the earlier data.
            about = config.about.model_copy(update={"credits": start.card.config["about"]["credits"]})
            config = config.model_copy(update={"about": about})
        if group.is_leader:
            folder.check_outputs(request.overwrite, resuming=request.resume and (bool(saved) or folder.stamp.exists()))
        prepared = prepare(config, start, request.device, report)
        if prepared.chosen:
            config, overrides = changed(config, prepared.chosen), merge(overrides, prepared.chosen)
        _require_same_job(group, config, prepared)
        earlier = start.card.runs[: -1 if saved else None] if start else ()
        session = Session(folder, config, prepared, Origin(request.preset, overrides, earlier), group)
        if saved:
            session.restore(saved, report)
        session.hold_threads(saved, report)
        if not group.is_leader:
            session.follow(stop)
            return None
        for file in () if saved else folder.files:
            file.unlink()
        return session.lead(report, stop, request.tensorboard)


def _require_same_job(group: ProcessGroup, config: RunConfig, prepared: Prepared) -> None:
    """Generated data may differ in its last bits from machine to machine, so only a file's is compared."""
    settings = config.model.plain(), config.task.plain(), config.train.plain(), len(prepared.fingerprints)
    digest = zlib.crc32(repr((settings, config.data.path and prepared.data_hash)).encode())
    if group.total(group.of_leader(digest) != digest)[0]:
        raise UserError("the processes of this job were given different settings or data")


def _shared_state(folder: RunFolder, request: Request, group: ProcessGroup, report: Report) -> Checkpoint | None:
    """The leader's checkpoint, since the others may be on machines that cannot see its folder."""
    saved = _saved_state(folder, request, report) if group.is_leader else None
    data = group.bytes_of_leader(folder.checkpoint.read_bytes() if saved and group.size > 1 else b"")
    if group.is_leader or not data:
        return saved
    with TemporaryDirectory() as scratch:
        (copy := Path(scratch, folder.checkpoint.name)).write_bytes(data)
        return load_checkpoint(copy)


def _saved_state(folder: RunFolder, request: Request, report: Report) -> Checkpoint | None:
    folder.require_known_version()
    if request.resume and folder.checkpoint.exists():
        return folder.load_own_checkpoint()
    if folder.files and not (folder.stamp.exists() or folder.model.exists() or folder.checkpoint.exists()):
        if not request.overwrite:
            names = ", ".join(path.name for path in folder.files)
            raise UserError(f"{folder.path} holds no run, and a run would replace its {names}; choose another -o")
    elif request.resume and not folder.model.exists():
        report(Note(f"{folder.path} has no checkpoint yet, so training starts from the beginning."))
    elif folder.files and not request.overwrite:
        resume = "--resume to continue it, " if folder.checkpoint.exists() else ""
        raise UserError(f"{folder.path} holds a run already; pass {resume}--overwrite to replace it, or another -o")
    return None


def _changes(before: RunConfig, config: RunConfig) -> list[str]:
    old, new = flatten(before.plain()), flatten(config.plain())
    keys = sorted(key for key in old | new if old.get(key) != new.get(key))
    return [f"{key}={old.get(key)}, not {new.get(key)}" for key in keys if not key.startswith(_MAY_CHANGE_ON_RESUME)]


def _resumed_settings(card: Card, config: RunConfig, preset: str, overrides: Tree, folder: RunFolder) -> RunConfig:
    """A run that an earlier release began keeps its settings, whatever has become of its preset since."""
    before = parse(RunConfig, card.config, folder.checkpoint)
    if _changes(before, config) and before.data.split_version < 3 and card.runs[-1].preset == Path(preset).stem:
        config = resolve(preset, overrides, silent, settings=card.config)
    if changes := _changes(before, config):
        raise UserError(
            f"cannot resume {folder.path} with other settings: it has {'; '.join(changes)}. "
            f"To train on from its weights in a new run, use --init {folder.path}"
        )
    return config
