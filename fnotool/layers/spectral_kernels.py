"""The spectral kernels of FNO and DSFNO, in 1 to 3 dimensions.

A kernel acts on spectra (*band, B, C) from `fnotool.spectral`. Its parameters are real; `assemble` turns them
into complex matrices, once for as many calls as the caller likes, and nothing is cached on the module.
"""

import math
from functools import reduce
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fnotool.spectral import fourier_basis, wavenumbers

Shape = tuple[int, ...]


class SymmetricWeight(nn.Module):
    """R[k] with R[-k] = conj(R[k]), held as one real C x C block for each k in the cube |k_i| < modes_i.

    Of each pair k and -k, the block of the one in the band holds the real part and the other the imaginary part.
    """

    _real: Tensor
    _imaginary: Tensor
    _sign: Tensor

    def __init__(self, width: int, modes: Shape) -> None:
        super().__init__()
        self.modes = modes
        cube = tuple(2 * k - 1 for k in modes)
        count = math.prod(cube)
        # Numbered with the last axis slowest, -k is as far from the end as k is from the start.
        number = torch.arange(count).view(cube[::-1]).permute(*reversed(range(len(cube))))
        band = number[..., modes[-1] - 1 :]
        self.register_buffer("_real", torch.maximum(band, count - 1 - band), persistent=False)
        self.register_buffer("_imaginary", count - 1 - self._real, persistent=False)
        self.register_buffer("_sign", (band - count // 2).sign()[..., None, None], persistent=False)
        # The authors' law: the mean mode, the rest of its plane and all other modes each have their own fan-in.
        plane = count // cube[-1]
        distance = (torch.arange(count) - count // 2).abs()
        blocks = torch.where(distance > plane // 2, (count - plane) // 2, plane // 2).masked_fill(distance == 0, 1)
        self.blocks = nn.Parameter((2 * torch.rand(count, width, width) - 1) / (width * blocks.view(-1, 1, 1)).sqrt())

    def forward(self) -> Tensor:
        """Complex (*band, C_in, C_out)."""
        real, imaginary = (
            self.blocks.index_select(0, index.flatten()).unflatten(0, index.shape)
            for index in (self._real, self._imaginary)
        )
        return torch.complex(real, imaginary * self._sign)


class CornerWeight(nn.Module):
    """Li et al.'s form: unconstrained matrices for -k <= p < k on each axis but the last."""

    def __init__(self, width: int, modes: Shape) -> None:
        super().__init__()
        self.modes = (*(k + 1 for k in modes[:-1]), modes[-1])
        self._corners = (*(2 * k for k in modes[:-1]), modes[-1])
        self.blocks = nn.Parameter(torch.rand(2 * math.prod(self._corners), width, width) / width**2)

    def forward(self) -> Tensor:
        """Complex (*band, C_in, C_out), which is zero where p = +k."""
        parts = F.pad(self.blocks.unflatten(0, (2, *self._corners)), (0, 0) * 3 + (0, 1) * (len(self.modes) - 1))
        return torch.complex(*parts)


class StaticKernel(nn.Module):
    """FNO's convolution: a channel mix for each kept mode."""

    def __init__(self, width: int, modes: Shape, symmetric: bool = True) -> None:
        super().__init__()
        self.weight = (SymmetricWeight if symmetric else CornerWeight)(width, modes)
        self.modes = self.weight.modes

    def assemble(self) -> list[Tensor]:
        return [self.weight()]

    def convolve(self, spectrum: Tensor, weights: list[Tensor]) -> Tensor:
        """(*band, B, C) -> (*band, B, C), with the `weights` that `assemble` gave."""
        return spectrum @ weights[0]

    def effective_kernel(self, spectrum: Tensor) -> Tensor:
        """The matrices that each sample of `spectrum` meets: (*band, B, C_in, C_out)."""
        return self.weight().unsqueeze(-3).expand(*spectrum.shape, -1)

    def forward(self, field: Tensor) -> Tensor:
        """(B, C, *grid) -> (B, C, *grid), on any grid."""
        basis = fourier_basis(tuple(field.shape[2:]), self.modes, field.dtype, field.device)
        return basis.inverse(self.convolve(basis.forward(field), self.assemble()))


Mixing = Literal["factored", "dense", "none"]
"""How the generator mixes modes: along each axis in turn, by one matrix over all of them, or not at all."""


class DynamicKernel(StaticKernel):
    """DSFNO's convolution, as its authors released it: `Z (1 + G)` with `Z = V R` and `G = (A^T Z D) S`.

    Their transform sums over the grid, so their G grows with the number of points. Here the transform is a mean
    and G is multiplied by a fixed `gain`: with the number of points of the training grid, this is their layer on
    that grid and the same function on every other.
    """

    def __init__(self, width: int, modes: Shape, gain: float, mixing: Mixing = "factored") -> None:
        super().__init__(width, modes)
        self.gain = gain
        self.generator = SymmetricWeight(width, modes)
        factors = [torch.rand(2, width, len(p), len(p)) / k for p, k in zip(wavenumbers(modes), modes)]
        if mixing == "dense":  # It starts as the map that the factors would be.
            dense = torch.stack([reduce(torch.kron, channel) for channel in zip(*(torch.complex(*f) for f in factors))])
            factors = [torch.stack([dense.real, dense.imag])]
        self.factors = nn.ParameterList([] if mixing == "none" else factors)

    def assemble(self) -> list[Tensor]:
        return [
            self.weight(),
            self.generator() * self.gain,
            *(torch.complex(*parts) for parts in self.factors),
        ]

    def _gate(self, product: Tensor, weights: list[Tensor]) -> Tensor:
        """G, from Z."""
        _, generator, *factors = weights
        if not factors:
            return product @ generator
        mixed = product.movedim(-1, 0).contiguous()  # (C, *band, B)
        for factor in factors:  # Each mixes the first axis of the band and leaves it last.
            mixed = mixed.view(*factor.shape[:2], -1).mT @ factor
        *band, batch, width = product.shape
        return mixed.view(width, batch, *band).movedim((1, 0), (-2, -1)).contiguous() @ generator

    def convolve(self, spectrum: Tensor, weights: list[Tensor]) -> Tensor:
        product = super().convolve(spectrum, weights)
        return torch.addcmul(product, product, self._gate(product, weights))

    def effective_kernel(self, spectrum: Tensor) -> Tensor:
        weights = self.assemble()
        return super().effective_kernel(spectrum) * (1 + self._gate(spectrum @ weights[0], weights)).unsqueeze(-2)


class InteractionKernel(DynamicKernel):
    """The ablation in which modes interact but nothing depends on the input: `Z + G`, which is linear."""

    def __init__(self, width: int, modes: Shape, mixing: Mixing = "factored") -> None:
        super().__init__(width, modes, 1.0, mixing)

    def convolve(self, spectrum: Tensor, weights: list[Tensor]) -> Tensor:
        product = spectrum @ weights[0]
        return product + self._gate(product, weights)

    def effective_kernel(self, spectrum: Tensor) -> Tensor:
        """R alone, since the rest moves energy between modes and so is no convolution."""
        return StaticKernel.effective_kernel(self, spectrum)
