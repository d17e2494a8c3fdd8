"""What a data generator provides."""

from abc import abstractmethod

import numpy as np
from torch import Tensor

from fnotool.config.schema import Settings
from fnotool.formats.well import Layout


class PDE(Settings):
    """An equation with its parameters, a law of initial states, and a solver."""

    name: str

    @abstractmethod
    def layout(self) -> Layout:
        """The fields that `solve` gives."""

    @abstractmethod
    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """One random initial state, (H, W)."""

    @abstractmethod
    def solve(self, initial: Tensor) -> dict[str, Tensor]:
        """The fields for initial states (B, H, W). No sample's result depends on the others in its batch."""

    def symmetry(self, fields: Tensor, rng: np.random.Generator) -> Tensor:
        """The fields (..., *grid) of another solution that is as likely as this one."""
        return fields
