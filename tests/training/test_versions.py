"""Files of every released format version open, and give what they gave when they were written."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import fnotool
from fnotool.pictures.files.pack import read_pack
from fnotool.training.store.run_folder import RunFolder


@pytest.fixture(autouse=True)
def _files_of_version_1(_empty_folder_and_fixed_seed):
    shutil.copytree(Path(__file__).with_name("version1"), ".", dirs_exist_ok=True)


@pytest.mark.parametrize("model", ["run", "run/checkpoint.safetensors"])
def test_a_surrogate_and_its_data_give_the_same_rollout(cli, model):
    cli(f"rollout {model} --data flow.h5 -o now.npy")
    np.testing.assert_allclose(np.load("now.npy"), np.load("rollout.npy"), atol=1e-5)


def test_a_data_file_keeps_its_description(cli):
    found = cli("data inspect flow.h5 --json").json
    facts = [found[key] for key in ("samples", "frames", "grid", "periodic", "time_step", "parameters")]
    assert facts == [4, 4, [8, 8], [True, True], 1.0, {"viscosity": 1e-3}]


def test_a_run_resumes_with_its_log(cli):
    before = RunFolder(Path("run")).records()
    assert "Resuming run at 50%" in cli("train auto -o run --data flow.h5 --epochs 8 --resume").err
    after = RunFolder(Path("run")).records()
    assert (after[:4], len(after)) == (before, 8) and after[-1].loss < 2 * before[-1].loss


def test_a_run_resumes_with_its_own_settings_though_its_preset_has_changed(cli):
    before = cli("info recipe --json").json["config"]
    line = "train navier-stokes -o recipe --data flow.h5 --resume"
    assert "train.lr=0.02, not 0.5" in cli(line, "--set", "train.lr=0.5", code=1).err
    for epochs in (3, 4):
        assert "Resuming" in cli(line, "--epochs", epochs).err
    after = cli("info recipe --json").json["config"]
    assert before["model"].items() <= after["model"].items()
    assert (after["train"]["lr"], after["data"]["train_with"]) == (0.02, {})


def test_what_a_run_was_trained_on_is_found_from_its_data(cli):
    config = Path("run/config.yaml")
    config.write_text(config.read_text().replace("/tmp/version1/", ""))
    assert cli("eval run --data flow.h5 --json").json["results"][0]["trained_on"] == 3


def test_a_model_of_version_2_gives_the_same_prediction_and_scores_and_resumes(cli):
    shutil.copytree(Path(__file__).with_name("version2"), "two")
    data = "--data two/pairs.npz --axes n,x"
    cli(f"predict two/run {data} -o now.npy")
    np.testing.assert_allclose(np.load("now.npy"), np.load("two/predicted.npy"), atol=1e-6)
    assert cli(f"eval two/run {data} --json").json["results"][0]["trained_on"] == 11
    assert "Resuming" in cli(f"train auto -o two/run {data} --epochs 8 --resume").err


@pytest.mark.parametrize(
    ("line", "kinds"),
    [
        ("rollout waves.safetensors --data waves.npz --axes n,t,x", {"spectral"}),
        ("rollout burgers.safetensors --data burgers.npz --axes n,t,x", {"equation"}),
        ("rollout growing.safetensors --data growing.npz --axes n,t,x", {"modal"}),
        ("rollout forced.safetensors --data forced.nc", {"local"}),
        ("predict points.safetensors --data points.npz --axes n,p --points points", {"interpolation", "coefficients"}),
    ],
)
def test_a_model_of_version_3_gives_the_same_prediction_and_interval(cli, line, kinds):
    shutil.copytree(Path(__file__).with_name("version3"), ".", dirs_exist_ok=True)
    model = Path(line.split()[1])
    cli(line, "--samples", 1, "--interval", 0.9, "-o", "now.npy")
    np.testing.assert_allclose(np.load("now.npy"), np.load(model.with_suffix(".npy")), atol=5e-5)
    assert kinds <= fnotool.load(model).fitted.keys()


def test_a_run_of_version_3_resumes_without_what_auto_has_since_learned_to_choose(cli):
    shutil.copytree(Path(__file__).with_name("version3"), "three")
    line = "train auto+network --data three/burgers.npz --axes n,t,x --epochs 2"
    assert "keep_mean=['u']" in cli(line, "--dry-run").err
    assert "Resuming" in cli(line, "-o", "three/run", "--resume").err
    assert fnotool.load("three/run").problem.keep_mean == ()


def test_a_model_of_version_4_gives_the_same_prediction(cli):
    folder = Path(__file__).with_name("version4")
    data = folder.with_name("version3") / "burgers.npz"
    cli("rollout --axes n,t,x --samples 1 -o now.npy", folder / "burgers.safetensors", "--data", data)
    np.testing.assert_allclose(np.load("now.npy"), np.load(folder / "burgers.npy"), atol=1e-5)


def test_a_run_s_config_is_still_a_preset(cli):
    sketched = cli("train run/config.yaml --data flow.h5 --dry-run --json").json
    assert sketched["parameters"] == cli("info run --json").json["parameters"]


def test_an_image_model_gives_the_same_picture_and_a_pack_holds_its_own(cli):
    cli("upscale photo.png --scale 2 --model upscaler.safetensors -o now.png")
    assert np.abs(np.array(Image.open("now.png"), int) - np.array(Image.open("upscaled.png"))).max() <= 1
    (picture,) = read_pack(Path("pictures.h5"))
    assert (picture.name, picture.image().tobytes()) == ("photo.png", Image.open("photo.png").tobytes())


@pytest.mark.parametrize("line", ["info run", "eval", "train auto --resume -o run", "train auto --overwrite -o run"])
def test_a_newer_run_folder_is_refused_by_name(cli, line):
    Path("run/run.json").write_text(json.dumps({"format_version": 2, "novelty": 1}))
    shutil.copytree("run", "runs/run")
    assert "run has format version 2, and this fnotool reads up to 1" in cli(line, code=1).err


def test_a_newer_pack_is_refused_by_name(cli):
    with h5py.File("pictures.h5", "r+") as file:
        file.attrs["fnotool_pictures_version"] = 2
    assert "pictures.h5 has format version 2" in cli("train upscaler --data pictures.h5", code=1).err


def test_a_plain_upscaler_is_fine_tuned_as_it_is_and_resumes(cli):
    line = "train upscaler --data pictures.h5 --set task.patch=8 --set task.patches_per_epoch=16 -o tuned --epochs"
    assert "keeps it" in cli(line, 1, "--init", "upscaler.safetensors").err
    assert "Resuming" in cli(line, 2, "--resume").err
    before, after = (cli(f"info {name} --json").json["model"] for name in ("upscaler.safetensors", "tuned"))
    assert after == before
