"""Faults that PyTorch has on other devices, systems and versions, as far as a CPU under Linux can stand in for them."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from fnotool.base import matmul
from fnotool.base.devices import send
from fnotool.base.presets import parse_overrides
from fnotool.layers import fused
from fnotool.models import MODELS
from fnotool.pictures.layers.attention import LocalGalerkinAttention
from fnotool.training.train import Request, train


def gradients(model, x):
    return torch.autograd.grad(model(x).square().sum(), list(model.parameters()))


def test_off_the_cpu_pooling_gets_contiguous_input(monkeypatch):
    pool, given = F.avg_pool2d, []
    monkeypatch.setattr(F, "avg_pool2d", lambda x, *a, **k: given.append(x.is_contiguous()) or pool(x, *a, **k))
    LocalGalerkinAttention(4).to("meta")(torch.empty(2, 4, 20, 20, device="meta"))
    assert given == [True, True]


@pytest.mark.parametrize(("device", "calls"), [("mps", [{}]), ("cuda", ["pinned", {"non_blocking": True}])])
def test_only_a_pinned_copy_to_cuda_is_not_waited_for(device, calls):
    made = []
    x = SimpleNamespace(is_cpu=True, pin_memory=lambda: made.append("pinned") or x, to=lambda _, **k: made.append(k))
    send(x, torch.device(device))
    assert made == calls


class ConjugateProducts(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if "mm" in func.overloadpacket.__name__:
            self.count += any(isinstance(x, torch.Tensor) and x.is_conj() for x in args)
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("settings", [{}, {"weights": "smooth", "block": "gated", "mirror": True, "periodic": False}])
def test_as_on_mps_no_lazy_conjugate_reaches_a_product(surrogate, monkeypatch, settings):
    model, x = surrogate(dynamic=(0,), **settings).double(), torch.randn(2, 5, 12, 10).double()
    with ConjugateProducts() as usually:
        expected = gradients(model, x)
    monkeypatch.setattr(matmul, "_MISREADS_CONJUGATES", {"cpu"})
    with ConjugateProducts() as by_parts:
        assert_close(gradients(model, x), expected)
    assert by_parts.count == 0 < usually.count


@pytest.mark.parametrize("gone", ["mkldnn", "aten", "functorch"])
def test_the_plain_path_takes_over_from_a_private_operator_that_has_moved(surrogate, monkeypatch, gone):
    monkeypatch.setattr(matmul, "_suits_the_processor", torch.backends.mkldnn.is_available)
    monkeypatch.setattr(matmul, "_FEWEST_MULTIPLICATIONS", 0)
    monkeypatch.setattr(fused, "_MOST_VALUES_KEPT", 0)
    model, x = surrogate(), torch.randn(2, 5, 12, 10)
    expected = gradients(model, x)
    for module, probe in ((matmul, "_onednn_works"), (fused, "_operators_work")):
        monkeypatch.setattr(module, probe, getattr(module, probe).__wrapped__)
    if gone == "mkldnn":
        monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
    elif gone == "aten":
        monkeypatch.setattr(fused, "aten", SimpleNamespace())
    else:
        monkeypatch.delattr(torch._C, "_are_functorch_transforms_active")
    assert_close(gradients(model, x), expected, atol=1e-4, rtol=1e-4)


def test_a_command_ends_after_the_exit_handlers_and_before_the_interpreter_is_taken_apart():
    """Bindings report their leaks while it is taken apart, as this object does."""
    program = (
        "import atexit, os, sys\nfrom fnotool.cli import app\n"
        "class Leak:\n def __del__(self, write=os.write): write(2, b'leaked')\n"
        "leak = Leak()\n"
        "app._run = lambda _: (atexit.register(print, 'handler', end=''), sys.exit(3))\napp.main()"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (3, "handler", "")


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"difffno", "none"}))
def test_every_network_trains_in_mixed_precision(name, monkeypatch, tmp_path):
    monkeypatch.setattr("fnotool.surrogates.stepper.mixed_precision", lambda _: torch.autocast("cpu", torch.bfloat16))
    np.savez("pairs.npz", a=np.random.default_rng(0).random((2, 16, 16)), u=np.ones((2, 16, 16)))
    small = {"unet": "levels: 1", "cno": "levels: 1", "gno": "kernel_widths: [4]"}.get(name, "")
    (tmp_path / "mine.yaml").write_text(f"task: {{name: steady}}\nmodel: {{name: {name}, width: 8, {small}}}")
    losses = []
    for mixed in ("true", "false"):
        settings = ["data.path=pairs.npz", "data.axes=nxy", "train.epochs=2", f"task.mixed_precision={mixed}"]
        losses.append(
            [record.loss for record in train(Request("mine.yaml", parse_overrides(settings))).folder.records()]
        )
    assert losses[0] == pytest.approx(losses[1], rel=0.05) and losses[0] != losses[1]


def test_windows_s_words_for_a_lack_of_memory_are_recognised(cli, monkeypatch):
    def fail(*_):
        raise RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 68719476736 bytes.")

    monkeypatch.setattr("fnotool.training.store.locate.open_model", fail)
    assert "the memory ran out" in cli("info darcy", code=1).err


def test_on_windows_a_suggested_command_has_windows_s_quotes(cli, monkeypatch):
    np.save("my data.npy", np.ones((3, 4, 5)))
    monkeypatch.setattr("fnotool.base.errors.sys", SimpleNamespace(platform="win32"))
    assert 'import "my data.npy" -o "my data.fields.h5"' in cli("data import -o o.h5", "my data.npy", code=1).err
