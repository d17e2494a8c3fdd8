"""What a surrogate does with simulation data."""

import math
from collections.abc import Mapping
from itertools import combinations
from typing import Annotated, Any, Self

import pydantic
from pydantic import NonNegativeInt, PositiveInt, model_validator

from fnotool.base.settings import Settings
from fnotool.simulations.calendar import Calendar, Cycle
from fnotool.simulations.dataset import require_size
from fnotool.simulations.domain import Boundaries, Grid, Reflection
from fnotool.simulations.field import Field
from fnotool.simulations.meshes.mesh import Box


class Shapes(Settings):
    """What building a fitted part of a model needs, before its tensors are read."""

    tensors: dict[str, tuple[NonNegativeInt, ...]]
    settings: dict[str, Annotated[int, pydantic.Field(ge=-4, le=2**27)]]


def leaves_out_the_network(blend: Mapping[str, float]) -> bool:
    """Whether the simple models' shares make up the whole prediction."""
    return math.isclose(sum(blend.values()), 1)


class Problem(Settings):
    """What a surrogate maps to what. A steady problem is one step with no history."""

    inputs: tuple[str, ...]  # The channels that are constant in time.
    outputs: tuple[str, ...] = pydantic.Field(min_length=1)
    forcings: tuple[str, ...] = ()  # Those that vary in time and are given.
    clock: tuple[Cycle, ...] = ()  # The model is told the time of day, or of year.
    fields: tuple[Field, ...] = ()  # What those channels make up. By default each is a scalar.
    history: NonNegativeInt
    start: NonNegativeInt  # The first frame that is predicted when scoring.
    horizon: PositiveInt
    grid: tuple[PositiveInt, ...] = pydantic.Field(min_length=1, max_length=3)
    periodic: tuple[bool, ...]
    boundaries: Boundaries | None = None
    background: float | None = None
    average: tuple[Reflection, ...] = ()  # Predictions are means over these and their products.
    keep_mean: tuple[str, ...] = ()  # The outputs whose mean over the grid a step leaves as it is.
    frame_stride: PositiveInt = 1  # One step spans this many frames of the data.
    time_step: float | None = None
    calendar: Calendar | None = None  # What the time step is counted in.
    units: dict[str, str] = pydantic.Field(default_factory=dict)
    missing: tuple[str, ...] = ()  # The channels that lack some points.
    gaps: tuple[str, ...] = ()  # Those of them that do not always lack the same ones.
    follows: dict[str, str] = pydantic.Field(default_factory=dict)  # An output lacks the points that this one does.
    box: Box | None = None  # Of a problem on meshes, whose `grid` is the most points that one has.
    corner: tuple[float, ...] | None = None  # The first longitude and latitude, of a map.
    spacing: tuple[float, ...] | None = None  # Of the grid, where the data gave coordinates.
    parameters: dict[str, float] = pydantic.Field(default_factory=dict)
    weakest: dict[str, float] = pydantic.Field(default_factory=dict)  # Each channel's least peak in a training frame.
    fitted: dict[str, Shapes] = pydantic.Field(default_factory=dict)  # The simple models beside the network.
    linear: dict[str, float] = pydantic.Field(default_factory=dict)  # The share of each of them in the linear model.
    base: dict[str, float] = pydantic.Field(default_factory=dict)  # In what the network corrects.
    blend: dict[str, float] = pydantic.Field(default_factory=dict)  # In a prediction. The network has the rest.
    interval: Shapes | None = None  # What tells how far off a prediction may be.
    choice: str = ""  # Why that is the blend.
    refitted: bool = False  # The simple models have since been fitted to the validation data too.
    generator: dict[str, Any] | None = None  # The settings of the equation that made the training data, if one did.

    @model_validator(mode="before")
    @classmethod
    def _scalars_by_default(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("fields") or not {"inputs", "outputs"} <= values.keys():
            return values
        outputs = [Field.scalar(name, "state" if values.get("history") else "target") for name in values["outputs"]]
        forcings = [Field.scalar(name, "forcing") for name in values.get("forcings", ())]
        return values | {"fields": [*outputs, *(Field.scalar(name, "static") for name in values["inputs"]), *forcings]}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require_size("the problem", 1, self.start + self.horizon, len(self.channels), self.grid)
        possible = {axes for count in (1, 2) for axes in combinations(range(self.dimensions), count)}
        known = set(self.average) <= possible and len(self.average) <= len(possible)
        if not (known and len(self.periodic) == len(self.grid) and self.history <= self.start):
            raise ValueError("its grid, periodic axes, average, history and start do not fit each other")
        named = sorted(name for field in self.fields for name in field.components)
        if named != sorted(self.inputs + self.outputs + self.forcings):
            raise ValueError("its fields are not its inputs and outputs")
        if not {*self.linear, *self.base, *self.blend} <= self.fitted.keys():
            raise ValueError("it blends a model that it does not hold")
        return self

    @property
    def steady(self) -> bool:
        return self.history == 0

    @property
    def driving(self) -> tuple[str, ...]:
        """The channels that are given anew for each time."""
        return *self.forcings, *(f"{wave} of the time of {cycle}" for cycle in self.clock for wave in ("cos", "sin"))

    @property
    def is_refitted(self) -> bool:
        """Whether predictions have gained from that."""
        return self.refitted and bool(self.blend.keys() & {*self.linear, "coefficients"})

    @property
    def dimensions(self) -> int:
        return len(self.box.sides if self.box else self.grid)

    @property
    def geometry(self) -> tuple[str, ...]:
        """The last of the inputs."""
        return self.box.channels if self.box else ()

    @property
    def stated(self) -> tuple[str, ...]:
        """The inputs that a file holds as fields or parameters."""
        return self.inputs[: len(self.inputs) - len(self.geometry)]

    @property
    def varied(self) -> tuple[str, ...]:
        """The inputs that are parameters."""
        parameters = {name for field in self.fields if field.role == "parameter" for name in field.components}
        return tuple(name for name in self.inputs if name in parameters)

    @property
    def channels(self) -> tuple[str, ...]:
        return self.outputs + self.inputs + self.driving

    @property
    def given(self) -> tuple[str, ...]:
        """The channels that a step reads after its frames. It sees what drives it at its start and at its end."""
        return self.inputs + self.driving + self.driving

    @property
    def read(self) -> tuple[str, ...]:
        return self.history * self.outputs + self.given

    def step_in(self, calendar: Calendar | None) -> float | None:
        """The time step in the units of some data."""
        ours = self.calendar
        return self.time_step * ours.unit / calendar.unit if self.time_step and ours and calendar else self.time_step

    @property
    def domain(self) -> Grid:
        """That of training."""
        return Grid(self.grid, self.periodic, self.boundaries)
