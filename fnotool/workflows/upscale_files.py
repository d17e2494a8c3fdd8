"""`fnotool upscale`: which files to read and write, and the batch."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from fnotool.errors import UsageError, UserError, unknown
from fnotool.formats.picture import Picture, check_fits, eight_bit, peek, read_picture, to_pillow, write_picture
from fnotool.formats.picture_folder import FORMATS, find_pictures, require_heic
from fnotool.guard import check_output, record_input
from fnotool.models.difffno import DiffFNO
from fnotool.models.super_resolve import Method
from fnotool.plots.zoom import plot_zoom
from fnotool.resample import Size
from fnotool.workflows.upscale import Target, upscale_picture

_OUTPUT_STEM = re.compile(r"(.+?)(_[a-z]{3,4})?_(x[\d.]+|\d+x\d+|[wh]\d+)(_\d+)?(_compare)?")


@dataclass(frozen=True)
class Job:
    source: Path
    output: Path
    compare: bool = False

    @property
    def outputs(self) -> list[Path]:
        return [self.output, *([self.output.with_name(f"{self.output.stem}_compare.png")] if self.compare else [])]


def _originals(folder: Path, output: Path | None, recursive: bool) -> list[Path]:
    """The pictures in a folder, less the results of earlier runs."""
    pictures = find_pictures(folder, recursive)
    stems = {(path.parent, path.stem) for path in pictures}
    inner = output and output.resolve() != folder.resolve() and output.resolve().is_relative_to(folder.resolve())

    def is_result(path: Path) -> bool:
        if inner and output and path.resolve().is_relative_to(output.resolve()):
            return True
        found = _OUTPUT_STEM.fullmatch(path.stem)
        return bool(found and {(path.parent, found[1]), (path.parent, found[1] + (found[2] or ""))} & stems)

    return [path for path in pictures if not is_result(path)]


def plan(
    inputs: Sequence[Path], output: Path | None, tag: str, file_format: str | None, recursive: bool, compare: bool
) -> list[Job]:
    """Pair each picture with an output of its own."""
    suffix = file_format and f".{file_format.lower().lstrip('.')}"
    if suffix and suffix not in FORMATS:
        raise UsageError(unknown("format", file_format, (known[1:] for known in FORMATS)))
    folders: dict[Path, Path] = {}  # Where each picture's output goes.
    for given in inputs:
        for path in _originals(given, output, recursive) if given.is_dir() else find_pictures(given):
            below = path.parent.relative_to(given) if given.is_dir() else Path()
            folders[path] = output / below if output else path.parent
    record_input(*folders)
    if output and len(inputs) == 1 and inputs[0].is_file() and output.suffix and not output.is_dir():
        if output.suffix.lower() not in FORMATS:
            raise UsageError(unknown("picture suffix", output.suffix, FORMATS))
        if suffix and FORMATS[suffix] != FORMATS[output.suffix.lower()]:
            raise UsageError(f"--format {file_format} contradicts the name {output}")
        return [Job(inputs[0], output, compare)]
    if output and (output.is_file() or (output.suffix.lower() in FORMATS and not output.exists())):
        raise UsageError(f"for a folder or several pictures -o is a folder, not the file {output}")

    def named(path: Path, middle: str = "", end: str = "") -> Path:
        own = path.suffix if path.suffix.lower() in FORMATS else ".png"
        return folders[path] / f"{path.stem}{middle}_{tag}{end}{suffix or own}"

    def key_of(name: Path) -> str:
        """Without case, as on some file systems; and without the suffix, which a comparison does not keep."""
        return str(name.with_suffix("") if compare else name).lower()

    wanted, taken, jobs = Counter(key_of(named(path)) for path in folders), Counter[str](), []
    for path in folders:
        middle = f"_{path.suffix[1:].lower()}" if wanted[key_of(named(path))] > 1 else ""
        taken[key := key_of(named(path, middle))] += 1
        jobs.append(Job(path, named(path, middle, f"_{taken[key]}" if taken[key] > 1 else ""), compare))
    return jobs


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
