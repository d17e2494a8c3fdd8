"""The Fourier neural operator (Li et al., 2021). With a dynamic layer it is DSFNO (Gao et al., 2025)."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal, Self

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from fnotool.errors import UserError
from fnotool.fields import Problem
from fnotool.layers.fourier_blocks import FourierBlock, PaperBlock, ResidualBlock
from fnotool.layers.padding import WallPadding, fit
from fnotool.layers.pointwise import Pointwise
from fnotool.layers.spectral_kernels import DynamicKernel, InteractionKernel, Mixing, StaticKernel
from fnotool.models.network import Network, NetworkConfig


class FNOConfig(NetworkConfig):
    """Defaults: the DSFNO paper's Navier-Stokes network, with every layer static."""

    name: Literal["fno"] = "fno"
    width: PositiveInt = 20
    modes: PositiveInt | tuple[PositiveInt, ...] = 12
    depth: PositiveInt = 4
    dynamic: tuple[int, ...] = ()  # Layers, counted from 0, or from -1 for the last.
    dynamic_gain: PositiveFloat | None = None  # None is the authors': the number of points of the training grid.
    mode_mixing: Mixing = "factored"
    input_dependent: bool = True  # Off, the dynamic layers keep only their mixing of modes.
    weights: Literal["symmetric", "corners"] = "symmetric"
    block: Literal["paper", "product", "gated"] = "paper"
    norm: bool = True
    head_ratio: NonNegativeInt = 4
    padding: NonNegativeInt = 0

    @model_validator(mode="after")
    def _dynamic_layers_exist(self) -> Self:
        for layer in self.dynamic:
            if not -self.depth <= layer < self.depth:
                raise ValueError(f"dynamic names layer {layer}, but the layers are 0 to {self.depth - 1}")
        return self

    def build(self, channels_in: int, problem: Problem) -> "FNO":
        return FNO(self, channels_in, problem)


class FNO(Network):
    def __init__(self, config: FNOConfig, channels_in: int, problem: Problem) -> None:
        super().__init__()
        width, dimensions = config.width, len(problem.grid)
        modes = (config.modes,) * dimensions if isinstance(config.modes, int) else config.modes
        if len(modes) != dimensions:
            raise UserError(f"model.modes has {len(modes)} entries, but the data has {dimensions} grid axes")
        self.memory = max(1.0, width * config.depth / 80)
        self._padding = WallPadding(config.padding, problem.grid, problem.periodic)
        gain = config.dynamic_gain or math.prod(self._padding.padded(problem.grid))
        self.dynamic_layers = sorted({layer % config.depth for layer in config.dynamic})

        def block(layer: int) -> FourierBlock:
            if layer not in self.dynamic_layers:
                kernel = StaticKernel(width, modes, config.weights == "symmetric")
            elif config.input_dependent:
                kernel = DynamicKernel(width, modes, gain, config.mode_mixing)
            else:
                kernel = InteractionKernel(width, modes, config.mode_mixing)
            if config.block == "paper":
                return PaperBlock(width, kernel, config.norm, last=layer == config.depth - 1)
            return ResidualBlock(width, kernel, gated=config.block == "gated")

        self.lift = Pointwise(channels_in, width)
        self.blocks = nn.ModuleList(block(layer) for layer in range(config.depth))
        hidden = width * config.head_ratio
        self.head = nn.Sequential(Pointwise(width, hidden), nn.GELU()) if hidden else nn.Sequential()
        self.out = Pointwise(hidden or width, len(problem.outputs))
        if config.block != "paper":
            for parameter in self.out.parameters():
                nn.init.zeros_(parameter)

    def _assemble(self) -> list[list[Tensor]]:
        return [block.kernel.assemble() for block in self.blocks if isinstance(block, FourierBlock)]

    def bind(self) -> Callable[[Tensor], Tensor]:
        return partial(self, weights=self._assemble())

    def forward(self, x: Tensor, weights: list[list[Tensor]] | None = None) -> Tensor:
        v = self._padding.add(self.lift(x))
        for block, kernel_weights in zip(self.blocks, weights or self._assemble()):
            v = block(v, kernel_weights)
        return self.out(self.head(fit(v, tuple(x.shape[2:]))))
