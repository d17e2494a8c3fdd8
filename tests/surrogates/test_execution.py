"""One model gives one result, however and wherever it is run."""

import pytest
import torch
from torch.testing import assert_close

import fnotool
from fnotool.simulations.samples import Samples
from fnotool.surrogates.stepper import rollout
from fnotool.surrogates.training.config import FieldTaskConfig
from fnotool.surrogates.training.objective import FieldObjective
from fnotool.training.loop.config import TrainConfig
from fnotool.training.loop.trainer import Trainer

KINDS = {
    "paper": {"dynamic": (-1,)},
    "smooth": {"block": "gated", "weights": "smooth", "transport": 4, "coordinates": "natural"},
    "mirrored": {"periodic": False, "block": "bounded", "mirror": True, "stencil": True, "differences": True},
    "many modes": {"modes": (3, 70), "weights": "corners", "periodic": False, "padding": 2},
}
EVERY_KIND = pytest.mark.parametrize("settings", KINDS.values(), ids=KINDS)
CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def trainer(model, optimizer="adam", device="cpu", **task):
    frames = torch.randn(6, 5, 2, *model.problem.grid, generator=torch.Generator().manual_seed(0))
    samples = Samples(frames, frames[:, 0, :1], "", range(6))
    config = FieldTaskConfig(name="forecast", loss="standardized", stages=[{"unroll": 2, "noise": 0.1}], **task)
    task = FieldObjective(model.to(device), config, samples)
    return Trainer(model, task, TrainConfig(epochs=2, batch_size=2, optimizer=optimizer, clip=1, validations=1))


def losses(trainer):
    return [record.loss for record in trainer.run() if record]


@EVERY_KIND
def test_a_compiled_model_equals_the_eager_one_on_an_odd_grid(surrogate, settings):
    model, x = surrogate((11, 7), depth=1, **settings), torch.randn(3, 5, 11, 7)
    with torch.no_grad():
        assert_close(torch.compile(model.stepper((11, 7)), backend="aot_eager")(x), model(x))


def test_a_jacobian_by_torch_func_equals_autograd_s(surrogate):
    model, x = surrogate((5,), dynamic=(0,)).double(), torch.randn(1, 5, 5).double()
    assert_close(torch.func.jacrev(model)(x), torch.autograd.functional.jacobian(model, x))


@EVERY_KIND
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_comes_close_and_weights_in_half_precision_are_refused(surrogate, settings, dtype):
    model, x = surrogate((48, 48), **settings), torch.randn(2, 5, 48, 48)
    with torch.autocast("cpu", dtype):
        mixed = model(x)
    mixed.sum().backward()
    assert 0 < (mixed - model(x)).norm() < 0.05 * mixed.norm()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    with pytest.raises(fnotool.UserError, match=f"not {dtype}"):
        model.to(dtype)(x.to(dtype))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=CUDA)])
def test_training_in_mixed_precision_follows_the_plain_run(surrogate, device):
    runs = []
    for mixed in (False, True):
        torch.manual_seed(0)
        runs.append(losses(trainer(surrogate((48, 48)), device=device, mixed_precision=mixed)))
    assert runs[1] == pytest.approx(runs[0], rel=0.01)


@pytest.mark.parametrize(
    "switch",
    [
        {"dynamic": ()},
        {"mode_mixing": "none"},
        {"input_dependent": False},
        {"dynamic_gain": 1e4},
        {"norm": False},
        {"padding": 2},
        {"increment": True},
        {"differences": True},
        {"conserve": True},
    ],
    ids=str,
)
def test_each_switch_changes_the_output_of_the_same_weights(surrogate, switch):
    base, other = (surrogate(periodic=False, **{"dynamic": (0,)} | changes) for changes in ({}, switch))
    other.load_state_dict(base.state_dict(), strict=False)
    x = torch.randn(2, 5, 12, 10)
    assert not torch.allclose(base(x), other(x), atol=1e-4)


@EVERY_KIND
def test_an_update_on_another_device_never_asks_for_a_value(surrogate, settings, monkeypatch):
    """The meta device holds no values, so a wait for one fails, and so does a tensor left on the host."""
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)
    monkeypatch.setattr(TrainConfig, "build_optimizer", lambda _, parameters: torch.optim.SGD(parameters))
    run = trainer(surrogate(**settings), device="meta")
    run.position.updates = 1  # The first is always checked.
    assert next(run.run()) is None
    assert all(parameter.grad.is_meta for parameter in run.model.parameters())


def test_losses_that_are_checked_late_give_the_same_log_and_name_the_update_that_diverged(surrogate, monkeypatch):
    at_once = losses(trainer(surrogate()))
    monkeypatch.setattr("fnotool.training.loop.trainer._MOST_UNCHECKED", {})
    torch.manual_seed(0)
    late = trainer(surrogate())
    assert losses(late) == at_once
    late.position.updates = 3
    updates = late.run()
    next(updates)
    late.model.network.lift.weight.data.fill_(torch.nan)
    next(updates)
    with pytest.raises(fnotool.UserError, match="diverged at update 5"):
        late.state()


@CUDA
@EVERY_KIND
@pytest.mark.parametrize("optimizer", ["adam", "soap"])
def test_training_on_cuda_follows_the_cpu(surrogate, settings, optimizer):
    runs = []
    for device in ("cpu", "cuda"):
        torch.manual_seed(0)
        runs.append(losses(trainer(surrogate(**settings), optimizer, device)))
    assert runs[1] == pytest.approx(runs[0], rel=0.02)


@CUDA
@EVERY_KIND
def test_an_update_on_cuda_does_not_wait(surrogate, settings):
    updates = trainer(surrogate(**settings), device="cuda").run()
    next(updates)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert next(updates) is None
    finally:
        torch.cuda.set_sync_debug_mode("default")


@CUDA
@EVERY_KIND
@pytest.mark.filterwarnings("ignore:.*outside the training range")
def test_a_rollout_by_cuda_graphs_equals_the_plain_one(surrogate, settings):
    model, past, inputs = surrogate(**settings).cuda().eval(), torch.randn(3, 2, 2, 12, 10), torch.randn(3, 1, 12, 10)
    expected = rollout(model, past.cuda(), inputs.cuda(), 20).cpu()
    assert_close(fnotool.rollout(model, past, 20, inputs), expected, atol=1e-3, rtol=1e-3)


@CUDA
def test_the_upscaler_on_cuda_is_within_a_level_of_the_cpu(photo):
    pictures = [fnotool.upscale(photo, 2, fnotool.load("upscaler", device)) for device in ("cpu", "cuda")]
    first, second = (torch.tensor(list(picture.tobytes())).float() for picture in pictures)
    assert (first - second).abs().mean() < 1
