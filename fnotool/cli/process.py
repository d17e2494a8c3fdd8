"""How the process of a command ends."""

import atexit
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def unwinding_when_ended() -> Iterator[None]:
    """`kill` and a closed terminal end a command as Ctrl-C does, so that it removes its unfinished files."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    usual = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]  # `nohup` ignores one.
    for number in usual:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in usual:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def leaving_at_once() -> Iterator[None]:
    """Once the libraries' exit handlers have run, end without taking the interpreter apart.

    That would take a third as long as importing PyTorch did, and makes its bindings report frozen objects as leaks.
    """
    code = 1

    @atexit.register  # The handlers that the command's imports add come before this one.
    def leave() -> None:
        with suppress(OSError):
            sys.stderr.flush()
            sys.stdout.flush()
            os._exit(code)

    try:
        yield
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        raise
