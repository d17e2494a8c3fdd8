"""Each simple model on a problem that it should get exactly, through `train`."""

import math

import numpy as np
import pytest
import torch

import fnotool
from fnotool.surrogates.simple.equation import phi_functions

X = np.arange(64) / 64
K = 2j * np.pi * np.arange(33)


def smooth(rng, count):
    return np.fft.irfft(
        rng.standard_normal((count, 33)) * np.exp(2j * np.pi * rng.random((count, 33))) * 12 * (np.arange(33) < 4)
    )


def burgers(start, viscosity, frames=12):
    """By many small steps of the classical Runge-Kutta method."""

    def rate(u):
        return -K * np.fft.rfft(np.fft.irfft(u) ** 2) / 2 + viscosity * K**2 * u

    found, dt = [np.fft.rfft(start)], 0.0005
    for _ in range(frames - 1):
        u = found[-1]
        for _ in range(20):
            a = rate(u)
            b = rate(u + dt / 2 * a)
            c = rate(u + dt / 2 * b)
            u = u + dt / 6 * (a + 2 * b + 2 * c + rate(u + dt * c))
        found.append(u)
    return np.fft.irfft(np.stack(found, axis=1))


def problem_of(cli, run="run"):
    return cli(f"info {run} --json").json["problem"]


@pytest.mark.parametrize("coupled", [False, True])
def test_phi_functions_are_those_of_the_augmented_matrix(coupled):
    a = 30 * torch.randn(2, 2, dtype=torch.complex128) * (1 if coupled else torch.eye(2))
    a = a - a.mH - 3 * torch.eye(2)
    augmented = torch.eye(8, dtype=a.dtype).roll(2, 1).triu()
    augmented[:2, :2] = a
    exact = torch.linalg.matrix_exp(augmented)[:2].chunk(4, dim=1)
    _, found = phi_functions(a[..., None] if coupled else a.diagonal()[:, None], 10, coupled)
    for ours, theirs in zip(found, exact):
        torch.testing.assert_close(ours[..., 0], theirs if coupled else theirs.diagonal(), rtol=1e-8, atol=1e-11)


def test_a_matrix_for_each_mode_is_exact_for_dispersion(cli):
    rng = np.random.default_rng(0)
    u = np.fft.irfft(np.fft.rfft(smooth(rng, 31))[:, None] * np.exp(3e-4 * K**3 * np.arange(40)[:, None]))
    np.save("u.npy", u[1:, :10])
    cli("train linear --data u.npy --axes n,t,x -o run")
    with pytest.warns(fnotool.Caution, match="meant for"):
        np.testing.assert_allclose(fnotool.rollout("run", u[:1, :1, None], 39)[0, :, 0], u[0, 1:], atol=1e-4)


def test_ridge_learns_a_matrix_between_fields(cli):
    rng = np.random.default_rng(0)
    a, matrix = rng.standard_normal((120, 20)).cumsum(1), rng.standard_normal((20, 20))
    np.savez("pairs.npz", a=a[10:], u=a[10:] @ matrix + 5)
    cli("train linear --data pairs.npz --axes n,x -o run")
    np.testing.assert_allclose(fnotool.predict("run", a[:10, None])[:, 0], a[:10] @ matrix + 5, atol=2e-3)


def test_the_yearly_cycle_is_found_under_noise(cli):
    import xarray as xr

    rng, times = np.random.default_rng(0), xr.date_range("2000-01-01", periods=120, freq="MS")
    cycle = np.cos(2 * np.pi * (np.arange(120)[:, None] / 12 + X[:16]))
    noisy = cycle + 0.3 * rng.standard_normal(cycle.shape)
    xr.Dataset({"u": (("time", "x"), noisy[:96])}, {"time": times[:96], "x": X[:16]}).to_netcdf("u.nc")
    cli("train linear --data u.nc -o run")
    cli("rollout run --data u.nc --start 96 --steps 24 -o next.nc")
    forecast = xr.open_dataset("next.nc").u
    assert (forecast.time == times[96:]).all() and float(np.std(forecast - cycle[96:])) < 0.12


@pytest.mark.filterwarnings("ignore::fnotool.Caution")
def test_an_equation_is_found_runs_on_any_grid_and_is_exported(cli):
    rng = np.random.default_rng(0)
    u = burgers(smooth(rng, 21), 0.02)
    np.save("u.npy", u[1:])
    cli("train auto --data u.npy --axes n,t,x --epochs 1 -o run")
    assert problem_of(cli)["history"] == 1 and "equation" in problem_of(cli)["choice"]
    np.testing.assert_allclose(fnotool.rollout("run", u[:1, :1, None], 11)[0, :, 0], u[0, 1:], atol=3e-4)
    finer = np.fft.irfft(np.fft.rfft(u[0]), 96) * 1.5
    np.testing.assert_allclose(fnotool.rollout("run", finer[None, :1, None], 11)[0, :, 0], finer[1:], atol=1e-3)
    for suffix in ("pt2", "onnx"):
        assert cli(f"export run -o step.{suffix} --json").json["difference"] < 1e-5


def test_fit_recovers_the_viscosity_of_burgers_equation(cli):
    rng = np.random.default_rng(0)
    viscosity = rng.uniform(0.02, 0.06, 31)
    u = burgers(smooth(rng, 31), viscosity[:, None])
    np.savez("runs.npz", u=u[1:], viscosity=viscosity[1:])
    cli("train auto --data runs.npz --axes n,t,x --epochs 1 -o run")
    u[0, 1:] = np.where(rng.random((11, 64)) < 0.2, u[0, 1:] + 0.002 * rng.standard_normal((11, 64)), np.nan)
    u[0, 3] = np.nan
    np.savez("seen.npz", u=u[:1])
    (found,) = cli("fit run --data seen.npz --axes n,t,x --unknown viscosity --json").json["parameters"]["viscosity"]
    assert found["value"] == pytest.approx(viscosity[0], rel=0.01) and found["determined"]


def test_a_model_with_history_starts_from_one_frame(cli):
    rng = np.random.default_rng(0)
    u = np.fft.irfft(np.fft.rfft(smooth(rng, 41))[:, None] * np.cos(0.04 * K.imag * np.arange(16)[:, None]))
    np.save("string.npy", u[1:])
    cli("train auto --data string.npy --axes n,t,x --epochs 2 -o run")
    assert problem_of(cli)["history"] == 3
    np.testing.assert_allclose(fnotool.rollout("run", u[:1, :3, None], 10)[0, :, 0], u[0, 3:13], atol=0.01)
    with pytest.warns(fnotool.Caution, match="the first is repeated"):
        alone = fnotool.rollout("run", u[:1, :1, None], 2)
    np.testing.assert_allclose(alone, fnotool.rollout("run", u[:1, [0, 0, 0], None], 2))


def test_a_network_that_runs_away_is_not_chosen(cli, ring, monkeypatch):
    monkeypatch.setattr("fnotool.surrogates.training.selection._NOISE", 0)  # So that the network comes first.
    monkeypatch.setattr("fnotool.surrogates.training.validation.runs_away", lambda model, _: not model.problem.blend)
    assert "runs away" in cli("train auto --data w.npz --epochs 1 -o run").err
    assert problem_of(cli)["blend"]


def test_running_away_is_told_from_staying_near(cli, ring):
    from fnotool.simulations.samples import Samples
    from fnotool.surrogates.training.stability import runs_away

    cli("train auto+network --data w.npz --epochs 1 --set train.lr=1e-9 --set task.keep_mean=[] -o run")
    model, frames = fnotool.load("run"), torch.from_numpy(ring.wave()[:2, :, None]).float()
    samples = Samples(frames, frames[:, 0, :0], "", range(2))
    assert not runs_away(model, samples)
    model.network.out.bias.data.fill_(0.02 / float(model.change))  # Far out only after many horizons.
    assert runs_away(model, samples)


def test_a_run_that_diverges_goes_on_at_a_lower_rate(cli, ring, monkeypatch):
    monkeypatch.setattr(
        "fnotool.training.loop.config.TrainConfig.learning_rate", lambda _, n, __: 1e30 if n == 5 else 0.02
    )
    shown = cli("train auto+network --data w.npz --epochs 30 -o run --json")
    assert "went on at a lower rate" in shown.err and math.isfinite(shown.json["validation"])
    assert "diverged" in cli("train auto+network --data w.npz --epochs 30 --set train.lr=0.02 -o set", code=1).err


def test_auto_resumes_exactly_whatever_it_chose(cli, stop_training):
    np.save("u.npy", burgers(smooth(np.random.default_rng(0), 20), 0.02))
    line = "train auto --data u.npy --axes n,t,x --epochs 6"
    cli(f"{line} -o whole")
    stop_training(3)
    cli(f"{line} -o parts", code=1)
    stop_training(-1)
    cli("train auto -o parts --resume")
    whole, parts = (fnotool.load(name).state_dict() for name in ("whole", "parts"))
    assert whole.keys() == parts.keys() and all(torch.equal(whole[key], parts[key]) for key in whole)
    assert (
        cli("train auto --data u.npy --axes n,t,x --minutes 0.01 --init whole -o next --json").json["validation"] < 1e-3
    )


def test_a_growing_wave_is_followed_and_levels_off_in_a_long_rollout(cli):
    t = np.arange(70)[:, None]
    u = (X - 0.3) ** 2 + 1e-3 * 1.1**t * np.sin(5 * X**2 + 0.4 * t)
    np.savez("wave.npz", u=u[:60])
    cli("train linear --data wave.npz --axes t,x -o run")
    future = fnotool.rollout(fnotool.load("run"), u[None, :60, None], 300)[0, :, 0]
    assert np.abs(future[:3] - u[60:63]).max() < 0.1 * np.abs(u[60:63] - u[59]).max()
    assert np.abs(future).max() < 3 * np.abs(u[:60]).max()


def test_an_interpolation_ends_up_through_every_sample_and_eval_says_so(cli):
    sizes = np.linspace(1, 3, 30)
    np.savez("sweep.npz", size=sizes, u=np.sin(4 * sizes[:, None] * X))
    held_out = cli("train linear --data sweep.npz --axes n,x -o run --json").json["validation"]
    own, whole = (cli(f"eval run {data} --json").json["results"][0] for data in ("", "--data sweep.npz --axes n,x"))
    assert (own["trained_on"], whole["trained_on"]) == (0, 30)
    assert own["fields"]["u"]["fluctuation"] == pytest.approx(held_out, rel=0.01)
    assert whole["rel_l2"] < own["rel_l2"]


def test_the_network_s_kernels_are_drawn_though_a_simple_model_was_chosen(cli, ring):
    cli("train auto --data w.npz --epochs 1 -o run")
    assert sum(fnotool.load("run").problem.blend.values()) == 1
    assert cli("kernels run --json").json["results"][0]["difference"] > 0
