"""How the time and the memory of whole commands grow when one size becomes ten times as large.

python -m benchmarks.scaling [PATTERN]
"""

import re
import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.harness import command, in_scratch_folder, measure
from benchmarks.pictures import save_photo


def frames(samples: int, length: int, side: int) -> str:
    """The options that name a file of noise."""
    np.save(
        name := f"{samples}-{length}-{side}.npy", np.random.default_rng(0).random((samples, length, side, side), "f4")
    )
    return f"--data {name} --axes n,t,x,y"


def picture(factor: int) -> str:
    save_photo(name := f"{factor}.jpg", round(1000 * factor**0.5), round(750 * factor**0.5))
    return name


def _side(factor: int) -> int:
    return round(128 * factor**0.5)


_TRAIN = "train fno-navier-stokes --epochs 1 --set task.history=1 --set data.test_samples=0 -o run"
LINES: dict[str, Callable[[int], str]] = {
    "`train`: 100 samples": lambda k: f"{_TRAIN} {frames(100 * k, 3, 64)}",
    "`train`: 5 steps unrolled": lambda k: f"{_TRAIN} --set task.horizon={5 * k} {frames(20, 5 * k + 1, 64)}",
    "`train`: 128x128 points": lambda k: f"{_TRAIN} {frames(20, 2, _side(k))}",
    "`rollout`: 10 samples": lambda k: f"rollout navier-stokes --steps 20 -o out.h5 {frames(10 * k, 1, 64)}",
    "`rollout`: 100 steps": lambda k: f"rollout navier-stokes --steps {100 * k} -o out.h5 {frames(1, 1, 64)}",
    "`rollout`: 128x128 points": lambda k: f"rollout navier-stokes --steps 40 -o out.h5 {frames(1, 1, _side(k))}",
    "`eval`: 10 samples": lambda k: f"eval navier-stokes {frames(10 * k, 30, 64)}",
    "`upscale`: 0.75 megapixels by 2": lambda k: f"upscale {picture(k)} --scale 2",
    "`data generate darcy`: 50 samples": lambda k: f"data generate darcy --samples {50 * k} -o out.h5",
    "`data import`: 80 MB": lambda k: f"data import {frames(100 * k, 50, 64).removeprefix('--data')} -o out.h5",
}


def main(pattern: str = "") -> None:
    print("| Usual size | Seconds | At ten times | MiB | At ten times |\n|---|---|---|---|---|")
    with in_scratch_folder():
        for name in filter(partial(re.search, pattern), LINES):
            setups = [partial(command, "fnotool", *LINES[name](k).split(), "--overwrite") for k in (1, 10)]
            usual, tenfold = measure(setups, rounds=1, warm_up=False)
            print(
                f"| {name} | {usual.median:.1f} | {tenfold.median:.1f} | {usual.mib:.0f} | {tenfold.mib:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
