"""A run's data once it has been gone through: what it lacks, and which parts train and which validate."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch

from fnotool.base.errors import UserError, caution
from fnotool.base.progress import Note, Report
from fnotool.simulations.dataset import Dataset
from fnotool.simulations.digests import Digests, fingerprints
from fnotool.simulations.gaps import describe_gaps
from fnotool.simulations.matching import Match, match
from fnotool.simulations.problem import Problem
from fnotool.simulations.samples import Trajectories
from fnotool.surrogates.training import data as field_data
from fnotool.surrogates.training.config import FieldTaskConfig
from fnotool.training.config import DataConfig, RunConfig

_GAP = 0.01  # Between the training part of one run and the rest, as a share of its length.


def validation_part(fields: Dataset, problem: Problem, data: DataConfig, rows: list[int], cut: int | None) -> Dataset:
    """The samples `rows`, or one run from `cut` on. A few long runs are scored from many starts."""
    if data.split_version < 3:
        return field_data.end_of(fields, problem, cut) if cut else fields.select(rows)
    held = fields.select([0]).every(1, cut * problem.frame_stride) if cut else fields.select(rows)
    long = held.frames >= 2 * (problem.start + problem.horizon) * problem.frame_stride and data.path
    return (
        field_data.forecasts_in(held, problem, data.validation)
        if cut or (long and rows and not problem.steady)
        else held
    )


@dataclass(frozen=True)
class RunData:
    """Generated data may have `density` frames in `dense` for each one of `fields`."""

    config: DataConfig
    dense: Dataset
    density: int

    @classmethod
    def read(cls, config: RunConfig, device: torch.device, report: Report) -> "RunData":
        density = config.model.substeps if config.data.pde and config.task.stages else 1
        return cls(config.data, field_data.training_fields(config.data, device, report, density), density)

    @cached_property
    def fields(self) -> Dataset:
        return self.dense.every(self.density)

    @cached_property
    def digests(self) -> Digests:
        return Digests(self.fields)

    @cached_property
    def prints(self) -> list[bytes]:
        return fingerprints(self.fields, self.config.split_version, self.digests)

    @cached_property
    def splits(self) -> field_data.Splits:
        return field_data.split(self.prints, self.config)

    def pose(self, task: FieldTaskConfig) -> Problem:
        problem = field_data.pose(task, self.fields, self.config)
        if problem.box:
            return problem
        gaps = describe_gaps(self.digests.patterns, problem.outputs, problem.inputs + problem.forcings)
        if gaps["missing"] and (task.moves or task.average):
            raise UserError("task.moves and task.average need data with no missing points")
        if gaps["missing"] and task.keep_mean:
            caution("task.keep_mean is dropped, since the data has missing points")
            problem = problem.model_copy(update={"keep_mean": ()})
        return problem.model_copy(update=gaps)

    def cut(self, task: FieldTaskConfig, problem: Problem) -> tuple[int, int] | None:
        """Of one long run, where its training part ends and its last fifth begins, if enough is left to train on."""
        frames, data = self.fields.every(task.frame_stride).frames, self.config
        if self.splits.validation or not (data.validation and data.path and data.split_version > 1):
            return None
        if data.split_version == 2:
            end = cut = frames - frames // 5
        else:
            cut = frames - max(frames // 5, problem.start + 1)
            end = cut - max(int(_GAP * frames), 1)
        return (end, cut) if problem.start + (1 if task.stages else problem.horizon) <= end and cut < frames else None

    def matched(self, problem: Problem) -> Match:
        matched = match(problem, self.fields)
        return replace(matched, fields=self.dense.every(problem.frame_stride)) if self.density > 1 else matched

    def validation(self, problem: Problem, cut: int | None) -> Trajectories:
        rows = self.splits.validation
        if not (rows or cut):
            return self.matched(problem).open([], problem.start + problem.horizon)
        return field_data.read_scorable(problem, validation_part(self.fields, problem, self.config, rows, cut))

    def announce(self, problem: Problem, cut: int | None, report: Report) -> None:
        if cut:
            report(
                Note(f"The data is one run, so it is held out for validation from frame {cut * problem.frame_stride}.")
            )
        elif self.config.validation and not self.splits.validation:
            caution(
                f"{self.fields.source} has too few distinct samples to hold any out, so the model will have no score"
            )
        if masked := [name for name in problem.missing if name not in problem.gaps]:
            report(Note(f"Points at which {', '.join(masked)} is always missing count as outside the domain."))
        if problem.gaps:
            report(
                Note(f"The points that {', '.join(problem.gaps)} lacks are not always the same. No score counts them.")
            )
