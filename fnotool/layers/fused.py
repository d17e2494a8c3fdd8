"""A network's last two pointwise layers, with a wide GELU between them.

The wide tensor is never whole. It is made in blocks that fit the cache, and made again for the gradient, which
costs less than a round trip to main memory.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from fnotool.layers.pointwise import Pointwise, from_rows, to_rows
from fnotool.products import product, runs_eagerly_on_cpu

_VALUES_PER_BLOCK = 3 * 2**17


def _blocks(rows: Tensor, hidden: int) -> Sequence[Tensor]:
    return rows.chunk(-(-rows.shape[1] * hidden // _VALUES_PER_BLOCK), dim=1)


def _with_ones(rows: Tensor) -> Tensor:
    """The last column of a matrix that multiplies this is a bias."""
    return F.pad(rows, (0, 0, 0, 1), value=1.0)


def _plain(rows: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return product(second, F.gelu(product(first, _with_ones(rows))))


class _InBlocks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, first: Tensor, second: Tensor) -> Tensor:
        ctx.save_for_backward(rows, first, second)
        return torch.cat([_plain(block, first, second) for block in _blocks(rows, len(first))], dim=1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows, first, second = ctx.saved_tensors
        if torch.is_grad_enabled():  # The gradient is itself to be differentiated.
            return torch.func.vjp(_plain, rows, first, second)[1](gradient)
        to_rows, to_first, to_second = torch.empty_like(rows), torch.zeros_like(first), torch.zeros_like(second)
        back = first[:, :-1].T.contiguous()
        for block, above, target in zip(*(_blocks(x, len(first)) for x in (rows, gradient, to_rows))):
            given = _with_ones(block)
            hidden = product(first, given)
            below = product(second.T, above)
            torch.ops.aten.gelu_backward.grad_input(below, hidden, grad_input=below)
            to_second += product(above, torch.ops.aten.gelu_(hidden).T)
            to_first += product(below, given.T)
            target.copy_(product(back, below))
        return to_rows, to_first, to_second


def bind_head(first: Pointwise, second: Pointwise) -> Callable[[Tensor], Tensor]:
    """`second(GELU(first(x)))` for (B, C, *grid), at the present weights."""
    widen, narrow, bias = torch.cat([first.weight, first.bias[:, None]], dim=1), second.weight, second.bias[:, None]

    def head(x: Tensor) -> Tensor:
        return from_rows((_InBlocks.apply if runs_eagerly_on_cpu(x) else _plain)(to_rows(x), widen, narrow) + bias, x)

    return head
