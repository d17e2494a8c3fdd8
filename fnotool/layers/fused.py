"""Pointwise layers around a GELU, with their gradients written out. They take rows, as in `layers.pointwise`.

On a CPU these layers wait for memory, so the GELU's output is never kept: making it again for the gradient costs less
than a round trip to main memory.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from fnotool.layers.pointwise import Pointwise, from_rows, to_rows, with_ones
from fnotool.products import product, runs_eagerly_on_cpu

aten = torch.ops.aten

_VALUES_PER_BLOCK = 2**20


def _blocks(rows: Tensor, hidden: int) -> Sequence[Tensor]:
    return rows.chunk(-(-rows.shape[1] * hidden // _VALUES_PER_BLOCK), dim=1)


def _plain_join(hidden: Tensor, rows: Tensor, weight: Tensor) -> Tensor:
    return product(weight, with_ones(F.gelu(hidden), rows))


def _plain_head(rows: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return product(second, product(first, with_ones(rows), gelu=True))


def _head_in_blocks(rows: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The wide tensor is never whole: it is made in blocks that fit the cache."""
    return torch.cat([_plain_head(block, first, second) for block in _blocks(rows, first.shape[0])], dim=1)


def _activated_stack(hidden: Tensor, rows: Tensor) -> Tensor:
    """`with_ones(gelu(hidden), rows)`, with one copy fewer."""
    stack = rows.new_empty(len(hidden) + len(rows) + 1, rows.shape[1])
    activated, copied, ones = stack.split([len(hidden), len(rows), 1])
    aten.gelu.out(hidden, out=activated)
    copied.copy_(rows)
    ones.fill_(1)
    return stack


def _through_gelu(gradient: Tensor, given: Tensor) -> Tensor:
    """In place."""
    return aten.gelu_backward.grad_input(gradient, given, grad_input=gradient)


class _Join(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Tensor, rows: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(hidden, rows, weight)
        return product(weight, _activated_stack(hidden, rows))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        hidden, rows, weight = ctx.saved_tensors
        if torch.is_grad_enabled():  # The gradient is itself to be differentiated.
            return torch.func.vjp(_plain_join, hidden, rows, weight)[1](gradient)
        to_weight = product(gradient, _activated_stack(hidden, rows).T)
        to_hidden, to_skip = product(weight[:, :-1].T, gradient).split([len(hidden), len(rows)])
        return _through_gelu(to_hidden, hidden), to_skip, to_weight


class _Head(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, first: Tensor, second: Tensor) -> Tensor:
        ctx.save_for_backward(rows, first, second)
        return _head_in_blocks(rows, first, second)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        rows, first, second = ctx.saved_tensors
        if torch.is_grad_enabled():
            return torch.func.vjp(_plain_head, rows, first, second)[1](gradient)
        to_given, to_first, to_second = torch.empty_like(rows), torch.zeros_like(first), torch.zeros_like(second)
        back = first[:, :-1].T.contiguous()
        for block, above, target in zip(*(_blocks(x, len(first)) for x in (rows, gradient, to_given))):
            given = with_ones(block)
            hidden = product(first, given)
            below = _through_gelu(product(second.T, above), hidden)
            to_second += product(above, aten.gelu_.default(hidden).T)
            to_first += product(below, given.T)
            target.copy_(product(back, below))
        return to_given, to_first, to_second


def saves_memory(x: Tensor) -> bool:
    """Whether the gradients written here are to be used."""
    return torch.is_grad_enabled() and runs_eagerly_on_cpu(x)


def join(hidden: Tensor, rows: Tensor, weight: Tensor) -> Tensor:
    """`weight @ with_ones(GELU(hidden), rows)`."""
    return _Join.apply(hidden, rows, weight)


def bind_head(first: Pointwise, second: Pointwise) -> Callable[[Tensor], Tensor]:
    """`second(GELU(first(x)))` for (B, C, *grid), at the present weights."""
    widen, narrow, bias = torch.column_stack([first.weight, first.bias]), second.weight, second.bias[:, None]

    def head(x: Tensor) -> Tensor:
        whole = _Head.apply if saves_memory(x) else _head_in_blocks if runs_eagerly_on_cpu(x) else _plain_head
        return from_rows(whole(to_rows(x), widen, narrow) + bias, x.shape[2:])

    return head
