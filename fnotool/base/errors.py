"""Errors that the user can put right, and cautions that the user should read."""

import shlex
import subprocess
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class UserError(Exception):
    """A fault in the user's files or settings. The message names the cause and the fix."""


class UsageError(UserError):
    """Arguments that could not work with any file."""


class Caution(UserWarning):
    """A result may not be what the user takes it for."""


def caution(text: str) -> None:
    """The command line prints each once, and Python shows it as any other warning."""
    warnings.warn(text, Caution, stacklevel=2)


def command_line(*words: object) -> str:
    """A command to suggest, quoted so that it can be pasted into this system's shell."""
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join([str(word) for word in words])


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`, with the nearest one that is."""
    choices = sorted(map(str, known))
    if nearest := get_close_matches(str(name), choices, n=1):
        return f"unknown {kind} '{name}'; did you mean '{nearest[0]}'?"
    return f"unknown {kind} '{name}'; " + (f"choose from {', '.join(choices)}." if choices else "there are none.")


@contextmanager
def needs_extra(extra: str, reason: str) -> Iterator[None]:
    """Around the import of an optional library."""
    try:
        yield
    except ModuleNotFoundError as error:
        from importlib.metadata import requires

        # They are named, since fnotool itself may have come from a wheel or a URL that is no longer at hand.
        listed = (line.partition(";") for line in requires("fnotool") or ())
        packages = " ".join(f'"{package.strip()}"' for package, _, marker in listed if extra in marker)
        raise UserError(
            f"{reason}, which needs {error.name}. Add the extra [{extra}]: pip install {packages}"
        ) from None


def require_version(source: object, version: int, newest: int) -> None:
    """Refuse a file that a later fnotool wrote."""
    if version > newest:
        raise UserError(
            f"{source} has format version {version}, and this fnotool reads up to {newest}; upgrade fnotool"
        )
