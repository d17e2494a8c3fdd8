"""Matrix products by the faster of the two libraries in PyTorch's CPU builds.

PyTorch multiplies float32 matrices with MKL, which leaves the wide registers of AMD's processors unused. oneDNN uses
them, and is about twice as fast there once a product is large enough to pay for the call.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from fnotool.base.devices import cpu_offers

_FEWEST_MULTIPLICATIONS = 15 * 10**5
_MISREADS_CONJUGATES = {"mps"}


def works(attempt: Callable[[], bool]) -> bool:
    """Whether a private operator is still there, and gives what `attempt` expects of it."""
    try:
        with torch.device("cpu"), torch.no_grad():
            return attempt()
    except (AttributeError, RuntimeError, TypeError):
        return False


@cache
def _suits_the_processor() -> bool:
    facts = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and "AMD" in facts["cpu_name"] and cpu_offers("avx512_f")


@cache
def _onednn_works() -> bool:
    x = torch.linspace(-1, 1, 4, dtype=torch.float32, device="cpu").view(2, 2)
    return works(lambda: _by_onednn(x, x, gelu=True).allclose(F.gelu(x @ x), atol=1e-6))


def runs_eagerly_on_cpu(x: Tensor) -> bool:
    """Whether a hand-tuned path may stand in for the plain formula, which tracing, `torch.func` and autocast need."""
    under_torch_func = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)
    return x.is_cpu and not (torch.compiler.is_compiling() or under_torch_func() or torch.is_autocast_enabled("cpu"))


def multiplies_by_mkl(x: Tensor) -> bool:
    """Whether `matmul` is PyTorch's own product on a CPU, at any size."""
    return runs_eagerly_on_cpu(x) and not _suits_the_processor()


def _by_onednn(a: Tensor, b: Tensor, gelu: bool = False) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(a, b.t(), None, "gelu" if gelu else "none", [], "none")


class _Matmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        for_a, for_b = ctx.needs_input_grad
        ctx.save_for_backward(a if for_b else None, b if for_a else None)
        return _by_onednn(a, b)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        a, b = ctx.saved_tensors
        return None if b is None else matmul(gradient, b.T), None if a is None else matmul(a.T, gradient)


def matmul(a: Tensor, b: Tensor, gelu: bool = False) -> Tensor:
    """`a @ b` for two matrices, or its GELU. It is fastest where the rows of `a` are contiguous."""
    tuned = runs_eagerly_on_cpu(a) and a.dtype == torch.float32 and a.numel() * b.shape[1] >= _FEWEST_MULTIPLICATIONS
    if not (tuned and _suits_the_processor() and _onednn_works()):
        result = torch.mm(a, b)
    elif torch.is_grad_enabled():
        result = _Matmul.apply(a, b)
    else:
        return _by_onednn(a, b, gelu)
    return F.gelu(result) if gelu else result


def _contiguous(gradient: Tensor | None) -> Tensor | None:
    return gradient if gradient is None else gradient.contiguous()


def complex_matmul(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`. Its gradient multiplies by lazily conjugated views, which MPS misreads, so there it goes by parts."""
    if a.device.type not in _MISREADS_CONJUGATES:
        product = a @ b
        if product.requires_grad and runs_eagerly_on_cpu(product):
            product.register_hook(_contiguous)  # Any other gradient would be multiplied one matrix at a time.
        return product
    return torch.complex(a.real @ b.real - a.imag @ b.imag, a.real @ b.imag + a.imag @ b.real)
