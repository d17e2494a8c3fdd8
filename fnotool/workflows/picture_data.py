"""A run's pictures: its splits, and scores over a folder."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from PIL import Image

from fnotool.errors import UserError
from fnotool.formats.picture_folder import find_pictures, read_rgb
from fnotool.models.difffno import DiffFNO
from fnotool.progress import Note, Progress, Report
from fnotool.tasks.picture_scores import Channels, PictureScore, describe_protocol, score_picture
from fnotool.tasks.superres import SuperResConfig
from fnotool.workflows.config import DataConfig

USUAL_SCALES = (2.0, 3.0, 4.0)


def fingerprint(picture: Image.Image) -> bytes:
    return hashlib.sha256(picture.tobytes()).digest()


class TrainingPicture(NamedTuple):
    fingerprint: bytes
    path: Path
    image: Image.Image


def split_pictures(
    data: DataConfig, task: SuperResConfig, report: Report
) -> tuple[list[TrainingPicture], list[TrainingPicture]]:
    """The distinct usable pictures under `data.path`, for training and for validation.

    Those with the lowest hashes are held out: a shuffle that no seed or renaming changes, and more pictures hardly.
    """
    assert data.path
    paths, by_hash = find_pictures(data.path), {}
    for done, path in enumerate(paths, start=1):
        try:
            image = read_rgb(path)
            if min(image.size) < task.smallest_picture:
                raise UserError(f"{path} is under {task.smallest_picture} pixels on one side")
            by_hash[fingerprint(image)] = path, image
        except UserError as error:
            report(Note(f"{error}; left out", warning=True))
        report(Progress("Reading pictures", done / len(paths)))
    if not by_hash:
        raise UserError(f"{data.path} holds no picture that training can use")
    pictures = [TrainingPicture(key, *by_hash[key]) for key in sorted(by_hash)]
    held = min(data.validation, len(pictures) // 10)
    return pictures[held:][: data.samples], pictures[:held]


def score_pictures(
    model: DiffFNO, paths: Sequence[Path], scales: Sequence[float], channels: Channels, report: Report
) -> list[dict[str, Any]]:
    """One result for each scale, with bicubic's beside it."""
    scores: dict[float, list[list[PictureScore]]] = {scale: [] for scale in scales}
    for done, path in enumerate(paths, start=1):
        picture = read_rgb(path)
        for scale, pairs in scores.items():
            try:
                pairs.append([score_picture(upscaler, picture, scale, channels) for upscaler in (model, None)])
            except UserError as error:
                raise UserError(f"{path}: {error}") from None
        report(Progress("Scoring", done / len(paths)))
    results = []
    for scale, pairs in scores.items():
        common = {"protocol": describe_protocol(scale, channels), "samples": len(paths), "scale": scale}
        ours, bicubic = (
            common | {"psnr": fmean(score.psnr for score in column), "ssim": fmean(score.ssim for score in column)}
            for column in zip(*pairs)
        )
        results.append(ours | {"baseline": {"model": "bicubic"} | bicubic})
    return results
