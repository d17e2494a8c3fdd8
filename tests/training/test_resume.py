import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from threading import Event

import pytest
import torch
from safetensors.torch import load_file

from fnotool.config.presets import parse_overrides
from fnotool.errors import UserError
from fnotool.progress import Progress
from fnotool.workflows.run_folder import RunFolder
from fnotool.workflows.train import Request, train

FLOW = "data.pde.grid=16 data.pde.frames=14 data.samples=6 data.validation=2 data.test_samples=0 train.batch_size=4"
SMALL = "model.width=4 model.modes=3"
RUNS = {
    "navier-stokes": f"{FLOW} {SMALL} train.epochs=14",
    "dsfno-navier-stokes": f"{FLOW} {SMALL} train.epochs=6",
    "auto": "data.path=pairs.pt model.width=4 train.batch_size=8 train.epochs=7",
    "upscaler": "data.path=photo.png model.width=8 model.encoder_blocks=1 task.patch=8 task.patches_per_epoch=8 "
    "train.batch_size=2 train.epochs=7",
}


def run(preset, folder, settings="", stop_after=None, **options):
    stop, updates = Event(), []

    def report(event):
        if isinstance(event, Progress) and event.label == "Training":
            updates.append(event)
            if len(updates) == stop_after:
                stop.set()

    return train(Request(preset, parse_overrides(settings.split()), Path(folder), **options), report, stop)


def assert_same_runs(a, b):
    first, second = (load_file(f"{folder}/model.safetensors") for folder in (a, b))
    assert [name for name in first if not torch.equal(first[name], second[name])] == []
    logs = [
        [json.loads(line) | {"seconds": 0} for line in Path(f, "metrics.jsonl").read_text().splitlines()]
        for f in (a, b)
    ]
    assert logs[0] == logs[1]


@pytest.mark.parametrize("preset", RUNS)
def test_a_resumed_run_is_bit_identical(preset, pairs, photo):
    photo.save("photo.png")
    run(preset, "unbroken", RUNS[preset])
    assert not run(preset, "broken", RUNS[preset], stop_after=3).finished
    assert not run(preset, "broken", stop_after=4, resume=True).finished
    assert run(preset, "broken", resume=True).finished
    assert_same_runs("unbroken", "broken")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_process_resumes(cli, pairs, number):
    line = "train auto --data pairs.pt --set model.width=4 --set train.batch_size=8 --epochs 30 -o"
    cli(line, "unbroken")
    process = subprocess.Popen([sys.executable, "-m", "fnotool", *line.split(), "broken"], stderr=subprocess.PIPE)
    while process.poll() is None and not Path("broken/checkpoint.safetensors").exists():
        time.sleep(0.005)
    process.send_signal(number)
    assert (b"fnotool train auto -o broken --resume" in process.communicate()[1]) == (number == signal.SIGTERM)
    assert not Path("broken/model.safetensors").exists()
    cli("train auto -o broken --resume")
    assert_same_runs("unbroken", "broken")


def test_resuming_with_other_settings_or_data_is_refused(pairs):
    run("auto", "run", RUNS["auto"], stop_after=2)
    with pytest.raises(UserError, match=r"it has train\.seed=0, not 5"):
        run("auto", "run", "train.seed=5", resume=True)
    torch.save({"x": pairs[0] + 1, "y": pairs[1]}, "pairs.pt")
    with pytest.raises(UserError, match="data has changed"):
        run("auto", "run", resume=True)


def test_more_epochs_on_a_finished_run_have_a_sane_rate(pairs):
    run("auto", "run", RUNS["auto"] + " train.warmup=0 train.lr=0.01 train.power=1")
    run("auto", "run", "train.epochs=14", resume=True)
    record = next(record for record in RunFolder(Path("run")).records() if record.epoch == 8)
    assert record.lr == pytest.approx(0.01 * (1 - 31 / 56))


def test_a_live_folder_is_not_shared(pairs):
    with RunFolder(Path("run")).claim(), pytest.raises(UserError, match="another run"):
        run("auto", "run", RUNS["auto"], overwrite=True)


def test_divergence_is_named_and_leaves_the_last_good_checkpoint(pairs):
    run("auto", "run", RUNS["auto"], stop_after=5)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(UserError, match="diverged at update"):
        patch.setattr("fnotool.training.config.TrainConfig.learning_rate", lambda *_: 1e12)
        run("auto", "run", resume=True)
    assert run("auto", "run", resume=True).finished
