"""`auto` on APEBench (Koehler et al., 2024), from the first frame alone.

python -m benchmarks.apebench_tasks make FOLDER      in a venv that has apebench, which needs JAX
python -m benchmarks.apebench_tasks score FOLDER [NAME ...] [--seeds 1]

The score is the geometric mean, over 100 steps, of the mean relative L2 error.
"""

import argparse
import json
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

STEPS = 100
TASKS = {  # The minutes, and the best published network's score as read off the paper's plots.
    "diff_disp-160": (2, 0.032),
    "diff_burgers-160": (2, 0.013),
    "diff_kdv-160": (2, 0.077),
    "diff_ks-160": (2, 0.156),
    "diff_ks-32x32": (2, 0.29),
    "diff_burgers-160x160": (5, 0.053),
    "diff_ks-160x160": (5, 0.20),
    "phy_gs_type-160x160": (5, 0.055),
    "diff_burgers-32x32x32": (5, 0.146),
}


def make(folder: Path, name: str) -> None:
    import apebench

    kind, grid = name.split("-")[0], name.split("-")[1].split("x")
    scenario = apebench.scenarios.scenario_dict[kind](
        num_spatial_dims=len(grid),
        num_points=int(grid[0]),
        test_temporal_horizon=STEPS,
        num_test_samples=30 if TASKS[name][0] == 2 else 10,
    )
    np.save(folder / f"{name}-train.npy", scenario.get_train_data())
    np.save(folder / f"{name}-test.npy", scenario.get_test_data())


def score(folder: Path, name: str, seed: int) -> dict:
    import fnotool
    from benchmarks.public_tasks import train_auto

    warnings.simplefilter("ignore", fnotool.Caution)
    test, (minutes, published) = np.load(folder / f"{name}-test.npy"), TASKS[name]
    with TemporaryDirectory() as scratch:
        axes = "ntc" + "xyz"[: test.ndim - 3]
        model, choosing = train_auto(folder / f"{name}-train.npy", Path(scratch, "run"), minutes, seed, "--axes", axes)
    ours, truth = (x.reshape(*x.shape[:3], -1) for x in (fnotool.rollout(model, test[:, :1], STEPS), test[:, 1:]))
    errors = (np.linalg.norm(ours - truth, axis=3) / np.linalg.norm(truth, axis=3)).mean((0, 2))
    result = float(f"{np.exp(np.log(errors).mean()):.3g}")
    scores = {"score": result, "published": published, "choosing": round(choosing, 2)}
    return {"task": name, "seed": seed, **scores, "choice": model.problem.choice}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["make", "score"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    arguments = parser.parse_args()
    for name in arguments.names or TASKS:
        if arguments.action == "make":
            make(arguments.folder, name)
        for seed in arguments.seeds if arguments.action == "score" else ():
            print(json.dumps(score(arguments.folder, name, seed)), flush=True)


if __name__ == "__main__":
    main()
