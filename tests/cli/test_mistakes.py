import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("upscale missing.png --scale 2", 1, "missing.png does not exist"),
        ("upscale in.png", 2, "give one of --scale"),
        ("upscale in.png --scale 0", 2, "scale must be a number above 0, not 0"),
        ("upscale in.png --scale nan", 2, "not nan"),
        ("upscale in.png --scale 1e308", 2, "limit of 1000 megapixels"),
        ("upscale in.png --size 17000x10 --format webp", 1, "at most 16383"),
        ("upscale in.png --size big", 2, "WIDTHxHEIGHT"),
        ("upscale in.png --scale 2 --tile 3", 2, "tile must be at least 16"),
        ("upscale in.png --scale 2 -o out.pgn", 2, "did you mean '.png'"),
        ("upscale in.png --scale 2 -o taken.png", 1, "taken.png exists; pass --overwrite"),
        ("upscale in.png --scale 2 -o in.png --overwrite", 1, "is also an input"),
        ("upscale in.png --scale 2 --model navier-stokes", 1, "time-dependent surrogate, not an image model"),
        ("upscale taken.png --scale 2", 1, "taken.png is damaged or is not a picture"),
        ("upscale empty --scale 2", 1, "holds no pictures"),
        ("rollout upscaler", 1, "upscaler is an image model"),
        ("rollout navier-stoke", 1, "did you mean 'navier-stokes'"),
        ("rollout missing.safetensors", 1, "missing.safetensors does not exist"),
        ("rollout in.png", 1, "is not a model file"),
        ("rollout empty", 1, "holds no model.safetensors"),
        ("rollout navier-stokes --data missing.h5", 1, "missing.h5 does not exist"),
        ("rollout navier-stokes --data in.png", 1, "unknown format"),
        ("rollout navier-stokes --data waves.pt", 1, "the model is 2-D"),
        ("rollout navier-stokes --data pairs.pt", 1, "pairs.pt is steady"),
        ("rollout navier-stokes --start 0", 1, "--start must be from 1 to 50"),
        ("rollout navier-stokes -o out.mp4", 2, "unknown output suffix"),
        ("rollout navier-stokes -o new.gif -o taken.h5", 1, "taken.h5 exists"),
        ("predict navier-stokes --data pairs.pt -o out.npy", 1, "use it with `fnotool rollout`"),
        ("eval upscaler", 1, "give some with --data"),
        ("eval upscaler --data pairs.pt", 1, "is an image model"),
        ("eval upscaler --data in.png --scale 0", 2, "above 1, not 0"),
        ("eval upscaler --data in.png --scale 100", 1, "too few to score"),
        ("eval navier-stokes --data in.png", 1, "is a surrogate"),
        ("eval --data missing.pt", 1, "missing.pt does not exist"),
        ("export upscaler -o out.onnx", 1, "upscaler is an image model, not a surrogate"),
        ("export darcy -o out.pt", 2, "did you mean '.pt2'"),
        ("export darcy -o out.pt2 --grid 64", 1, "the model is 2-D"),
        ("export darcy -o out.pt2 --grid 0x4", 2, "--grid takes"),
        ("export shallow-water -o out.pt2 --grid 32x32", 1, "tied to the grid 64x64"),
        ("info missing", 1, "unknown model 'missing'"),
        ("presets upscale", 1, "did you mean 'upscaler'"),
        ("train dsfno-navier-stoke", 1, "did you mean 'dsfno-navier-stokes'"),
        ("train missing.yaml", 1, "missing.yaml does not exist"),
        ("train auto", 1, "give a file with --data"),
        ("train auto --data missing.pt", 1, "missing.pt does not exist"),
        ("train auto --data pairs.pt --test-data missing.pt", 1, "missing.pt does not exist"),
        ("train auto --data pairs.pt --test-data waves.pt", 1, "the model is 2-D"),
        ("train auto --data pairs.pt --set train.epohcs=3", 1, "did you mean 'epochs'"),
        ("train auto --data pairs.pt --set epochs=3", 1, "did you mean 'train.epochs'"),
        ("train auto --data pairs.pt --set train.lr", 2, "KEY=VALUE"),
        ("train auto --data pairs.pt --epochs 1 --minutes 1", 2, "not both"),
        ("train auto --data pairs.pt -o done", 1, "done holds a run already"),
        ("train auto --data pairs.pt -o done --resume", 1, "done holds a run already"),
        ("train auto --data missing.pt -o done --overwrite", 1, "missing.pt does not exist"),
        ("train auto --data pairs.pt -o in.png", 1, "in.png is a file"),
        ("train navier-stokes --data pairs.pt", 1, "pairs.pt is steady"),
        ("train dsfno-navier-stokes --data waves.pt", 1, "has 6 frames, too few"),
        ("train upscaler", 1, "give a folder of them with --data"),
        ("train dsfno-darcy+dens", 1, "unknown variant 'dens'; did you mean 'dense'"),
        ("train unet-darcy --data pairs.pt", 1, "at least 32 points a side"),
        ("train upscaler --data empty", 1, "empty holds no pictures"),
        ("train difffno-edsr --data in.png --set task.patch=200", 1, "in.png is under 200 pixels"),
        ("upscale in.png --scale 2 --steps 8 --tolerance 1e-4", 1, "not both"),
        ("upscale in.png --scale 2 --tolerance 0", 1, "tolerance"),
        ("eval navier-stokes -o taken.png", 2, "unknown output suffix"),
        ("eval navier-stokes --sheet new.png", 1, "is a surrogate"),
        ("kernels navier-stokes -o taken.png", 1, "taken.png exists"),
        ("kernels navier-stokes --layer 4", 1, "layers are 0 to 3"),
        ("kernels navier-stokes upscaler", 1, "upscaler is an image model"),
        ("data images empty -o out.h5", 1, "empty holds no pictures"),
        ("data images taken.png -o out.h5", 1, "no picture that can be read"),
        ("data generate navier-stokes -o out.h5 --set viscosity=1e-5 --set solver_grid=16", 1, "solver_grid=16"),
        ("data generate darcy -o out.h5 --set low=0", 1, "low"),
        ("data generate darcy -o out.h5 --set grid=50", 1, "no stride takes to grid=50"),
        ("data generate darcy -o out.h5 --initial wild.npy", 1, "above 0 everywhere"),
        ("data generate darcy -o out.h5 --initial ones.npy", 1, "no stride takes to grid=49"),
        ("data generate shallow-water -o out.h5 --initial ones.npy", 1, "but solver_grid is 128"),
        ("data generate shallow-water -o out.h5 --initial wild.npy --set solver_grid=16 --set grid=8", 1, "above 0"),
        ("data generate navier -o out.h5", 1, "unknown PDE"),
        ("data generate navier-stokes -o taken.h5", 1, "taken.h5 exists"),
        ("data generate navier-stokes -o out.h5 --set viscosity=-1", 1, "viscosity"),
        ("data generate navier-stokes -o out.h5 --initial flat.npy", 1, "(N, H, W)"),
        ("data generate navier-stokes -o out.h5 --initial wild.npy", 1, "too fast"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(cli, photo, pairs, waves, line, code, message):
    photo.save("in.png")
    np.save("flat.npy", np.ones((8, 8)))
    np.save("wild.npy", 1e9 * np.eye(16)[None])
    np.save("ones.npy", np.ones((1, 8, 8)))
    for folder in ("empty", "done"):
        Path(folder).mkdir()
    for name in ("taken.png", "taken.h5", "done/model.safetensors"):
        Path(name).write_text("precious")
    before = snapshot()
    assert message in cli(line, code=code).err
    assert snapshot() == before


@pytest.mark.parametrize("argument", ["--help", "presets", "--version"])
def test_quick_commands_never_load_torch(argument):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fnotool", argument], capture_output=True, text=True
    )
    assert run.returncode == 0 and run.stdout
    assert "typer" in run.stderr and "torch" not in run.stderr


def test_control_characters_in_a_name_cannot_steer_the_terminal(cli):
    assert "\\x1b[2J.png does not exist" in cli("upscale --scale 2", "\x1b[2J.png", code=1).err


@pytest.mark.parametrize(
    "line",
    [
        "rollout navier-stokes --data start.npy -o out.h5",
        "rollout navier-stokes --data start.npy -o out.npy",
        "data import start.npy --axes x,y -o out.h5",
        "data images photo.png -o out.h5",
        "data generate darcy --samples 9 -o out.h5",
    ],
)
@pytest.mark.parametrize("room", [500, 40_000])
def test_a_full_disk_is_named_and_the_command_works_once_there_is_room(cli, photo, line, room):
    np.save("start.npy", np.zeros((120, 120)))
    photo.save("photo.png")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        assert "cannot write" in cli(line, code=1).err
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not list(Path().glob("out.*"))
    cli(line)
    assert sorted(path.stem for path in Path().iterdir()) == ["out", "photo", "start"]
