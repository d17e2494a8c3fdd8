"""Time fnotool beside its peers and baselines, and print the table of docs/speed.md.

python -m benchmarks [--rounds 3] [PATTERN]
"""

import argparse
import re

import torch

from benchmarks import data, networks, pictures
from benchmarks.harness import compare, in_scratch_folder

ROWS = [*networks.ROWS, *pictures.ROWS, *data.ROWS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the rows whose names match this")
    parser.add_argument("--rounds", type=int, default=3, help="timed turns of each contender, after one to warm up")
    arguments = parser.parse_args()
    print(
        f"torch {torch.__version__}, {torch.get_num_threads()} threads, median (least to most) of {arguments.rounds}\n"
    )
    print("| Work | fnotool | Beside | Its time | Ratio | MiB | Its MiB |\n|---|---|---|---|---|---|---|")
    with in_scratch_folder():
        for row in ROWS:
            if re.search(arguments.pattern, row.name):
                print(compare(row, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
