"""`auto` turns on conservation, mirrors, transport and longer unrolling only where the data bears them out."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import yaml

import fnotool
from fnotool.surrogates.training import trials
from fnotool.training.loop.trainer import Trainer

K = np.arange(17)
TRAIN = "train auto --axes n,t,x --set task.periodic=[true] -o run --data"


def runs(step, count=20, frames=12, band=5):
    rng = np.random.default_rng(0)
    found = [np.fft.irfft(rng.standard_normal((count, 17, 2)) @ [6, 6j] * (band > K))]
    for _ in range(frames - 1):
        found.append(step(found[-1]))
    return np.stack(found, axis=1)


def smoothed(u, shift=0.0, rate=0.02):
    return np.fft.irfft(np.fft.rfft(u) * np.exp(-rate * K**2 - 2j * np.pi * K * shift / 32))


def settings(run="run"):
    return yaml.safe_load(Path(run, "config.yaml").read_text())


@pytest.fixture
def short_runs(monkeypatch, stop_training):
    """Trials of a fixed length, whatever the machine's speed, and then one update."""

    def trainer(model, objective, config):
        return Trainer(model, objective, config.model_copy(update={"minutes": None, "epochs": 150}))

    monkeypatch.setattr(trials, "Trainer", trainer)
    monkeypatch.setattr(trials, "_SOLVED", 0)
    stop_training(1)
    return "--minutes 60 --set model.base=null --set model.width=8 --set model.depth=2"


@pytest.mark.filterwarnings("ignore::fnotool.Caution")
def test_a_field_that_keeps_its_mean_in_the_data_keeps_it_in_rollouts(cli):
    mass, heat = runs(smoothed), runs(lambda u: 0.9 * smoothed(u))
    np.savez("both.npz", mass=mass, heat=heat)
    cli(f"{TRAIN.replace('auto', 'auto+network')} both.npz --epochs 20")
    assert settings()["task"]["keep_mean"] == ["mass"]
    start = np.stack([{"mass": mass, "heat": heat}[name][:3, :1] for name in fnotool.load("run").problem.outputs], 2)
    drift = abs(np.asarray(fnotool.rollout("run", start, 10))[:, -1].mean(-1) - start[:, 0].mean(-1)).max(0)
    assert dict(zip(fnotool.load("run").problem.outputs, drift < 1e-6)) == {"mass": True, "heat": False}

    np.savez("leaking.npz", mass=heat, heat=heat[::-1])
    cli("train auto --axes n,t,x --data leaking.npz --init run --epochs 1 -o tuned")
    assert settings("tuned")["task"]["keep_mean"] == []


def test_an_unknown_field_cannot_keep_its_mean(cli, ring):
    assert "keep_mean: " in cli("train auto --data w.npz --epochs 1 --set task.keep_mean=[v]", code=1).err


@pytest.mark.parametrize(("shift", "moves"), [(0, [[0]]), (1, [])])
def test_a_forecast_is_mirrored_unless_it_drifts(cli, short_runs, shift, moves):
    np.savez("u.npz", u=runs(lambda u: np.tanh(1.3 * smoothed(u, shift)), count=60, frames=4))
    cli(f"{TRAIN} u.npz {short_runs} --set model.coordinates=none --set model.block=bounded", code=None)
    assert settings()["task"]["moves"] == moves


@pytest.mark.parametrize(("shift", "tried"), [(0.2, False), (3, True)])
def test_transport_is_tried_where_fine_structure_moves_far(cli, shift, tried):
    np.savez("u.npz", u=runs(lambda u: smoothed(u, shift, rate=0), band=12))
    assert ("'transport'" in cli(f"{TRAIN} u.npz --dry-run").err) == tried


@pytest.mark.parametrize("gaining", ["transport", "unroll", None])
def test_a_setting_is_kept_if_its_short_run_is_clearly_better(cli, short_runs, monkeypatch, gaining):
    def short_run(setup, _):
        has = {"transport": setup.config.model.transport, "unroll": setup.task.stages[-1].unroll > 3}
        return trials._Run(0.8 if has.get(gaining) else 0.97 if any(has.values()) else 1, 0)

    monkeypatch.setattr(trials, "_short_run", short_run)
    np.savez("u.npz", u=runs(lambda u: smoothed(u, 3, rate=0), band=12))
    cli(f"{TRAIN} u.npz {short_runs}", code=None)
    assert bool(settings()["model"]["transport"]) == (gaining == "transport")
    assert settings()["task"]["stages"][-1]["unroll"] == (10 if gaining == "unroll" else 3)


def test_a_gap_that_auto_s_sample_missed_rules_out_what_needs_every_point(cli, short_runs):
    u = runs(lambda u: smoothed(u, 3, rate=0), band=12, count=10, frames=6)
    u[-1, 3, 5] = np.nan
    xr.Dataset({"u": (("member", "time", "x"), u)}).to_netcdf("u.nc")
    assert "keep_mean is dropped" in cli(f"{TRAIN} u.nc {short_runs} --set model.coordinates=none", code=None).err
    assert (settings()["model"]["transport"], settings()["task"]["moves"]) == (None, [])
