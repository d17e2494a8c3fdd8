"""Forecasts, meshes, questions and video, small and at ten times the size, beside the least that each job needs.

python -m benchmarks.features [PATTERN] [--rounds 3]

"Least" is a program that checks nothing: a library reads the file, the model is called bare, and the library writes.
"""

import argparse
import re
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pyvista as pv
import torch
import xarray as xr
from scipy.optimize import least_squares

import fnotool
from benchmarks import lake, plume, video
from benchmarks.harness import Job, command, in_scratch_folder, measure, process
from benchmarks.large_meshes import write_blocks
from benchmarks.pictures import save_photo
from fnotool.cli.app import main as run_command
from fnotool.pictures.files.folder import read_rgb

_SIDE = 160  # Of the video.


class Feature(NamedTuple):
    """Each function takes the size. Without `python`, the command's own function is called in a running Python."""

    size: int
    prepare: Callable[[int], object]
    line: str
    least: Callable[[int], object]
    python: Callable[[int], object] | None = None


def _in_process(line: str) -> None:
    with redirect_stdout(StringIO()), redirect_stderr(errors := StringIO()):
        try:
            run_command([*line.split(), "--overwrite"])
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(errors.getvalue()) from None


def _trained(name: str, options: str) -> None:
    if not Path(name).exists():
        _in_process(f"train auto+network --epochs 1 -o {name} {options}")


@torch.inference_mode()
def _bare(name: str, grid: tuple[int, ...], calls: int = 1, batch: int = 1) -> np.ndarray:
    model = fnotool.load(name)
    step, x = model.stepper(grid), torch.rand(batch, len(model.problem.read), *grid)
    return torch.cat([step(x) for _ in range(calls)]).numpy()


def _write_lake(steps: int) -> None:
    whole = lake.simulate().isel(time=slice(steps + 60))
    fine = whole.interp(
        lat=np.linspace(*whole.lat[[0, -1]].values, 96), lon=np.linspace(*whole.lon[[0, -1]].values, 144)
    )
    fine = fine.astype("f4")
    fine.isel(time=slice(60)).to_netcdf("lake.nc")
    fine[["air"]].isel(time=slice(60, None)).to_netcdf(f"air{steps}.nc")
    _trained("lake", "--data lake.nc --target temperature")


def _forecast(steps: int) -> None:
    with xr.open_dataset("lake.nc") as past, xr.open_dataset(f"air{steps}.nc") as air:
        fnotool.rollout("lake", past, forcing=air).to_netcdf("out.nc")


def _least_forecast(steps: int) -> None:
    with xr.open_dataset("lake.nc") as past:
        past.isel(time=-1).load()
    air = xr.load_dataset(f"air{steps}.nc").air
    air.copy(data=_bare("lake", air.shape[:0:-1], steps)[:, 0].swapaxes(1, 2)).to_netcdf("out.nc")


def _write_meshes(nodes: int) -> None:
    write_blocks(Path("blocks"), 1000, 12)
    write_blocks(Path(f"mesh{nodes}"), nodes, 1)
    _trained("heat", "--data blocks")


def _on_a_mesh(nodes: int) -> None:
    (path := Path(f"mesh{nodes}/block0.vtu")).touch()  # So that it is read again.
    fnotool.predict("heat", path)


def _least_on_a_mesh(nodes: int) -> None:
    mesh = pv.read(f"mesh{nodes}/block0.vtu")
    mesh["temperature"] = _bare("heat", (mesh.n_points,))[0, 0]
    mesh.save("out.vtu", compression="lz4")


def _write_plumes(count: int) -> None:
    np.savez("plumes", **plume.cases(150, 0))
    _trained("plume", "--data plumes.npz --axes n,x,y --epochs 20")
    np.savez(f"measured{count}", **{key: plume.measured(count, 2)[key] for key in ("smoke", "c")})


def _sweep(count: int) -> None:
    fnotool.predict("plume", at={"w": np.linspace(1.2, 2.8, count), "k": 0.1, "c": 0}, interval=0.9)


def _least_sweep(count: int) -> None:
    np.save("out.npy", _bare("plume", (len(plume.X), len(plume.Y)), count // 25, 25))


@torch.inference_mode()
def _scipy_fit(count: int) -> None:
    """From three starts, as `fit` has them, with finite differences."""
    model, data = fnotool.load("plume"), np.load(f"measured{count}.npz")
    step, bounds = model.stepper(grid := data["smoke"].shape[1:]), np.array([plume.RANGES[x] for x in "wk"]).T

    def residual(values: np.ndarray, c: float, seen: np.ndarray) -> np.ndarray:
        given = dict(zip("wk", values), c=c)
        x = torch.tensor([given[name] for name in model.problem.read]).float().view(1, -1, 1, 1).expand(1, -1, *grid)
        return (step(x)[0, 0].numpy() - seen)[~np.isnan(seen)]

    for case in zip(data["c"], data["smoke"]):
        for share in (0.25, 0.5, 0.75):
            least_squares(residual, bounds.T @ [1 - share, share], bounds=bounds, args=case, diff_step=1e-3, ftol=1e-4)


def _write_clip(frames: int) -> None:
    save_photo("scene.png", 640, 480)
    truth = video.film(read_rgb(Path("scene.png")), frames, 1, 2 * _SIDE)
    video.write(Path(f"clip{frames}.mp4"), video.reduced(truth, 2), _SIDE, "libx264", "yuv420p")


def _frame_by_frame(frames: int) -> None:
    model = fnotool.load("upscaler")
    with av.open(f"clip{frames}.mp4") as clip:
        large = (fnotool.upscale(frame.to_ndarray(format="rgb24"), 2, model) for frame in clip.decode(video=0))
        video.write(Path("out.mp4"), large, 2 * _SIDE, "libx264", "yuv420p")


def _write_runs(count: int) -> None:
    walks = np.random.default_rng(0).standard_normal((count, 20, 32, 32), "f4")
    np.save(f"runs{count}.npy", walks.cumsum(1).cumsum(2).cumsum(3))


def _linear(count: int) -> None:
    fnotool.train(f"runs{count}.npy", preset="linear", axes="n,t,x,y")


def _one_ridge(count: int) -> None:
    runs = torch.from_numpy(np.load(f"runs{count}.npy")).flatten(2).double()
    z = runs @ torch.linalg.eigh(runs.flatten(0, 1).T @ runs.flatten(0, 1))[1][:, -128:]
    before, after = z[:, :-1].flatten(0, 1), z[:, 1:].flatten(0, 1)
    np.save("out.npy", torch.linalg.solve(before.T @ before + 1e-3 * torch.eye(128), before.T @ after))


FEATURES = {
    "NetCDF forecast on 144x96, {} steps": Feature(
        30, _write_lake, "rollout lake --data lake.nc --forcing air{}.nc -o out.nc", _least_forecast, _forecast
    ),
    "Mesh of {} nodes": Feature(
        20_000, _write_meshes, "predict heat --data mesh{} -o out.vtu", _least_on_a_mesh, _on_a_mesh
    ),
    "Sweep of {} cases, with intervals": Feature(
        500,
        lambda _: _write_plumes(1),
        "predict plume --at w=1.2:2.8:{} --at k=0.1 --at c=0 --interval 0.9 -o out.npy",
        _least_sweep,
        _sweep,
    ),
    "`fit` to {} measurements": Feature(
        4, _write_plumes, "fit plume --data measured{}.npz --axes n,x,y --unknown w --unknown k", _scipy_fit
    ),
    f"Video of {{}} frames, {_SIDE}x{_SIDE} by 2": Feature(
        4, _write_clip, "upscale clip{}.mp4 --scale 2 -o out.mp4", _frame_by_frame
    ),
    "`train linear` on {} runs": Feature(
        50, _write_runs, "train linear --data runs{}.npy --axes n,t,x,y -o linear", _one_ridge, _linear
    ),
}


def _job(name: str, part: str, size: int) -> Job:
    warnings.simplefilter("ignore", fnotool.Caution)
    function = getattr(FEATURES[name], part)
    return partial(function, size) if function else partial(_in_process, FEATURES[name].line.format(size))


def _prepare(name: str, size: int) -> None:
    _job(name, "prepare", size)()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Work | Command | Its MiB | In Python | Least | Python over least |\n|---|---|---|---|---|---|")
    with in_scratch_folder():
        for name in filter(partial(re.search, arguments.pattern), FEATURES):
            for size in (FEATURES[name].size, 10 * FEATURES[name].size):
                with process() as pool:
                    pool.submit(_prepare, name, size).result()
                words = *FEATURES[name].line.format(size).split(), "--overwrite"
                (whole,) = measure([partial(command, "fnotool", *words)], arguments.rounds, warm_up=False)
                ours, least = measure([partial(_job, name, x, size) for x in ("python", "least")], arguments.rounds)
                times = [f"{x.median:.2f} s" for x in (whole, ours, least)]
                cells = name.format(f"{size:,}"), times[0], f"{whole.mib:.0f}", *times[1:]
                print(f"| {' | '.join(cells)} | {ours.median / least.median:.1f} |", flush=True)


if __name__ == "__main__":
    main()
