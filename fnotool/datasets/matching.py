"""Relating the fields in a file to a surrogate's problem."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fnotool.errors import UserError
from fnotool.fields import FieldSet, Problem, Samples, describe_grid

_SAMPLES_INSPECTED = 64


def find_periodic(fields: FieldSet) -> tuple[bool, ...]:
    """What the file states; else the axes on which every field is as smooth across the ends as next to them."""
    if fields.periodic is not None:
        return fields.periodic
    rows = range(min(fields.samples, _SAMPLES_INSPECTED))
    groups = [fields.read([name], rows, fields.frames if name in fields.evolving else 1) for name in fields.names]
    return tuple(all(_wraps(values.movedim(3 + axis, 0)) for values in groups) for axis in range(len(fields.grid)))


def _wraps(values: Tensor) -> bool:
    """Compares second differences along the first axis, which show a jump or a kink at the ends."""
    if len(values) < 6:
        return False
    seam = torch.cat([values[-4:], values[:4]]).double()
    roughness = seam.diff(n=2, dim=0).flatten(1).square().mean(1)
    return bool(roughness[2:4].mean() <= 1.5 * roughness[[0, 1, 4, 5]].mean())


def _pair(wanted: tuple[str, ...], held: list[str], kind: str, source: str) -> list[str]:
    """The names in `held` for `wanted`: the same, or in order where none is shared and the counts agree."""
    if set(wanted) <= set(held):
        return list(wanted)
    if len(wanted) == len(held) and all(a == b or a not in held for a, b in zip(wanted, held)):
        return held
    raise UserError(f"the model needs the {kind} {', '.join(wanted)}, but {source} has {', '.join(held) or 'none'}")


@dataclass(frozen=True)
class Match:
    """The fields of a file that stand for a problem's. A steady file may lack the outputs."""

    fields: FieldSet
    inputs: list[str]
    outputs: list[str]

    def read(self, rows: Sequence[int], frames: int | None = None) -> Samples:
        """At most the first `frames` frames of each of `rows`."""
        frames = min(frames or self.fields.frames, self.fields.frames)
        inputs = self.fields.read(self.inputs, rows, 1)[:, 0]
        return Samples(self.fields.read(self.outputs, rows, frames), inputs, self.fields.source, rows)


def match(problem: Problem, fields: FieldSet) -> Match:
    source, constant = fields.source, list(fields.constant)
    if len(fields.grid) != len(problem.grid):
        raise UserError(f"the model is {len(problem.grid)}-D, but {source} has the grid {describe_grid(fields.grid)}")
    if problem.steady == bool(fields.evolving):
        kinds = ("steady", "time-dependent") if problem.steady else ("time-dependent", "steady")
        raise UserError(f"the model is for a {kinds[0]} problem, but {source} is {kinds[1]}")
    if problem.steady:
        unsolved = len(constant) == len(problem.inputs) and not set(constant) & set(problem.outputs)
        names = _pair(problem.inputs + (() if unsolved else problem.outputs), constant, "fields", source)
        return Match(fields, names[: len(problem.inputs)], names[len(problem.inputs) :])
    fields = fields.every(problem.frame_stride)
    if problem.time_step and fields.time_step and not math.isclose(problem.time_step, fields.time_step, rel_tol=0.01):
        raise UserError(
            f"the model steps {problem.time_step:g} at a time, but the frames of {source} are "
            f"{fields.time_step:g} apart"
        )
    inputs = _pair(problem.inputs, constant, "constant fields", source)
    return Match(fields, inputs, _pair(problem.outputs, list(fields.evolving), "fields", source))


def differences(problem: Problem, fields: FieldSet) -> list[str]:
    """Ways in which a file's physics is not the one that the model learned."""
    found = [
        f"the model was trained at {name} {value:g}, but {fields.source} has {fields.parameters[name]:g}"
        for name, value in problem.parameters.items()
        if not math.isclose(value, fields.parameters.get(name, value), rel_tol=1e-4)
    ]
    if fields.periodic not in (None, problem.periodic):
        found.append(f"the periodic axes of {fields.source} are not those that the model was trained on")
    return found
