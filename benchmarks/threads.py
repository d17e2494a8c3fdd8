"""The default threads beside a fixed number: on an idle machine, and beside one busy program.

python -m benchmarks.threads
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from statistics import median

from PIL import Image

PHOTO = Path(__file__).parents[1].absolute() / "demo" / "guitar.png"
LINES = {
    "train": "train auto --data flow.h5 --epochs 10 -o run",
    "rollout": "rollout navier-stokes --data flow.h5 --steps 40 -o out.npy",
    "upscale": "upscale photo.png --scale 2 -o out.jpg",
}


def seconds(line: str) -> float:
    started, command = time.monotonic(), [sys.executable, "-m", "fnotool", *line.split(), "--overwrite"]
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - started


@contextmanager
def busy_programs(count: int) -> Iterator[None]:
    programs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for program in programs:
            program.kill()
            program.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=4)
    turns = parser.parse_args().turns
    os.environ.pop("OMP_NUM_THREADS", None)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Image.open(PHOTO).convert("RGB").resize((900, 600)).save("photo.png")
        seconds("data generate navier-stokes -o flow.h5 --samples 16 --set frames=12")
        for machine, others, threads in (("idle", 0, os.cpu_count()), ("busy", 1, 1)):
            with busy_programs(others):
                for name, line in LINES.items():
                    lines, found = (line, f"{line} --threads {threads}"), ([], [])
                    for turn in range(2 * turns):  # Each goes first as often as the other.
                        which = (turn + 1) // 2 % 2
                        found[which].append(seconds(lines[which]))
                    default, fixed = map(median, found)
                    times = f"{default:.1f} s by default, {fixed:.1f} s with --threads {threads}"
                    print(f"{machine} {name:8} {times}: {default / fixed:.2f}", flush=True)


if __name__ == "__main__":
    main()
