import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from fnotool.base import matmul
from fnotool.layers import fused
from fnotool.layers.pointwise import Pointwise


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this PyTorch has no oneDNN")
@pytest.mark.parametrize("turned", [(False, False), (False, True), (True, False), (True, True)])
@pytest.mark.parametrize("sizes", [(7, 13, 501), (501, 24, 1), (1, 1, 9)])
def test_onednn_gives_the_product_and_its_two_derivatives(monkeypatch, sizes, turned):
    monkeypatch.setattr(matmul, "_suits_the_processor", lambda: True)
    monkeypatch.setattr(matmul, "_FEWEST_MULTIPLICATIONS", 0)
    shapes = zip((sizes[:2], sizes[1:]), turned)
    a, b = ((torch.randn(shape[::-1]).T if turn else torch.randn(shape)).requires_grad_() for shape, turn in shapes)
    assert "_Matmul" in matmul.matmul(a, b).grad_fn.name()

    with torch.no_grad():
        assert_close(matmul.matmul(a, b, gelu=True), F.gelu(a @ b))

    def derivatives(multiply):
        first = torch.autograd.grad(multiply(a, b).sin().mean(), (a, b), create_graph=True)
        return multiply(a, b), *first, *torch.autograd.grad(first[0].square().sum(), (a, b))

    assert_close(derivatives(matmul.matmul), derivatives(torch.mm), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("remade", [False, True])
def test_the_head_in_blocks_equals_the_plain_formula(monkeypatch, remade):
    monkeypatch.setattr(fused, "_VALUES_PER_BLOCK", 100)
    monkeypatch.setattr(fused, "remakes", lambda *_: remade)
    first, second = Pointwise(3, 12).double(), Pointwise(12, 2).double()
    x = torch.randn(2, 3, 5, 7).double().requires_grad_()
    given = [x, *first.parameters(), *second.parameters()]
    hidden = F.gelu(F.linear(x.movedim(1, -1), first.weight, first.bias))
    fast, slow = fused.perceptron_head(x, first, second), F.linear(hidden, second.weight, second.bias).movedim(-1, 1)
    assert_close(fast, slow)
    assert_close(*(torch.autograd.grad(y.sin().sum(), given) for y in (fast, slow)))
    assert torch.autograd.gradgradcheck(lambda x: fused.perceptron_head(x, first, second), x[:1, :, :2])
