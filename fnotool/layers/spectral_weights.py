"""Ways to hold a channel mix R[k] for each kept mode. The parameters are real."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fnotool.base.devices import full_precision
from fnotool.base.matmul import complex_matmul, runs_eagerly_on_cpu
from fnotool.layers.reuse import reused
from fnotool.spectral import require_band, wavenumbers

Shape = tuple[int, ...]


class SpectralWeight(nn.Module):
    """Multiplies a spectrum (*band, B, C) by `gain` times its matrices."""

    def __init__(self, modes: Shape) -> None:
        super().__init__()
        require_band(modes)
        self.modes = modes

    @abstractmethod
    def matrices(self) -> Tensor:
        """Complex (*band, C_in, C_out)."""

    @reused
    def _scaled(self, gain: float) -> Tensor:
        return self.matrices() if gain == 1 else self.matrices() * gain

    def forward(self, spectrum: Tensor, gain: float = 1.0) -> Tensor:
        return complex_matmul(spectrum, self._scaled(gain))


def _assemble(blocks: Tensor, real: Tensor, imaginary: Tensor, sign: Tensor) -> Tensor:
    return torch.complex(blocks.index_select(0, real), blocks.index_select(0, imaginary).mul_(sign))


class _Assemble(torch.autograd.Function):
    """Gathers the gradient in one tensor, where autograd would fill and add two."""

    @staticmethod
    def forward(ctx: Any, blocks: Tensor, *places: Tensor) -> Tensor:
        ctx.shape, ctx.places = blocks.shape, places
        return _assemble(blocks, *places)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        real, imaginary, sign = ctx.places
        total = gradient.real.new_zeros(ctx.shape).index_add_(0, real, gradient.real.contiguous())
        return total.index_add_(0, imaginary, gradient.imag * sign), None, None, None


class SymmetricWeight(SpectralWeight):
    """R[k] with R[-k] = conj(R[k]), held as one real C x C block for each k in the cube |k_i| < modes_i.

    Of each pair k and -k, the block of the one in the band holds the real part and the other the imaginary part.
    """

    _real: Tensor
    _imaginary: Tensor
    _sign: Tensor

    def __init__(self, width: int, modes: Shape) -> None:
        super().__init__(modes)
        cube = tuple(2 * k - 1 for k in modes)
        count = math.prod(cube)
        # Numbered with the last axis slowest, -k is as far from the end as k is from the start.
        number = torch.arange(count).view(cube[::-1]).permute(*reversed(range(len(cube))))
        band = number[..., modes[-1] - 1 :]
        self.register_buffer("_real", torch.maximum(band, count - 1 - band), persistent=False)
        self.register_buffer("_imaginary", count - 1 - self._real, persistent=False)
        self.register_buffer("_sign", (band - count // 2).sign().reshape(-1, 1, 1), persistent=False)
        # The authors' law: the mean mode, the rest of its plane and all other modes each have their own fan-in.
        plane = count // cube[-1]
        distance = (torch.arange(count) - count // 2).abs()
        blocks = torch.where(distance > plane // 2, (count - plane) // 2, plane // 2).masked_fill(distance == 0, 1)
        self.blocks = nn.Parameter((2 * torch.rand(count, width, width) - 1) / (width * blocks.view(-1, 1, 1)).sqrt())

    def matrices(self) -> Tensor:
        assemble = _Assemble.apply if torch.is_grad_enabled() and runs_eagerly_on_cpu(self.blocks) else _assemble
        return assemble(self.blocks, self._real.flatten(), self._imaginary.flatten(), self._sign).unflatten(
            0, self._real.shape
        )


class CornerWeight(SpectralWeight):
    """Li et al.'s form: unconstrained matrices for -k <= p < k on each axis but the last."""

    def __init__(self, width: int, modes: Shape) -> None:
        super().__init__((*(k + 1 for k in modes[:-1]), modes[-1]))
        self._corners = (*(2 * k for k in modes[:-1]), modes[-1])
        self.blocks = nn.Parameter(torch.rand(2 * math.prod(self._corners), width, width) / width**2)

    def matrices(self) -> Tensor:
        """They are zero where p = +k."""
        parts = F.pad(self.blocks.unflatten(0, (2, *self._corners)), (0, 0) * 3 + (0, 1) * (len(self.modes) - 1))
        return torch.complex(*parts)


@lru_cache(maxsize=2)
@torch.inference_mode(False)
def _responses(modes: Shape, device: torch.device) -> Tensor:
    """The complex functions of k that a `SmoothWeight` combines, in two parts: (2, *band, directions, profiles).

    Directions are harmonics of k / |k| up to the second, profiles are functions of |k|, and one more profile is 1
    at k = 0 alone. Each product is Hermitian, so it takes real fields to real fields.
    """
    k = torch.stack(torch.meshgrid(wavenumbers(modes), indexing="ij")).to(device, torch.float64)
    varying, size = k.any(0), k.norm(dim=0).clamp_min(1)
    unit, share = k / size, size / max(modes)
    pairs = list(combinations_with_replacement(range(len(k)), 2))[:-1]
    directions = [unit[0] ** 0, *(1j * unit), *(2 * (unit[a] * unit[b] - (a == b) / len(k)) for a, b in pairs)]
    blurs = [(-((share * sharpness) ** 2)).clamp_min(-30).exp() for sharpness in (2, 4, 8)]
    profiles = [4 * share, 1 / size, size**-2, size**0, share**2, share.clamp_max(1) ** 8, *blurs]
    profiles = [*(profile * varying for profile in profiles), ~varying]
    parts = torch.view_as_real(torch.stack(directions, -1)).movedim(-1, 0)
    return (parts[..., None] * torch.stack(profiles, -1)[..., None, :]).float().contiguous()


class SmoothWeight(SpectralWeight):
    """`R[k] = M diag(r(k))`: one channel mix, then for each channel a sum of a few smooth functions of k.

    Derivatives, inverse Laplacians and diffusion are among these sums. What the strong modes teach then holds for
    the weak ones, and the number of parameters does not grow with the modes.
    """

    _basis: Tensor

    def __init__(self, width: int, modes: Shape) -> None:
        super().__init__(modes)
        responses = _responses(modes, torch.get_default_device())
        self.register_buffer("_basis", responses.flatten(-2), persistent=False)
        self.mix = nn.Parameter(torch.eye(width))
        # Channels start in turn as a derivative, a derivative of a potential, a potential and the identity.
        axes = range(1, len(modes) + 1)
        starts = [*((axis, 0) for axis in axes), *((axis, 1) for axis in axes), (0, 2), (0, 3)]
        sums = torch.zeros(*responses.shape[-2:], width)
        for turn, start in enumerate(starts):
            sums[start][turn :: len(starts)] = 1
        self.sums = nn.Parameter(sums.flatten(0, 1))

    def _response(self) -> Tensor:
        """(*band, 1, C)."""
        with full_precision(self.sums):
            return torch.complex(*(self._basis @ self.sums)).unsqueeze(-2)

    def matrices(self) -> Tensor:
        return self.mix * self._response()

    @reused
    def _factors(self, gain: float) -> tuple[Tensor, Tensor]:
        response = self._response()
        return (self.mix * gain).to(response.dtype), response

    def forward(self, spectrum: Tensor, gain: float = 1.0) -> Tensor:
        mix, response = self._factors(gain)
        return complex_matmul(spectrum, mix) * response


class DiagonalWeight(SmoothWeight):
    """The same with any response: each channel has a number for each mode."""

    def __init__(self, width: int, modes: Shape) -> None:
        SpectralWeight.__init__(self, modes)
        self.mix = nn.Parameter(torch.eye(width))
        k = torch.stack(torch.meshgrid(wavenumbers(modes), indexing="ij")).float()
        self.parts = nn.Parameter(torch.randn(2, k[0].numel(), width) / (1 + k.norm(dim=0).flatten()[:, None] / 2))

    def _response(self) -> Tensor:
        return torch.complex(*self.parts).view(*(len(k) for k in wavenumbers(self.modes)), 1, -1)


Form = Literal["symmetric", "corners", "smooth", "diagonal"]
FORMS: dict[str, Callable[[int, Shape], SpectralWeight]] = {
    "symmetric": SymmetricWeight,
    "corners": CornerWeight,
    "smooth": SmoothWeight,
    "diagonal": DiagonalWeight,
}
