"""Sweeps, intervals and `fit`, from the command line and from Python, on a plume with a closed form."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from PIL import Image

import fnotool
from benchmarks.plume import X, Y, cases, measured, plume

CLEAN = "w,k,c\n1.5,0.05,0.1\n2.25,0.125,-0.25\n"


@pytest.fixture(scope="module")
def _trained():
    return fnotool.train(cases(150, 0) | {"x": X, "y": Y}, minutes=0.15, axes="n,x,y")


@pytest.fixture
def model(_trained):
    """It is also in m.safetensors, and its training data is nowhere."""
    fnotool.save(_trained, "m.safetensors")
    return fnotool.load("m.safetensors")


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def off(ours, exact):
    return np.linalg.norm(ours - exact) / np.linalg.norm(exact)


def test_a_sweep_follows_the_formula(cli, model):
    cli("predict m.safetensors --at w=1.5:2.5:3 --at K=0.06:0.16:2 --at c=0.1 -o s.npy -o s.csv -o s.png -o s.nc")
    exact = plume(np.repeat([1.5, 2, 2.5], 2), np.tile([0.06, 0.16], 3), 0.1)
    assert off(np.load("s.npy")[:, 0], exact) < 0.02
    assert [(row["w"], row["k"]) for row in rows("s.csv")][:3] == [("1.5", "0.06"), ("1.5", "0.16"), ("2", "0.06")]
    for key, statistic in (("min", np.min), ("mean", np.mean), ("max", np.max)):
        found = [float(row[f"smoke_{key}"]) for row in rows("s.csv")]
        np.testing.assert_allclose(found, statistic(np.load("s.npy"), (1, 2, 3)), rtol=1e-5)
    np.testing.assert_allclose(xr.open_dataset("s.nc").x, X)
    np.testing.assert_allclose(
        fnotool.predict(model, at={"w": 2, "k": 0.16, "c": 0.1}), np.load("s.npy")[3:4], atol=1e-4
    )


@pytest.mark.parametrize(
    ("at", "code", "message"),
    [
        ("w=2 --at k=0.1", 1, "also needs c"),
        ("w=2 --at kk=0.1 --at c=0", 1, "did you mean 'k'"),
        ("w=2 --at w=3", 2, "twice"),
        ("w=1:2", 2, "FIRST:LAST:COUNT"),
        ("w=1:2:9999 --at k=1:2:9999", 1, "past the limit"),
        ("w=3.1 --at k=0.1 --at c=0", 0, "w is outside the training range"),
    ],
)
def test_mistakes_in_cases_are_named(cli, model, at, code, message):
    assert message in cli(f"predict m.safetensors -o s.csv --at {at}", code=code).err


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffW;K;C\r\n1,5;0,05;0,1\r\n;;\r\n2,25;0,125;-0,25\r\n\r\n",
        "sep=;\nc;k;w;\n0,1;5,00E-02;1,5;\n-0,25;0,125;2,25;\n",
        '"w","k","c"\n"1,5","0,05","0,1"\n"2,25","0,125","-0,25"\n',
        "\n w \t k \t c \n1.5\t0.05\t0.1\n2.25\t0.125\t\N{MINUS SIGN}0.25",
    ],
)
def test_a_table_as_a_spreadsheet_saves_it(cli, model, text):
    for name, content in (("clean", CLEAN), ("saved", text)):
        Path(f"{name}.csv").write_text(content, encoding="utf-8", newline="")
        cli(f"predict m.safetensors --at {name}.csv -o {name}-out.csv")
    assert rows("saved-out.csv") == rows("clean-out.csv") and len(rows("clean-out.csv")) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("w,k,c\n1,5,0,05,0,1\n", "6 cells"),
        ("w;k;c\n1.200,5;1;1\n", "both commas and points"),
        ('w,k,c\n"1,200",1,1\n', "decimals or thousands"),
        ("w,k,c\n1,,1\n", "line 2, column 'k'"),
        ("w,W,c\n1,1,1\n", "two columns"),
    ],
)
def test_a_table_that_could_mean_two_things_is_refused(cli, model, text, message):
    Path("cases.csv").write_text(text)
    assert message in cli("predict m.safetensors --at cases.csv", code=1).err


def test_intervals_hold_about_as_many_points_as_they_say(cli, model):
    test = cases(200, 1)
    np.savez("test.npz", **test)
    cli("predict m.safetensors --data test.npz --axes n,x,y --interval 0.9 -o out.nc -o out.png")
    out = xr.open_dataset("out.nc")
    held = float(((out.smoke_low <= test["smoke"]) & (test["smoke"] <= out.smoke_high)).mean())
    scored = cli("eval m.safetensors --data test.npz --axes n,x,y --interval 0.9 --json").json["results"][0]["interval"]
    assert 0.8 < held < 0.98 and scored["coverage"] == pytest.approx(held, abs=1e-3)
    assert scored["fields"]["smoke"]["width"] == pytest.approx(float((out.smoke_high - out.smoke_low).mean()), rel=1e-3)
    assert scored["fields"]["smoke"]["score"] < scored["fields"]["smoke"]["constant_score"]


def test_a_bundled_model_has_intervals(cli):
    scored = cli("eval darcy --samples 20 --interval 0.8 --json").json["results"][0]["interval"]
    assert 0.7 < scored["coverage"] < 0.9


def test_fit_finds_parameters_from_a_few_noisy_points(cli, model):
    truth = measured(8, 2)
    np.savez("seen.npz", smoke=truth["smoke"], c=truth["c"])
    found = cli("fit m.safetensors --data seen.npz --axes n,x,y --unknown w --unknown k --json -o fit.png").json
    for name, own in found["parameters"].items():
        value, low, high = (np.array([row[key] for row in own]) for key in ("value", "low", "high"))
        assert (
            np.median(abs(value / truth[name] - 1)) < 0.02 and ((low < truth[name]) & (truth[name] < high)).sum() >= 5
        )
    assert Image.open("fit.png").width > 900


def test_fit_says_what_the_data_cannot_determine(cli):
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 60))
    np.savez("sums.npz", a=a, b=b, u=(a + b)[:, None] * X)
    np.savez("seen.npz", u=3 * X[None] + 0.01 * np.cos(40 * X))
    cli("train linear --data sums.npz --axes n,x -o run")
    shown = cli("fit run --data seen.npz --axes n,x --unknown a --unknown b --json")
    assert "does not determine a" in shown.err and not shown.json["parameters"]["b"][0]["determined"]
    (found,) = cli("fit run --data seen.npz --axes n,x --unknown a --at b=1.25 --json").json["parameters"]["a"]
    assert found["low"] < 1.75 < found["high"] < 1.76


def test_gradients_match_finite_differences(model):
    def smoke(w):
        return fnotool.predict(model.double(), at={"w": w, "k": 0.1, "c": 0})[..., ::7, ::5]

    assert torch.autograd.gradcheck(smoke, torch.tensor([1.5, 2.5], dtype=torch.float64, requires_grad=True), atol=1e-4)


def test_a_rollout_is_differentiable(surrogate):
    model, frames = surrogate(grid=(6, 4)).double().eval(), torch.randn(1, 2, 2, 6, 4, dtype=torch.float64)
    inputs = torch.randn(1, 1, 6, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda *x: fnotool.rollout(model, x[0], 3, x[1]), (frames.requires_grad_(), inputs), fast_mode=True
    )


def test_python_and_the_command_line_score_alike(cli, model):
    np.savez("test.npz", **cases(20, 1))
    theirs = cli("eval m.safetensors --data test.npz --axes n,x,y --json").json["results"][0]
    ours = fnotool.evaluate(model, cases(20, 1))
    assert ours.keys() == theirs.keys() and all(ours[key] == theirs[key] for key in ("rel_l2", "fields", "linear"))


def test_xarray_goes_in_and_comes_out(cli):
    times, rate = xr.date_range("2020-01-01", periods=60, freq="6h"), np.linspace(0.8, 0.99, 10)
    heat = np.random.default_rng(0).random(60)
    u = np.zeros((60, 10))
    for t in range(1, 60):
        u[t] = rate * u[t - 1] + heat[t]
    data = xr.Dataset({"u": (("time", "x"), u, {"units": "K"}), "heat": ("time", heat)}, {"time": times, "x": X[:10]})
    model = fnotool.train(data.isel(time=slice(57)), preset="linear", target=["u"])
    forcing = np.broadcast_to(heat[56:, None, None], (1, 4, 1, 10))
    for steps in (3, None):
        future = fnotool.rollout(model, data.isel(time=slice(57)), steps, forcing=data[["heat"]])
        xr.testing.assert_allclose(future.u, data.u[57:].astype("f4"), atol=2e-3)
        from_arrays = fnotool.rollout(model, u[None, :57, None], steps, forcing=forcing)
        np.testing.assert_allclose(from_arrays[0, :, 0], future.u, atol=1e-5)


def test_a_rollout_from_parameters_alone(cli):
    rates = np.random.default_rng(0).uniform(0.05, 0.2, 40)
    np.savez("decay.npz", rate=rates, u=np.exp(-rates[:, None, None] * np.arange(10)[:, None]) * X)
    cli("train linear --data decay.npz --axes n,t,x -o run")
    cli("rollout run --at rate=0.1:0.15:2 -o u.npy -o u.csv --interval 0.9")
    np.testing.assert_allclose(np.load("u.npy")[1, :, 0], np.exp(-0.15 * np.arange(1, 10))[:, None] * X, atol=2e-3)
    assert [(row["rate"], row["step"]) for row in rows("u.csv")][8:10] == [("0.1", "9"), ("0.15", "1")]


def test_upscale_gives_back_what_it_was_given(photo):
    photo.resize((20, 16)).save("small.png")
    pixels = np.asarray(Image.open("small.png"))
    large = fnotool.upscale(pixels, 2)
    np.testing.assert_array_equal(large, fnotool.upscale("small.png", 2))
    tensor = fnotool.upscale(torch.tensor(pixels).permute(2, 0, 1)[None] / 255, 2)
    np.testing.assert_allclose(255 * tensor[0].permute(1, 2, 0), large, atol=1.5)
