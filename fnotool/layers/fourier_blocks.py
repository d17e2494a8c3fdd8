"""The layers of an FNO: a spectral kernel with the pointwise maps around it. They map (B, C, *grid) to the same.

Each `forward` is the formula. It hands over to `_fused`, which gives the same in fewer passes, unless a hook waits on
one of the block's parts.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fnotool.base.devices import full_precision
from fnotool.base.matmul import matmul
from fnotool.layers.fused import EPSILON, activate, instance_norm, join
from fnotool.layers.hooks import has_hooks
from fnotool.layers.pointwise import Pointwise, affine, from_rows, to_rows
from fnotool.layers.reuse import reused
from fnotool.layers.spectral_kernels import StaticKernel
from fnotool.layers.stencil import Stencil
from fnotool.spectral import FourierBasis


class PaperBlock(nn.Module):
    """The paper has a GELU between blocks, so with `gelu` a block begins with one."""

    def __init__(self, width: int, kernel: StaticKernel, norm: bool, gelu: bool) -> None:
        super().__init__()
        self.kernel, self.norm, self.gelu = kernel, norm, gelu
        self.first, self.second, self.skip = (Pointwise(width, width) for _ in range(3))

    def forward(self, v: Tensor, basis: FourierBasis) -> Tensor:
        if not has_hooks(self.kernel, self.first, self.second, self.skip):
            return from_rows(self._fused(to_rows(v), basis), basis.grid)
        v = F.gelu(v) if self.gelu else v
        far = self._normalised(self.kernel(self._normalised(v), basis))
        return self.second(F.gelu(self.first(far))) + self.skip(v)

    def _normalised(self, v: Tensor) -> Tensor:
        return F.instance_norm(v, eps=EPSILON) if self.norm else v

    @reused
    def _weights(self, basis: FourierBasis) -> tuple[Tensor, Tensor, Tensor]:
        joined = torch.column_stack([self.second.weight, self.skip.weight, self.second.bias + self.skip.bias])
        return self.first.weight, self.first.bias[:, None, None] * basis.constant, joined

    def _fused(self, rows: Tensor, basis: FourierBasis) -> Tensor:
        """The second norm and `first` act on the coordinates in the kept modes, which are far fewer than the points."""
        v, (first, first_bias, joined) = activate(rows, self.gelu), self._weights(basis)
        with full_precision(rows):
            spectrum = basis.analyse(instance_norm(v, basis.grid) if self.norm else v.rows)
            c = basis.coordinates(self.kernel.convolve(spectrum), mean=not self.norm)
            if self.norm:
                c = c * ((c * c).sum(2, keepdim=True) + EPSILON).rsqrt()
            c = matmul(first, c.flatten(1)).view(c.shape) + first_bias
        return join(c, v, joined, basis)


GATES: dict[str, Callable[[Tensor], Tensor]] = {"product": lambda a: a, "gated": F.gelu, "bounded": torch.tanh}
"""The plain product suits equations with a quadratic term, and the others suit the rest."""


def _stacked(layers: nn.ModuleList, name: str) -> Tensor:
    return torch.cat([layer.get_parameter(name) for layer in layers])


class ResidualBlock(nn.Module):
    """`v + W (gate(a) * b)`, where a and b are each linear in K(v) and v."""

    def __init__(self, width: int, kernel: StaticKernel, gate: str, stencil: tuple[bool, ...] | None = None) -> None:
        """With `stencil`, which says for each axis whether it is periodic, a and b also read v's neighbours."""
        super().__init__()
        self.kernel, self._gate = kernel, GATES[gate]
        self.spectral = nn.ModuleList(Pointwise(width, width, bias=bool(stencil is None)) for _ in range(2))
        self.local = nn.ModuleList(Pointwise(width, width, bias=False) for _ in range(2 * (stencil is None)))
        self.stencil = Stencil(width, 2 * width, stencil) if stencil else None
        self.out = Pointwise(width, width)

    def forward(self, v: Tensor, basis: FourierBasis) -> Tensor:
        if not has_hooks(self.kernel, self.spectral, self.local, self.out):
            return from_rows(self._fused(to_rows(v), basis), basis.grid)
        far = self.kernel(v, basis)
        near = self.stencil(v).chunk(2, dim=1) if self.stencil else [layer(v) for layer in self.local]
        a, b = (layer(far) + part for layer, part in zip(self.spectral, near))
        return v + self.out(self._gate(a) * b)

    @reused
    def _weights(self) -> tuple[Tensor, Tensor, Tensor]:
        weight = _stacked(self.spectral, "weight")
        if not self.stencil:
            weight = torch.column_stack([weight, _stacked(self.local, "weight"), _stacked(self.spectral, "bias")])
        return weight, self.out.weight, self.out.bias[:, None]

    def _fused(self, v: Tensor, basis: FourierBasis) -> Tensor:
        weight, out, out_bias = self._weights()
        far = basis.synthesise(basis.coordinates(self.kernel.convolve(basis.analyse(v))))
        if self.stencil:
            both = matmul(weight, far).add_(to_rows(self.stencil(from_rows(v, basis.grid))))
        else:
            both = affine(weight, far, v)
        a, b = both.chunk(2)
        return v + matmul(out, self._gate(a) * b).add_(out_bias)


FourierBlock = PaperBlock | ResidualBlock
