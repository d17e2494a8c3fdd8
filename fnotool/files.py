"""Writing files so that nothing is lost and no half-written file looks finished."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from fnotool.errors import UsageError, UserError, unknown


def require_path(path: Path) -> None:
    if not path.exists():
        raise UserError(f"{path} does not exist")


def require_suffix(path: Path, suffixes: Collection[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{path}: {unknown('output suffix', path.suffix, suffixes)}")


def check_output(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, an output that would destroy something."""
    if not path.exists():
        return
    if path.is_dir():
        raise UserError(f"{path} is a folder; give the name of a file")
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise UserError(f"{path} is also an input; choose another output with -o")
    if not overwrite:
        raise UserError(f"{path} exists; pass --overwrite to replace it, or choose another output with -o")


def move_into_place(scratch: Path, path: Path) -> None:
    """Rename a finished file, once its bytes are on the disk."""
    with scratch.open("rb+") as written:
        os.fsync(written.fileno())
    scratch.replace(path)


def scratch_beside(path: Path, mark: str = "") -> Path:
    """A hidden name that belongs to `path`, and is short however long that is."""
    return path.with_name(f".fnotool-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}{mark}.partial")


def remove_scratch(path: Path) -> None:
    """What a killed process left of its `atomic` writes to `path`."""
    for scratch in path.parent.glob(scratch_beside(path, "-*").name):
        scratch.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the file in a fault such as a full disk."""
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write {path}: {os.strerror(error.errno) if error.errno else error}") from None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a scratch path that becomes `path` if the block succeeds, and is removed if it fails."""
    scratch = scratch_beside(path, f"-{uuid4().hex}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            move_into_place(scratch, path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def exclusively(path: Path, refusal: str) -> Iterator[None]:
    """Hold a lock file, which the system frees if the process is killed."""
    from filelock import FileLock, Timeout  # Slow to import.

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise UserError(refusal) from None
    try:
        with held:
            yield
    finally:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
