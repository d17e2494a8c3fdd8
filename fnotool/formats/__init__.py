"""File formats. Only readers reorder axes."""

from collections.abc import Callable
from pathlib import Path

from fnotool.errors import UserError
from fnotool.fields import FieldSet
from fnotool.files import require_path
from fnotool.formats.mat import read_mat
from fnotool.formats.neuraloperator import read_neuraloperator
from fnotool.formats.well import read_well

READERS: dict[bytes, Callable[[Path], FieldSet]] = {
    b"\x89HDF": read_well,
    b"MATLAB": read_mat,
    b"PK\x03\x04": read_neuraloperator,
}
"""By the bytes that a file starts with."""


def find_reader(path: Path) -> Callable[[Path], FieldSet] | None:
    require_path(path)
    if path.is_dir():
        return None
    with path.open("rb") as file:
        start = file.read(8)
    return next((reader for magic, reader in READERS.items() if start.startswith(magic)), None)


def read_fields(path: Path) -> FieldSet:
    """Open a file of simulation data, recognised by its content and not its name."""
    reader = find_reader(path)
    if reader is None:
        raise UserError(
            f"{path} is {'a folder' if path.is_dir() else 'in an unknown format'}; simulation data is one file: "
            "HDF5 in The Well's layout, a MATLAB .mat, or a neuraloperator .pt"
        )
    try:
        return reader(path)
    except (OSError, ValueError, KeyError, RuntimeError, IndexError) as error:
        raise UserError(f"{path} is damaged or incomplete ({error})") from None
