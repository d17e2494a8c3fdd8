"""The layers of an FNO: a spectral kernel with the pointwise maps around it."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fnotool.layers.pointwise import Pointwise, from_rows, to_rows
from fnotool.layers.spectral_kernels import StaticKernel
from fnotool.layers.stencil import Stencil
from fnotool.products import product
from fnotool.spectral import FourierBasis

_EPSILON = 1e-5


def _instance_norm(v: Tensor) -> Tensor:
    """As groups of one, which are several times faster on the CPU."""
    return from_rows(
        F.group_norm(to_rows(v).view(v.shape[1] * v.shape[0], 1, -1), 1, eps=_EPSILON).view(v.shape[1], -1), v
    )


class FourierBlock(nn.Module, ABC):
    """(B, C, *grid) -> (B, C, *grid)."""

    def __init__(self, kernel: StaticKernel) -> None:
        super().__init__()
        self.kernel = kernel

    @abstractmethod
    def bind(self, basis: FourierBasis) -> Callable[[Tensor], Tensor]:
        """The block on one grid at its present weights, with the work done that any number of calls can share."""

    def kernel_input(self, v: Tensor, basis: FourierBasis) -> Tensor:
        return basis.forward(v)


class PaperBlock(FourierBlock):
    """`GELU(L2(GELU(L1(N(K(N(v)))))) + Skip(v))`, where N is instance normalisation or nothing.

    The second N and L1 are applied in the kept modes, which are far fewer than the points. There N is a zeroed mean
    mode and a scale, whose variance follows from Parseval's theorem.
    """

    def __init__(self, width: int, kernel: StaticKernel, norm: bool, last: bool) -> None:
        super().__init__(kernel)
        self.norm, self.last = norm, last
        self.first, self.second, self.skip = (Pointwise(width, width) for _ in range(3))

    def kernel_input(self, v: Tensor, basis: FourierBasis) -> Tensor:
        return basis.forward(_instance_norm(v) if self.norm else v)

    def bind(self, basis: FourierBasis) -> Callable[[Tensor], Tensor]:
        convolve, second, skip = self.kernel.bind(), self.second.weight, self.skip.weight
        first, first_bias = self.first.weight.T.to(basis.constant.dtype), basis.constant * self.first.bias
        bias, kept = (self.second.bias + self.skip.bias)[:, None], 1 - basis.constant * self.norm

        def block(v: Tensor) -> Tensor:
            spectrum = convolve(self.kernel_input(v, basis))
            if self.norm:
                spectrum = spectrum * (basis.variance(spectrum) + _EPSILON).rsqrt().to(spectrum.dtype)
            hidden = F.gelu(basis.inverse(torch.addcmul(first_bias, spectrum @ first, kept)))
            z = product(second, to_rows(hidden)).add_(product(skip, to_rows(v))).add_(bias)
            return from_rows(z if self.last else F.gelu(z), v)

        return block


GATES: dict[str, Callable[[Tensor], Tensor]] = {"product": lambda a: a, "gated": F.gelu, "bounded": torch.tanh}
"""The plain product suits equations with a quadratic term, and the others suit the rest."""


class ResidualBlock(FourierBlock):
    """`v + W (gate(a) * b)`, where a and b are each linear in K(v) and v."""

    def __init__(self, width: int, kernel: StaticKernel, gate: str, stencil: tuple[bool, ...] | None = None) -> None:
        """With `stencil`, which says for each axis whether it is periodic, a and b also read v's neighbours."""
        super().__init__(kernel)
        self._gate = GATES[gate]
        self.spectral = nn.ModuleList(Pointwise(width, width, bias=bool(stencil is None)) for _ in range(2))
        self.local = nn.ModuleList(Pointwise(width, width, bias=False) for _ in range(2 * (stencil is None)))
        self.stencil = Stencil(width, 2 * width, stencil) if stencil else None
        self.out = Pointwise(width, width)

    def bind(self, basis: FourierBasis) -> Callable[[Tensor], Tensor]:
        convolve, gate, stencil = self.kernel.bind(), self._gate, self.stencil
        spectral = [layer.get_parameter("weight") for layer in self.spectral]
        local = [
            (a.get_parameter("weight"), b.get_parameter("bias")[:, None]) for a, b in zip(self.local, self.spectral)
        ]
        out, out_bias = self.out.weight, self.out.bias[:, None]

        def block(v: Tensor) -> Tensor:
            rows, far = to_rows(v), to_rows(basis.inverse(convolve(basis.forward(v))))
            if stencil:
                near = [to_rows(part) for part in stencil(v).chunk(2, dim=1)]
            else:
                near = [product(weight, rows).add_(bias) for weight, bias in local]
            a, b = (product(weight, far).add_(part) for weight, part in zip(spectral, near))
            return from_rows(rows + product(out, gate(a) * b).add_(out_bias), v)

        return block
