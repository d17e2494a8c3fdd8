"""Train the DSFNO paper's models at an equal CPU budget, and print the tables in docs/dsfno.md.

It can be stopped and started again.

    python -m benchmarks.paper_table FOLDER [--jobs N]
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BASELINES = "fno", "ffno", "ffno-same", "unet", "cno", "deeponet", "gno"
SEEDS = {
    "navier-stokes": {
        "dsfno-navier-stokes": 3,
        "dsfno-navier-stokes+dynamic-only": 3,
        "dsfno-navier-stokes+interaction-only": 3,
        "fno-navier-stokes+equal-size": 3,
        **{f"{model}-navier-stokes": 1 for model in BASELINES},
    },
    "darcy": {
        "dsfno-darcy": 3,
        "fno-darcy+equal-size": 3,
        **{f"{model}-darcy": 1 for model in (*BASELINES, "gt", "ono")},
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, each on one thread")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    def fnotool(*words: str) -> None:
        subprocess.run([sys.executable, "-m", "fnotool", *words, "--threads", "1"], cwd=arguments.folder, check=True)

    def train(preset: str, seed: int) -> str:
        folder = f"{preset}-{seed}"
        if not (arguments.folder / folder / "model.safetensors").exists():
            fnotool("train", f"{preset}+quick", "--seed", str(seed), "-o", folder, "--resume")
        return folder

    for presets in SEEDS.values():
        runs = [(preset, seed) for preset, seeds in presets.items() for seed in range(seeds)]
        with ThreadPoolExecutor(arguments.jobs) as pool:
            folders = list(pool.map(train, *zip(*runs)))
        fnotool("eval", *folders, "--markdown")


if __name__ == "__main__":
    main()
