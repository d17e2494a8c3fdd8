"""`fnotool upscale`: which files to read, and what to call their results."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fnotool.errors import UsageError, UserError, unknown
from fnotool.formats.picture import peek
from fnotool.formats.picture_folder import FORMATS, find_pictures
from fnotool.guard import record_input
from fnotool.progress import Note, Report
from fnotool.workflows.upscale import Target

_EARLIER = "it is the result of an earlier run"
_RESULT = re.compile(
    r"(?P<stem>.+?)(?P<kind>_[a-z]{3,4})?_"
    r"(x(?P<scale>\d+(\.\d+)?)|(w|(?=\d+x))(?P<width>\d+)(x(?P<both>\d+))?|h(?P<height>\d+))(_\d+)?"
)


@dataclass(frozen=True)
class Job:
    source: Path
    output: Path
    compare: bool = False

    @property
    def outputs(self) -> list[Path]:
        return [self.output, *([self.output.with_name(f"{self.output.stem}_compare.png")] if self.compare else [])]


def _is_result(path: Path, by_stem: dict[str, list[Path]]) -> bool:
    """Whether it has both the name and the size that upscaling another picture of its folder would give."""
    if (stem := path.stem.removesuffix("_compare")) != path.stem:
        return any(_is_result(result, by_stem) for result in by_stem.get(stem, []))
    if not (name := _RESULT.fullmatch(stem)):
        return False
    width, height = (int(side) if side else None for side in (name["width"], name["both"] or name["height"]))
    for source in {*by_stem.get(name["stem"], []), *by_stem.get(name["stem"] + (name["kind"] or ""), [])}:
        with suppress(UserError):  # A broken picture is named when its turn comes.
            target = Target(float(name["scale"]) if name["scale"] else None, width, height)
            (shape, *_), (found, *_) = peek(source), peek(path)
            sizes = target.sizes([shape]) + target.sizes([shape[::-1]])  # EXIF may have turned it.
            if any(math.dist(size, found) < 2 for size in sizes):  # The name holds a rounded scale.
                return True
    return False


def _walk(folder: Path, output: Path | None, recursive: bool) -> Iterator[tuple[Path, str | None]]:
    """Everything in a folder, with the reason to skip it if there is one."""
    entries, by_stem = sorted(folder.iterdir()), defaultdict(list)
    for path in entries:
        if path.suffix.lower() in FORMATS and path.is_file():
            by_stem[path.stem].append(path)
    for path in entries:
        is_picture = path in by_stem.get(path.stem, [])
        if path.name.startswith("."):
            if is_picture or (recursive and path.is_dir()):
                yield path, "it is hidden"
        elif is_picture:
            yield path, _EARLIER if _is_result(path, by_stem) else None
        elif not path.is_dir():
            yield path, "it is not a picture in a format that fnotool reads"
        elif output and path.resolve() == output.resolve():
            yield path, "it is the output folder"
        elif recursive and not path.is_symlink():
            yield from _walk(path, output, recursive)
        else:
            yield path, "it is a link to a folder" if recursive else "-r looks in subfolders too"


def _originals(folder: Path, output: Path | None, recursive: bool, report: Report) -> list[Path]:
    """The pictures to do. Whatever is left out is named."""
    reasons = dict(_walk(folder, output, recursive))
    record_input(*reasons.keys() - {path for path, reason in reasons.items() if reason == _EARLIER})
    for path, reason in reasons.items():
        if reason:
            report(Note(f"Skipped {path}: {reason}"))
    if all(reasons.values()):
        raise UserError(f"{folder} holds no pictures ({', '.join(FORMATS)})")
    return [path for path, reason in reasons.items() if not reason]


def plan(
    inputs: Sequence[Path],
    output: Path | None,
    tag: str,
    file_format: str | None,
    recursive: bool,
    compare: bool,
    report: Report,
) -> list[Job]:
    """Pair each picture with an output of its own."""
    suffix = file_format and f".{file_format.lower().lstrip('.')}"
    if suffix and suffix not in FORMATS:
        raise UsageError(unknown("format", file_format, (known[1:] for known in FORMATS)))
    folders: dict[Path, Path] = {}  # Where each picture's output goes.
    for given in inputs:
        for path in _originals(given, output, recursive, report) if given.is_dir() else find_pictures(given):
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
