import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from fnotool.layers.fourier_blocks import PaperBlock, ResidualBlock
from fnotool.layers.spectral_kernels import DynamicKernel, InteractionKernel, StaticKernel
from fnotool.spectral import fourier_basis

KERNELS = pytest.mark.parametrize(
    "kernel",
    [
        lambda modes: StaticKernel(4, modes),
        lambda modes: StaticKernel(4, modes, "corners"),
        lambda modes: DynamicKernel(4, modes, gain=100),
        lambda modes: DynamicKernel(4, modes, gain=1, form="smooth"),
        lambda modes: InteractionKernel(4, modes),
        lambda modes: StaticKernel(4, (*modes[:-1], 70)),
    ],
    ids=["symmetric", "corners", "dynamic", "smooth", "interaction", "fft"],
)
GRIDS = pytest.mark.parametrize("grid", [(12,), (10, 13), (4, 5), (6, 5, 7)])


def linear(layer, x):
    return F.linear(x.movedim(1, -1), layer.weight, layer.bias).movedim(-1, 1)


def assert_same_values_and_gradients(block, plain, grid):
    v = (torch.randn(2, 4, *grid).double() + 3).requires_grad_()
    probe, basis = torch.randn_like(v), fourier_basis(grid, block.kernel.modes, v.dtype)
    fast, slow = block(v, basis), plain(v)
    assert_close(fast, slow)
    with torch.no_grad():
        assert_close(block(v, basis), slow)
    assert_close(*(torch.autograd.grad(y, [v, *block.parameters()], probe, retain_graph=True) for y in (fast, slow)))
    slopes = (torch.autograd.grad(y, v, probe, create_graph=True)[0] for y in (fast, slow))
    assert_close(*(torch.autograd.grad(slope, v, probe) for slope in slopes))


@KERNELS
@GRIDS
@pytest.mark.parametrize(("norm", "gelu"), [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("remade", [False, True])
def test_paper_block_equals_the_plain_formula(kernel, grid, norm, gelu, remade, monkeypatch):
    monkeypatch.setattr("fnotool.layers.fused.remakes", lambda *_: remade)
    monkeypatch.setattr("fnotool.base.matmul._suits_the_processor", lambda: remade)
    block = PaperBlock(4, kernel((3,) * len(grid)), norm, gelu).double()
    n = F.instance_norm if norm else lambda x: x

    def plain(v):
        v = F.gelu(v) if gelu else v
        hidden = F.gelu(linear(block.first, n(block.kernel(n(v)))))
        return linear(block.second, hidden) + linear(block.skip, v)

    assert_same_values_and_gradients(block, plain, grid)


@KERNELS
@GRIDS
@pytest.mark.parametrize("gate", ["product", "gated", "bounded"])
def test_residual_block_equals_the_plain_formula(kernel, grid, gate):
    block = ResidualBlock(4, kernel((3,) * len(grid)), gate).double()

    def plain(v):
        a, b = (linear(s, block.kernel(v)) + linear(local, v) for s, local in zip(block.spectral, block.local))
        return v + linear(block.out, {"product": a, "gated": F.gelu(a), "bounded": a.tanh()}[gate] * b)

    assert_same_values_and_gradients(block, plain, grid)
