"""Running parts of a batch side by side, each on its share of the threads.

That beats spreading each small operation over all of them: a part's tensors stay in one core's cache, and what
cannot be spread runs in parallel too.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

import torch

_FEWEST_POINTS = 2**13  # Smaller parts would spend their time waiting for Python's lock.
PARAMETERS_PER_POINT = 50  # Each part goes through all the weights, so it needs a point for so many of them.


_sharing_out = ContextVar("sharing_out", default=False)


def sharing_out() -> bool:
    """Whether parts are at work, so that the number of threads must stay as it is."""
    return _sharing_out.get()


def parts_at_once(device: torch.device, samples: int, points: float) -> int:
    """For `samples` of `points` each."""
    most = min(torch.get_num_threads(), samples, int(samples * points / _FEWEST_POINTS))
    return max(most, 1) if device.type == "cpu" else 1


@contextmanager
def side_by_side(count: int) -> Iterator[Callable[..., Iterator]]:
    """Gives a `map` that works on `count` items at a time."""
    if count == 1:
        yield map
        return
    threads = torch.get_num_threads()
    torch.set_num_threads(max(threads // count, 1))  # For this thread too, whose idle helpers would spin.
    _sharing_out.set(True)
    try:
        with ThreadPoolExecutor(count, "part", torch.init_num_threads) as pool:
            yield pool.map
    finally:
        _sharing_out.set(False)
        torch.set_num_threads(threads)
