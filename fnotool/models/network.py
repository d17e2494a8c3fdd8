"""What a surrogate needs from the network inside it."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Literal

from torch import Tensor, nn

from fnotool.config.schema import Settings
from fnotool.fields import Problem


class Network(nn.Module):
    """Maps (B, C_in, *grid) to (B, C_out, *grid), in normalised units."""

    def bind(self) -> Callable[[Tensor], Tensor]:
        """This network at its present weights, with any work done that the steps of a rollout can share."""
        return self


class NetworkConfig(Settings):
    """A network, and the settings of the `Surrogate` around it."""

    name: str
    normalize: bool = True
    increment: bool = False
    coordinates: Literal["none", "linear", "natural"] = "none"
    waves: tuple[tuple[int, ...], ...] = ()

    @abstractmethod
    def build(self, channels_in: int, problem: Problem) -> Network: ...
