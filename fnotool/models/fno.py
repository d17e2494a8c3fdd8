"""The Fourier neural operator (Li et al., 2021). With a dynamic layer it is DSFNO (Gao et al., 2025)."""

import math
from typing import Literal, Self, cast

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from fnotool.base.errors import UserError
from fnotool.layers.fourier_blocks import FourierBlock, PaperBlock, ResidualBlock
from fnotool.layers.fused import perceptron_head, remakes
from fnotool.layers.padding import Padding, WallPadding, fit
from fnotool.layers.pointwise import Pointwise
from fnotool.layers.reuse import reused
from fnotool.layers.spectral_kernels import DynamicKernel, InteractionKernel, Mixing, StaticKernel
from fnotool.layers.spectral_weights import Form
from fnotool.models.network import Network, NetworkConfig
from fnotool.simulations.meshes.mesh import VOLUME
from fnotool.simulations.problem import Problem
from fnotool.spectral import FourierBasis, PointBasis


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
    weights: Form = "symmetric"
    block: Literal["paper", "product", "gated", "bounded"] = "paper"
    stencil: bool = False  # Blocks also read each point's neighbours, which ties the model to its grid.
    norm: bool = True
    head_ratio: NonNegativeInt = 4
    padding: Padding = 0
    mirror: bool = False  # At the walls, in place of padding.

    @model_validator(mode="after")
    def _dynamic_layers_exist(self) -> Self:
        for layer in self.dynamic:
            if not -self.depth <= layer < self.depth:
                raise ValueError(f"dynamic names layer {layer}, but the layers are 0 to {self.depth - 1}")
        return self

    @model_validator(mode="after")
    def _options_fit(self) -> Self:
        if self.block == "paper" and (self.stencil or self.mirror):
            raise ValueError("the paper's block has no stencil and no mirror; choose another block")
        if self.mirror and self.padding:
            raise ValueError("mirror takes the place of padding; give one of them")
        return self

    def build(self, channels_in: int, problem: Problem) -> "FNO":
        return FNO(self, channels_in, problem)


class FNO(Network):
    graphable = True

    def __init__(self, config: FNOConfig, channels_in: int, problem: Problem) -> None:
        super().__init__()
        width, dimensions = config.width, problem.dimensions
        self._volume = problem.read.index(VOLUME) if problem.box else None
        if problem.box and (config.block == "paper" or config.stencil or config.mirror or config.padding):
            raise UserError("on a mesh, model.block must not be paper, and there is no stencil, mirror or padding")
        modes = (config.modes,) * dimensions if isinstance(config.modes, int) else config.modes
        if len(modes) != dimensions:
            raise UserError(f"model.modes has {len(modes)} entries, but the data has {dimensions} grid axes")
        self.memory = max(1.0, width * config.depth / 80)
        self.kept_on_cpu = 1.0 if config.block != "paper" else 0.3 if remakes(width, problem.grid) else 0.6
        self.any_grid, self._domain, self._mirror = not config.stencil, problem.domain, config.mirror
        self._padding = WallPadding(config.padding, problem.grid, problem.periodic)
        gain = config.dynamic_gain or math.prod(self._padding.padded(problem.grid))
        self.dynamic_layers = sorted({layer % config.depth for layer in config.dynamic})

        def block(layer: int) -> FourierBlock:
            if layer not in self.dynamic_layers:
                kernel = StaticKernel(width, modes, config.weights)
            elif config.input_dependent:
                kernel = DynamicKernel(width, modes, gain, config.mode_mixing, config.weights)
            else:
                kernel = InteractionKernel(width, modes, config.mode_mixing, config.weights)
            if config.block == "paper":
                return PaperBlock(width, kernel, config.norm, gelu=layer > 0)
            return ResidualBlock(width, kernel, config.block, problem.periodic if config.stencil else None)

        self.lift = Pointwise(channels_in - bool(problem.box), width)
        self.blocks = nn.ModuleList(block(layer) for layer in range(config.depth))
        hidden = width * config.head_ratio
        self.head = nn.ModuleList([Pointwise(width, hidden)] if hidden else [])
        self.out = Pointwise(hidden or width, config.channels_out(problem))
        if config.block != "paper":
            for parameter in self.out.parameters():
                nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        if self._volume is None:
            v = self._padding.add(self.lift(x))
            bases = self._bases(v.shape[2:])
        else:  # The volumes depend on how a shape was meshed, so they serve the transform alone.
            before, volumes, after = x.tensor_split([self._volume, self._volume + 1], dim=1)
            v, modes = self.lift(torch.cat([before, after], dim=1)), self.kernels[0].modes
            bases = [PointBasis(before[:, -len(modes) :], volumes[:, 0], modes)] * len(self.blocks)
        for block, basis in zip(self.blocks, bases):
            v = block(v, basis)
        v = fit(v, tuple(x.shape[2:]))
        return perceptron_head(v, cast(Pointwise, self.head[0]), self.out) if self.head else self.out(v)

    @property
    def kernels(self) -> list[StaticKernel]:
        return [cast(FourierBlock, block).kernel for block in self.blocks]

    @reused
    def _bases(self, shape: torch.Size) -> list[FourierBasis]:
        return [self._domain.resized(shape).basis(k.modes, self.lift.weight, self._mirror) for k in self.kernels]
