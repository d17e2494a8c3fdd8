"""`fnotool eval`: score models beside a baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fnotool.checkpoint import Card
from fnotool.config.schema import parse
from fnotool.datasets.matching import differences, match
from fnotool.devices import CPU
from fnotool.errors import UsageError, UserError
from fnotool.formats import find_reader, read_fields
from fnotool.formats.picture_folder import FORMATS, find_pictures
from fnotool.models import Model
from fnotool.models.difffno import DiffFNO
from fnotool.models.surrogate import Surrogate
from fnotool.progress import Note, Report, silent
from fnotool.tasks.field_scores import score_fields
from fnotool.tasks.picture_scores import Channels
from fnotool.tasks.superres import SuperResConfig
from fnotool.workflows import field_data, picture_data, sources
from fnotool.workflows.locate import bundled_names, open_model
from fnotool.workflows.run_folder import RunFolder

Result = dict[str, Any]


@dataclass(frozen=True)
class Request:
    data: Path | None = None
    scales: tuple[float, ...] = ()
    channels: Channels = "y"
    samples: int | None = None
    seed: int = 0
    device: torch.device = CPU

    def __post_init__(self) -> None:
        for scale in self.scales:
            if not 1 < scale < math.inf:
                raise UsageError(f"a scale to score at must be a number above 1, not {scale:g}")


def _holds_pictures(data: Path) -> bool:
    return not find_reader(data) and (data.is_dir() or data.suffix.lower() in FORMATS)


def _suits(model: Model, request: Request) -> bool:
    if request.data is None:
        return isinstance(model, DiffFNO) if request.scales else True
    if _holds_pictures(request.data) or isinstance(model, DiffFNO):
        return _holds_pictures(request.data) and isinstance(model, DiffFNO)
    fields = read_fields(request.data)
    try:
        match(model.problem, fields)
    except UserError:
        return False
    return True


def default_models(request: Request, report: Report) -> list[str]:
    """The newest run if it suits the data, and else the bundled models that do."""
    run = RunFolder.newest()
    if run and _suits(open_model(str(run.path)).model, request):
        report(Note(f"Scoring the newest run, {run.path}."))
        return [str(run.path)]
    models = {name: open_model(name).model for name in bundled_names()}
    pictures_at_hand = request.data or request.scales
    names = [n for n, m in models.items() if _suits(m, request) and (pictures_at_hand or isinstance(m, Surrogate))]
    if not names:
        raise UserError(f"neither the newest run nor a bundled model suits {request.data}; name a MODEL")
    report(Note(f"Scoring the bundled {', '.join(names)}{'' if pictures_at_hand else ' on fresh data'}."))
    return names


def _score_upscaler(name: str, model: DiffFNO, card: Card, request: Request, report: Report) -> list[Result]:
    settings = sources.data_settings(name, card)
    folder = request.data or settings.test_path
    if folder:
        if not _holds_pictures(folder):
            raise UserError(f"{name} is an image model, but {folder} is neither a picture nor a folder")
        paths = find_pictures(folder)
    elif settings.path and settings.validation:
        report(Note(f"{name} has no test data, so this is its validation data; give other data with --data."))
        _, validation = picture_data.split_pictures(settings, parse(SuperResConfig, card.config["task"], name), report)
        folder, paths = settings.path, [picture.path for picture in validation]
    else:
        paths = []
    if not (folder and paths):
        raise sources.no_data(name)
    scales = request.scales or picture_data.USUAL_SCALES
    results = picture_data.score_pictures(model, paths[: request.samples], scales, request.channels, report)
    return [{"data": folder.absolute().name, **result} for result in results]


def _score_surrogate(name: str, model: Surrogate, card: Card, request: Request, report: Report) -> list[Result]:
    if request.scales or (request.data and _holds_pictures(request.data)):
        raise UserError(
            f"{name} is a surrogate: it is scored on a file of simulation data, not on pictures at a --scale"
        )
    problem = model.problem
    fields = sources.find_fields(name, card, request.data, request.samples, request.seed, request.device, report)
    samples = field_data.read_scorable(problem, fields)
    for text in differences(problem, fields) + model.out_of_range(samples.frames[:, : problem.start], samples.inputs):
        report(Note(text, warning=True))
    result = score_fields(model, samples)
    if not math.isfinite(result["rel_l2"] or 0):
        raise UserError(f"the predictions of {name} on {fields.source} become NaN or infinite")
    return [{"data": Path(fields.source).name, **result}]


def evaluate(names: Sequence[str], request: Request, report: Report = silent) -> list[Result]:
    """One result for each model, and for an image model each scale."""
    checkpoints = {name: open_model(name, request.device) for name in names or default_models(request, report)}
    results = []
    for name, checkpoint in checkpoints.items():
        model, card = checkpoint.model, checkpoint.card
        if isinstance(model, DiffFNO):
            scores = _score_upscaler(name, model, card, request, report)
        else:
            scores = _score_surrogate(name, model, card, request, report)
        results += [{"model": name, **score} for score in scores]
    return results
