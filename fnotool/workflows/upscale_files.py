"""`fnotool upscale`: from one file to another."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fnotool.errors import UserError
from fnotool.formats.picture import Picture, check_fits, eight_bit, peek, read_picture, to_pillow, write_picture
from fnotool.formats.picture_folder import FORMATS, require_heic
from fnotool.guard import check_output
from fnotool.models.difffno import DiffFNO
from fnotool.models.super_resolve import Method
from fnotool.plots.zoom import plot_zoom
from fnotool.resample import Size
from fnotool.workflows.upscale import Target, upscale_picture
from fnotool.workflows.upscale_plan import Job


def _draw_comparison(path: Path, small: Picture, large: Picture, target: Target) -> None:
    bicubic = upscale_picture(None, replace(small, frames=small.frames[:1]), target, Method())
    shown = (to_pillow(replace(picture, frames=[eight_bit(picture.frames[0])])) for picture in (bicubic, large))
    plot_zoom(path, dict(zip(("Bicubic", "fnotool"), shown)))


@contextmanager
def _naming(job: Job) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        raise UserError(f"{job.source} -> {job.output}: {error}") from None


def upscale_file(
    model: DiffFNO,
    job: Job,
    target: Target,
    method: Method,
    overwrite: bool,
    on_progress: Callable[[float], None],
) -> Size:
    """Do one job, and give the size written."""
    for output in job.outputs:
        check_output(output, overwrite)
    require_heic(job.output)
    file_format = FORMATS[job.output.suffix.lower()]
    shapes = peek(job.source)
    with _naming(job):  # Before decoding. EXIF may turn the picture, so it is taken the way that gives less.
        target.sizes(sorted(shape, reverse=bool(target.height)) for shape in shapes)
    picture = read_picture(job.source)
    with _naming(job):
        sizes = target.sizes(frame.shape for frame in picture.frames)
        check_fits(picture, max(max(size) for size in sizes), file_format)
        large = upscale_picture(model, picture, target, method, on_progress)
        write_picture(job.output, large, file_format)
        if job.compare:
            _draw_comparison(job.outputs[1], picture, large, target)
    return sizes[0]
