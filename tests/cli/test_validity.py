"""Inputs and predictions are held to what training saw, and sound ones draw no warning."""

import contextlib

import h5py
import numpy as np
import pytest
import torch

import fnotool
from benchmarks.errors import relative_l2
from fnotool.base.errors import Caution
from fnotool.simulations.pdes import NavierStokes
from fnotool.simulations.pdes.shallow_water import distances
from fnotool.training.store.checkpoint import load_checkpoint, save_checkpoint

X, Y = np.meshgrid(np.arange(64) / 64, np.arange(64) / 64, indexing="ij")


def vortex(x, y, width):
    return sum(np.exp(-((X - x + i) ** 2 + (Y - y + j) ** 2) / (2 * width**2)) for i in (-1, 0, 1) for j in (-1, 0, 1))


FLOWS = {
    "shear": np.sin(2 * np.pi * Y),
    "vortex pair": vortex(0.37, 0.5, 0.08) - vortex(0.63, 0.5, 0.08),
    "Taylor-Green": np.sin(2 * np.pi * X) * np.sin(2 * np.pi * Y),
}


@pytest.mark.parametrize("peak", [2, 0])
@pytest.mark.parametrize("name", FLOWS)
def test_the_bundled_navier_stokes_follows_the_solver_from_classic_flows_and_from_rest(cli, name, peak):
    np.save("start.npy", start := peak * FLOWS[name] / np.abs(FLOWS[name]).max())
    assert cli("rollout navier-stokes --data start.npy --steps 10 -o o.npy").err == ""
    truth = NavierStokes(frames=10).solve(torch.from_numpy(start)[None])["vorticity"]
    assert relative_l2(torch.from_numpy(np.load("o.npy"))[:, :, 0], truth) < 0.02


def test_each_input_is_held_to_its_own_range_with_or_without_solutions(cli):
    cli("data generate darcy -o d.h5 --samples 1")
    with h5py.File("d.h5") as file:
        a, u = (file[f"t0_fields/{name}"][0] for name in ("coefficient", "pressure"))
    for factor in (1, 1e-3):
        np.save("a.npy", factor * a)
        np.savez("solved.npz", coefficient=factor * a, pressure=u)
        for line in (
            "predict darcy --data a.npy -o p.npy",
            "predict darcy --data solved.npz -o p.npy",
            "eval darcy --data solved.npz",
        ):
            shown = cli(line, "--overwrite", code=None).err
            assert shown == "" if factor == 1 else "coefficient runs from 0.003 to 0.012" in shown


def test_an_input_in_other_units_is_named_though_the_range_holds_it(cli, ring):
    cli("train auto+network --data w.npz --epochs 1 -o run")
    ring.save("faint.npz", u=1e-3 * ring.wave())
    assert "u reaches only 0.0005" in cli("rollout run --data faint.npz -o o.npy").err
    with pytest.warns(Caution, match="u reaches only"):
        fnotool.rollout("run", 1e-3 * torch.from_numpy(ring.wave())[:, :, None], 1)


def test_a_prediction_that_leaves_the_training_range_is_named_and_one_that_blows_up_stops(cli, ring):
    ring.save("growth.npz", u=ring.wave() * 1.3 ** ring.t[:, None])
    cli("train auto+network --data growth.npz --epochs 1 --set task.keep_mean=[] -o run")
    model, frames = fnotool.load("run"), torch.from_numpy(ring.wave()[:1, :, None])
    for drift, outcome in (
        (2, pytest.warns(Caution, match="at step 1, u runs")),
        (20, pytest.raises(fnotool.UserError, match="blows up at step 1")),
    ):
        model.network.out.bias.data.fill_(drift * float(model.high / model.change))
        with outcome:
            fnotool.rollout(model, frames, 1)


def test_a_blow_up_that_stays_finite_leaves_no_file(cli, ring, tmp_path):
    cli("train auto+network --data w.npz --epochs 1 --set task.keep_mean=[] -o run")
    saved = load_checkpoint(path := tmp_path / "run/model.safetensors")
    save_checkpoint(path, saved.model.state_dict() | {"network.out.bias": torch.tensor([1e3])}, saved.card)
    assert "blows up at step 1" in cli("rollout run --steps 1 -o o.npy -o o.h5", code=1).err
    assert not list(tmp_path.glob("o.*"))


def dam(inside, height=2.0):
    return np.where(inside, height, 1.0)


@pytest.mark.parametrize(
    ("line", "state", "message"),
    [
        ("darcy --set low=1", None, "only coefficients of 3 and 12, but is given 1"),
        ("darcy --set high=10", None, "but is given 10"),
        ("darcy", np.where(np.indices((49, 49)).sum(0) // 3 % 2, 12.0, 3.0), "finer patches"),
        ("darcy", np.full((49, 49), 12.0), "fewer patches"),
        ("shallow-water --set frames=6", dam(distances(128, 0.15) < 0.5), "round dam in the middle"),
        ("shallow-water --set frames=6", dam(distances(128) < 0.6, 1.6), "dam that is 2 deep"),
        ("shallow-water --set frames=6", dam(distances(128) < 0.85), "radius 0.3 to 0.7"),
        ("shallow-water --set frames=6", 0.9 * dam(distances(128) < 0.5), "1 deep away from the dam"),
        ("shallow-water --set frames=32", None, "only up to t = 0.96"),
    ],
)
def test_input_outside_a_card_s_limits_draws_a_warning(cli, line, state, message):
    if state is not None:
        np.save("state.npy", state[None])
    cli(f"data generate {line} -o d.h5", *(("--samples", 1) if state is None else ("--initial", "state.npy")))
    model = line.split()[0]
    assert message in cli(f"{'predict' if model == 'darcy' else 'rollout'} {model} --data d.h5 -o o.npy").err


@pytest.mark.parametrize(
    ("model", "state", "message"),
    [
        ("navier-stokes", X - 0.5, "jumps from one edge"),
        ("navier-stokes", 0.3 * np.random.default_rng(0).normal(size=X.shape), "finer detail"),
        *(("navier-stokes-1e-4", 2 * flow, "forcing drove from a weak random field") for flow in FLOWS.values()),
    ],
)
def test_a_flow_outside_a_card_s_limits_draws_a_warning_in_python_too(cli, model, state, message):
    np.save("start.npy", state)
    assert message in cli(f"rollout {model} --data start.npy --steps 1 -o o.npy", code=None).err
    with pytest.warns(Caution, match=message), contextlib.suppress(fnotool.UserError):
        fnotool.rollout(model, torch.from_numpy(state)[None, None, None], 1)


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"rollout {model} --samples 2 -o o.npy"
            for model in ("navier-stokes", "navier-stokes-1e-4", "shallow-water")
        ),
        "predict darcy --samples 8 -o o.npy",
        "eval --samples 2",
    ],
)
def test_a_bundled_model_on_its_own_problem_draws_no_warning(cli, line):
    assert "Warning" not in cli(line).err


def test_other_people_s_sound_data_draws_no_warning(cli, public_data):
    assert (
        "Warning" not in cli("train auto+network --epochs 3 -o run --data", public_data / "pde/darcy_train_16.pt").err
    )
    for name in ("darcy_test_16.pt", "darcy_test_32.pt"):
        assert cli("eval run --data", public_data / "pde" / name).err == ""
        assert cli("predict run -o o.npy --overwrite --data", public_data / "pde" / name).err == ""
