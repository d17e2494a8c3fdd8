"""The paper's layers on the grid, with their gradients written out. They take rows, as in `layers.pointwise`.

They keep little for the backward pass, and make the rest again. With AVX-512 that costs less than it saves, since twice
as many samples then share each operation. With narrower registers it is slower, and is only done for large samples.
"""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from fnotool.base.devices import cpu_offers
from fnotool.base.matmul import matmul, runs_eagerly_on_cpu, works
from fnotool.layers.hooks import has_hooks
from fnotool.layers.pointwise import Pointwise, affine, from_rows, to_rows, with_ones
from fnotool.layers.reuse import reused
from fnotool.spectral import FourierBasis

aten = torch.ops.aten

EPSILON = 1e-5
_VALUES_PER_BLOCK = 2**20 if cpu_offers("avx512_f") else 2**18
_MOST_VALUES_KEPT = 2**21  # Of one sample in one layer.


def _blocks(rows: Tensor, hidden: int) -> Sequence[Tensor]:
    return rows.chunk(-(-rows.shape[1] * hidden // _VALUES_PER_BLOCK), dim=1)


class Activated(NamedTuple):
    """`rows` is the GELU of `source`, or with `gelu` off is `source` itself."""

    rows: Tensor
    source: Tensor
    gelu: bool


def activate(source: Tensor, gelu: bool) -> Activated:
    return Activated(F.gelu(source) if gelu else source, source, gelu)


def _plain_norm(rows: Tensor, points: int) -> Tensor:
    """As groups of one, which are several times faster on the CPU than instances."""
    return torch.group_norm(rows.reshape(-1, 1, points), 1, eps=EPSILON).view(rows.shape)


def _plain_join(coordinates: Tensor, rows: Tensor, weight: Tensor, basis: FourierBasis) -> Tensor:
    return affine(weight, basis.synthesise(coordinates, gelu=True), rows)


def _plain_head(rows: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return matmul(second, matmul(first, with_ones(rows), gelu=True))


def _head_in_blocks(rows: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The wide tensor is never whole: it is made in blocks that fit the cache."""
    return torch.cat([_plain_head(block, first, second) for block in _blocks(rows, first.shape[0])], dim=1)


def _through_gelu(gradient: Tensor, given: Tensor) -> Tensor:
    """In place."""
    return aten.gelu_backward.grad_input(gradient, given, grad_input=gradient)


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, source: Tensor, gelu: bool, points: int) -> Tensor:
        ctx.gelu, ctx.sizes = gelu, (rows.numel() // points, 1, points, 1)
        groups = rows.contiguous().view(ctx.sizes[:3])
        result, *statistics = aten.native_group_norm.default(groups, None, None, *ctx.sizes, EPSILON)
        ctx.save_for_backward(source, *statistics)
        return result.view(rows.shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        source, *statistics = ctx.saved_tensors
        rows = activate(source, ctx.gelu).rows
        if torch.is_grad_enabled():  # The gradient is itself to be differentiated.
            return *torch.func.vjp(partial(_plain_norm, points=ctx.sizes[2]), rows)[1](gradient), None, None, None
        given = (x.contiguous().view(ctx.sizes[:3]) for x in (gradient, rows))
        only_input = [True, False, False]
        result, *_ = aten.native_group_norm_backward.default(*given, *statistics, None, *ctx.sizes, only_input)
        return result.view(rows.shape), None, None, None


class _Join(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, coordinates: Tensor, rows: Tensor, source: Tensor, gelu: bool, weight: Tensor, basis: FourierBasis
    ) -> Tensor:
        ctx.gelu, ctx.basis = gelu, basis
        ctx.save_for_backward(coordinates, source, weight)
        return _plain_join(coordinates, rows, weight, basis)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        coordinates, source, weight = ctx.saved_tensors
        if torch.is_grad_enabled():
            rows = activate(source, ctx.gelu).rows
            pull_back = torch.func.vjp(partial(_plain_join, basis=ctx.basis), coordinates, rows, weight)[1]
            to_coordinates, to_skip, to_weight = pull_back(gradient)
            return to_coordinates, to_skip, None, None, to_weight, None
        with torch.enable_grad():
            hidden = ctx.basis.synthesise(leaf := coordinates.detach().requires_grad_())
        stack = source.new_empty(weight.shape[1], source.shape[1])
        activated, skipped, ones = stack.split([len(source), len(source), 1])
        aten.gelu.out(hidden, out=activated)
        if ctx.gelu:
            aten.gelu.out(source, out=skipped)
        else:
            skipped.copy_(source)
        ones.fill_(1)
        to_weight = matmul(gradient, stack.T)
        to_hidden, to_skip = matmul(weight[:, :-1].T, gradient).chunk(2)
        (to_coordinates,) = torch.autograd.grad(hidden, leaf, _through_gelu(to_hidden, hidden))
        return to_coordinates, to_skip, None, None, to_weight, None


class _Head(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, first: Tensor, second: Tensor, remade: bool) -> Tensor:
        if remade:
            ctx.save_for_backward(rows, first, second)
            return _head_in_blocks(rows, first, second)
        kept, results = [], []
        for block in _blocks(rows, len(first)):
            kept.append(matmul(first, with_ones(block)))
            results.append(matmul(second, F.gelu(kept[-1])))
        ctx.save_for_backward(rows, first, second, *kept)
        return torch.cat(results, dim=1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, first, second, *kept = ctx.saved_tensors
        if torch.is_grad_enabled():
            return *torch.func.vjp(_plain_head, rows, first, second)[1](gradient), None
        to_given, to_first, to_second = torch.empty_like(rows), torch.zeros_like(first), torch.zeros_like(second)
        back = first[:, :-1].T.contiguous()
        for block, above, target in zip(*(_blocks(x, len(first)) for x in (rows, gradient, to_given))):
            given = with_ones(block)
            hidden = kept.pop(0) if kept else matmul(first, given)
            below = _through_gelu(matmul(second.T, above), hidden)
            to_second += matmul(above, F.gelu(hidden).T)
            to_first += matmul(given, below.T).T
            target.copy_(matmul(back, below))
        return to_given, to_first, to_second, None


@cache
def _operators_work() -> bool:
    """Each private operator above, called as it is there."""

    def attempt() -> bool:
        x, sizes = torch.linspace(-1, 2, 4).view(1, 1, 4), (1, 1, 4, 1)
        normalised, *statistics = aten.native_group_norm.default(x, None, None, *sizes, EPSILON)
        aten.native_group_norm_backward.default(x, x, *statistics, None, *sizes, [True, False, False])
        _through_gelu(aten.gelu.out(x, out=torch.empty_like(x)), x)
        return normalised.allclose(_plain_norm(x, 4))

    return works(attempt)


def remakes(width: int, grid: Sequence[int]) -> bool:
    """Whether a CPU makes the activations of such samples again, or else keeps them."""
    return width * math.prod(grid) > _MOST_VALUES_KEPT or cpu_offers("avx512_f")


def _saves_memory(rows: Tensor, grid: Sequence[int]) -> bool:
    return torch.is_grad_enabled() and runs_eagerly_on_cpu(rows) and remakes(len(rows), grid) and _operators_work()


def instance_norm(v: Activated, grid: Sequence[int]) -> Tensor:
    points = math.prod(grid)
    return _Norm.apply(*v, points) if _saves_memory(v.rows, grid) else _plain_norm(v.rows, points)


def join(coordinates: Tensor, v: Activated, weight: Tensor, basis: FourierBasis) -> Tensor:
    """`weight` times the GELU of the field that has these coordinates, with `v` and a row of ones below it."""
    if _saves_memory(v.rows, basis.grid):
        return _Join.apply(coordinates, *v, weight, basis)
    return _plain_join(coordinates, v.rows, weight, basis)


@reused
def _with_bias(layer: Pointwise) -> Tensor:
    return torch.column_stack([layer.weight, layer.bias])


def perceptron_head(x: Tensor, first: Pointwise, second: Pointwise) -> Tensor:
    """`second(GELU(first(x)))` for (B, C, *grid)."""
    if has_hooks(first, second):
        return second(F.gelu(first(x)))
    given = to_rows(x), _with_bias(first), second.weight
    if not runs_eagerly_on_cpu(x):
        rows = _plain_head(*given)
    elif torch.is_grad_enabled() and _operators_work():
        rows = _Head.apply(*given, remakes(x.shape[1], x.shape[2:]))
    else:
        rows = _head_in_blocks(*given)
    return from_rows(rows + second.bias[:, None], x.shape[2:])
