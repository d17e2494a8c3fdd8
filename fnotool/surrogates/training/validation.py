"""A surrogate's error on the data that its training holds out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from fnotool.base.errors import caution
from fnotool.simulations.domain import Reflection
from fnotool.simulations.reflections import reflectors
from fnotool.simulations.samples import Samples, Trajectories
from fnotool.surrogates.scoring.scores import baseline_name, errors_of, score_baseline
from fnotool.surrogates.surrogate import Surrogate
from fnotool.surrogates.training.stability import runs_away

_CLEARLY_WORSE = 1.5  # A ratio of errors.
_FALSE_SYMMETRY, _SAMPLES_REFLECTED = 3, 8
_NO_SKILL = 0.95  # Of a field's fluctuation, or of the baseline's error.
_HOW_TO_NAME = "If a field is a vector's component, end its name with its axis, as in velocity_x"


class Validation:
    def __init__(self, model: Surrogate, samples: Trajectories, by_field: bool, mean_field: Tensor | None) -> None:
        """With `by_field` each field counts alike, so the error is relative to their fluctuations."""
        self._model, self.samples, self._by_field, self._mean_field = model, samples, by_field, mean_field

    def _of(self, scores: dict[str, Any]) -> float | None:
        errors = [field["fluctuation"] for field in scores["fields"].values() if field["fluctuation"] is not None]
        return fmean(errors) if self._by_field and errors else scores["rel_l2"]

    def _scores(self, model: Surrogate) -> tuple[dict[str, Any], bool]:
        """Also whether the average over reflections does harm, in which case they are the scores without it."""
        scores = errors_of(model, self.samples)
        if not model.problem.average:
            return scores, False
        plain = errors_of(model.variant(average=()), self.samples)
        harms = (self._of(scores) or 0) > _CLEARLY_WORSE * (self._of(plain) or 0)
        return plain if harms else scores, harms

    def error(self, variant: Surrogate | None = None) -> float | None:
        return self._of(self._scores(variant or self._model)[0]) if len(self.samples) else None

    @cached_property
    def few(self) -> Samples:
        """Some of the samples, from all over, in memory."""
        return self.samples[:: max(len(self.samples) // _SAMPLES_REFLECTED, 1)]

    def is_stable(self, variant: Surrogate) -> bool:
        return not runs_away(variant, self.few)

    @cached_property
    def baseline(self) -> tuple[str, float] | None:
        error = self._of(score_baseline(self._model, self.samples, self._mean_field)) if len(self.samples) else None
        return None if error is None else (baseline_name(self._model), error)

    def _reflected(self, samples: Samples, axes: Reflection) -> Samples:
        problem = self._model.problem
        both, one = reflectors(problem, axes)
        frames, inputs = one(samples.frames.flatten(0, 1)), both(samples.inputs)
        return replace(samples, frames=frames.unflatten(0, samples.shape[:2]), inputs=inputs)

    @torch.no_grad()
    def costs_of(self, reflections: Sequence[Reflection], count: int = _SAMPLES_REFLECTED) -> dict[Reflection, float]:
        """The error on so many reflected samples, over that on the samples themselves."""
        few = self.samples[:count]
        usual = self._of(errors_of(self._model, few)) or 1
        return {x: (self._of(errors_of(self._model, self._reflected(few, x))) or 0) / usual for x in reflections}

    @torch.no_grad()
    def review(self, reflections: Sequence[Reflection]) -> None:
        """Once training has ended: drop an average that does harm, and name what the one error would hide."""
        model = self._model
        if not len(self.samples) or not (reflections or model.problem.average or len(model.problem.outputs) > 1):
            return
        scores, harms = self._scores(model)
        if harms:
            caution(f"task.average is dropped, since the data lacks that symmetry. {_HOW_TO_NAME}")
            model.problem = model.problem.model_copy(update={"average": ()})
        for name, field in scores["fields"].items() if len(scores["fields"]) > 1 else ():
            if (field["fluctuation"] or 0) > _NO_SKILL:
                caution(
                    f"{name} is predicted no better than by its mean. If it is a forcing, name the others with --target"
                )
        if not reflections:
            return
        if self.baseline and (self._of(scores) or 0) > _NO_SKILL * self.baseline[1]:
            caution(f"the model learned little, as it also would if a move of task.moves did not hold. {_HOW_TO_NAME}")
            return
        for axes, cost in self.costs_of(reflections).items():
            if cost > _FALSE_SYMMETRY:
                caution(f"the data seems to lack the symmetry {list(axes)} of task.moves. {_HOW_TO_NAME}")
