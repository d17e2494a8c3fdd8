import math
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from benchmarks.errors import relative_l2
from fnotool.base.progress import silent
from fnotool.models.fno import FNOConfig
from fnotool.simulations.problem import Problem
from fnotool.simulations.samples import Samples
from fnotool.surrogates.stepper import rollout
from fnotool.surrogates.surrogate import Surrogate
from fnotool.surrogates.training import objective as fields
from fnotool.training.loop.config import TrainConfig
from fnotool.training.loop.distributed import SINGLE_PROCESS
from fnotool.training.loop.gradients import Gradients
from fnotool.training.loop.objective import Batch, Loss, Step
from fnotool.training.loop.trainer import Trainer
from fnotool.training.resolve import resolve


class Bowl:
    """Pulls one weight from 0 to 1, while validation prefers 0.5."""

    samples = 10

    def __init__(self):
        self.model = nn.Linear(1, 1, bias=False)
        nn.init.zeros_(self.model.weight)

    def batch(self, step):
        return Batch([lambda: Loss((self.model.weight - 1).square().sum(), 1)])

    def validate(self):
        return abs(self.model.weight.item() - 0.5)

    def baseline(self):
        return None

    def finish(self, updates, seed):
        pass


def run(**settings):
    task = Bowl()
    trainer = Trainer(task.model, task, TrainConfig(batch_size=4, **settings))
    return trainer, [record for record in trainer.run() if record]


def test_the_paper_s_schedule_is_a_cosine_over_all_updates():
    _, records = run(epochs=4, validations=1)
    assert [r.update for r in records] == [3, 6, 9, 12]
    assert [r.lr for r in records] == pytest.approx(
        [1e-3 * (1 + math.cos(math.pi * n / 12)) / 2 for n in (2, 5, 8, 11)]
    )


def test_minutes_fit_the_whole_schedule_into_the_time(monkeypatch):
    task = Bowl()
    trainer = Trainer(task.model, task, TrainConfig(minutes=0.5, schedule="polynomial"))
    clock = SimpleNamespace(monotonic=lambda: trainer.position.updates)  # An update takes a second.
    monkeypatch.setattr("fnotool.training.loop.config.time", clock)
    *_, last = trainer.run()
    assert (last.update, last.seconds, last.lr) == (30, 30, pytest.approx(1e-3 / 30))


@pytest.mark.parametrize(
    ("preset", "rates"),
    [
        ("difffno-edsr", {0: 5.53e-6, 5: 2.927e-4, 25: 1.505e-4, 49.999: 1e-6, 50.001: 3e-4, 975: 1.505e-4}),
        ("difffno-edsr+constant-rate", {0: 5.53e-6, 5: 3e-4, 999: 3e-4}),
        ("difffno-edsr+step-decay", {166: 3e-4, 167: 1.505e-4, 999: 1e-6 + 2.99e-4 / 32}),
    ],
)
def test_difffno_s_schedules_by_epoch(preset, rates):
    config = resolve(preset, {}, silent).train
    assert {epoch: config.learning_rate(13 * epoch, epoch / 1000) for epoch in rates} == pytest.approx(rates, rel=1e-3)


def test_patience_stops_a_run_and_keeps_its_best_epoch():
    trainer, records = run(epochs=500, lr=0.02, validations="each-epoch", patience=4, keep="best")
    errors = [record.validation for record in records]
    assert errors.index(min(errors)) == len(errors) - 5
    assert (trainer.progress, trainer.position.validation) == (1, min(errors))


@pytest.mark.parametrize("optimizer", ["adam", "soap"])
@pytest.mark.parametrize(("keep", "weight"), [("last", 1.0), ("best", 0.5)])
def test_the_kept_weights(optimizer, keep, weight):
    trainer, _ = run(epochs=150, lr=0.02, validations=450, keep=keep, optimizer=optimizer)
    trainer.finish()
    assert trainer.model.weight.item() == pytest.approx(weight, abs=0.02)


def test_an_epoch_visits_each_sample_once_in_a_new_order():
    first, second = ([i for n in range(s, s + 3) for i in Step(0, n, 0.0, 4).batch(9)] for s in (0, 3))
    assert sorted(first) == sorted(second) == list(range(9))
    assert first != second


@pytest.mark.parametrize(("budget", "split"), [(2**20, (1, 1)), (40, (5, 2)), (3, (5, 1))])
def test_the_paper_s_loss_is_a_sum_over_samples_and_steps_however_the_batch_is_split(budget, split, monkeypatch):
    monkeypatch.setitem(fields._POINT_STEPS, "cpu", budget)
    monkeypatch.setattr(fields, "_POINTS_PER_PART", budget)
    monkeypatch.setattr("fnotool.layers.fused._MOST_VALUES_KEPT", 0)  # So that the split is the same on any processor.
    monkeypatch.setattr(fields, "parts_at_once", lambda _, samples, __: 2 if 1 < samples < 5 else 1)
    problem = Problem(inputs=(), outputs=("u",), history=2, start=2, horizon=3, grid=(16,), periodic=(True,))
    model, frames = Surrogate(FNOConfig(width=4, modes=3), problem).double(), torch.randn(5, 6, 1, 16).double()
    samples = Samples(frames, frames[:, 0, :0], "", range(5))
    task = fields.FieldObjective(model, fields.FieldTaskConfig(name="forecast"), samples)
    batch, parameters = task.batch(Step(0, 0, 0.0, 5)), list(model.parameters())
    loss = Gradients(model, SINGLE_PROCESS).accumulate(batch)
    expected = relative_l2(rollout(model, frames[:, :2], samples.inputs, 3), frames[:, 2:5], keep=2).sum()
    assert (len(batch.parts), batch.at_once, loss.terms) == (*split, 15)
    assert_close(loss.total, expected)
    assert_close([parameter.grad for parameter in parameters], torch.autograd.grad(expected, parameters))
