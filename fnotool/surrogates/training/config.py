"""The settings for training a surrogate."""

from itertools import pairwise
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from fnotool.base.settings import Settings
from fnotool.simulations.calendar import Cycle
from fnotool.simulations.domain import Reflection


class Stage(Settings):
    """From `begin`, a share of the budget, train on windows of `unroll` substeps that start at random frames."""

    begin: float = Field(0.0, ge=0, lt=1)
    unroll: PositiveInt = 1
    batch_size: PositiveInt | None = None  # Fewer samples than train.batch_size.
    noise: NonNegativeFloat = 0.0  # The most on the frames that go in, in each field's standard deviations.
    early: float = Field(1.0, ge=1)  # A window starts at a uniform draw to this power, which favours the first frames.
    grid: PositiveInt | None = None  # Thin each periodic axis, down to this many points.


class FieldTaskConfig(Settings):
    """Without `stages`, every update unrolls the whole horizon from `start`, as in the DSFNO paper."""

    name: Literal["steady", "forecast"]
    outputs: tuple[str, ...] | None = Field(None, min_length=1)
    clock: tuple[Cycle, ...] = ()  # Tell the model the time of day, or of year.
    periodic: tuple[bool, ...] | None = None
    history: PositiveInt = 1
    start: PositiveInt | None = None
    horizon: PositiveInt | None = None
    frame_stride: PositiveInt = 1  # Use only every such frame. The other counts are of the frames that are used.
    background: float | None = None  # A level that swells the truth's norm: also score with it taken off.
    loss: Literal["relative", "standardized"] = "relative"
    stages: tuple[Stage, ...] = ()
    points: PositiveInt | None = None  # Of a mesh with more, each update sees a random choice of so many.
    mixed_precision: bool = False  # bfloat16 outside the transforms. It rounds at 0.4%, so precise models lose.
    symmetries: bool = False  # Those of the equation that generates the data.
    moves: tuple[Reflection, ...] = ()  # Further ones: each an axis to mirror, or two to exchange.
    average: tuple[Reflection, ...] = ()  # Outside training, predictions are means over these and their products.
    keep_mean: tuple[str, ...] = ()  # Fields whose mean over the grid is conserved. The network still sees it.
    choose: bool = False  # Held-out rollouts decide between the network, the simple models and a blend.
    trials: tuple[dict[str, Any], ...] = ()  # Changes to `task` and `model`. Each is kept if it helps in a short run.

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.start is not None and self.start < self.history:
            raise ValueError(f"start ({self.start}) leaves no room for a history of {self.history} frames")
        begins = [stage.begin for stage in self.stages]
        if begins and (begins[0] != 0 or any(a >= b for a, b in pairwise(begins))):
            raise ValueError("the stages' `begin` must start at 0 and rise")
        return self
