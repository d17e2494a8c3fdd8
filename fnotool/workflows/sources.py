"""The data that a trained model is run on: a file, fresh solver runs, or what its run held out."""

from pathlib import Path

import torch

from fnotool.checkpoint import Card
from fnotool.config.presets import read_preset
from fnotool.config.schema import parse
from fnotool.errors import UserError
from fnotool.fields import FieldSet
from fnotool.formats import Hints, read_fields
from fnotool.progress import Note, Report
from fnotool.workflows import field_data
from fnotool.workflows.config import DataConfig
from fnotool.workflows.locate import locate
from fnotool.workflows.run_folder import RunFolder


def data_settings(name: str, card: Card) -> DataConfig:
    """A model's header names its data without the folders, so paths come from the run that holds it, if any."""
    file = locate(name)
    run = RunFolder(file.parent)
    if file in (run.model, run.checkpoint) and run.config.exists():
        run.require_known_version()
        return parse(DataConfig, read_preset(str(run.config)).get("data", {}), run.config)
    return parse(DataConfig, card.config["data"] | {"path": None, "test_path": None}, file)


def no_data(name: str) -> UserError:
    return UserError(f"{name} has no data of its own to run on; give some with --data")


def validation_instead(name: str) -> Note:
    return Note(f"{name} has no test data, so this is its validation data; give other data with --data.")


def read_for(card: Card, path: Path, axes: str | None) -> FieldSet:
    return read_fields(path, hints=Hints(axes, dimensions=len(card.problem.grid) if card.problem else None))


def find_fields(
    name: str,
    card: Card,
    path: Path | None,
    samples: int | None,
    seed: int,
    device: torch.device,
    report: Report,
    axes: str | None = None,
) -> FieldSet:
    """At most `samples` samples: of `path`; else of the run's test data, fresh runs or its validation data."""
    if path:
        fields = read_for(card, path, axes)
        return fields.select(range(fields.samples)[:samples])
    data = data_settings(name, card)
    if data.pde and not data.test_path:
        count = samples or data.test_samples or 100
        return field_data.fresh_fields(data.pde, count, seed, device, report).strided(data.stride)
    found = field_data.test_fields(data, device, report)
    if not found and data.path:
        fields = field_data.training_fields(data, device, report)
        if rows := field_data.split(fields.fingerprints(), data).validation:
            report(validation_instead(name))
            found = fields.select(rows)
    if not found:
        raise no_data(name)
    return found.select(range(found.samples)[:samples])
