"""`fnotool fit`: the parameters that best explain a measurement, by least squares through the surrogate."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fnotool.base.errors import UserError, caution
from fnotool.base.progress import Progress, Report
from fnotool.simulations.dataset import Dataset
from fnotool.simulations.matching import match
from fnotool.simulations.samples import Samples
from fnotool.surrogates.calibration import half_width
from fnotool.surrogates.cases import Cases, with_cases
from fnotool.surrogates.plots.panels import MOST_FIELDS, compare_panels, drawable, titled, write_panels
from fnotool.surrogates.predictor import Predictor
from fnotool.surrogates.surrogate import Surrogate

LEVEL, _NORMAL = 0.9, 1.645  # The interval's level, and its half-width in standard deviations.
_GUESSES, _STARTS = 64, 3
_MARGIN, _NUDGE = 0.1, 4e-3  # Past the training range, and for a slope. Both are shares of that range.
_INDEPENDENT_ERRORS = 8  # The surrogate's error is smooth, so it averages out as if over only so many points.


@dataclass
class _Measurement:
    """One sample. A guess runs from 0 to 1 over the training range of each unknown."""

    model: Surrogate
    sample: Samples
    unknown: Sequence[str]

    def __post_init__(self) -> None:
        problem, ranges = self.model.problem, {name: ends for name, *ends in self.model.ranges()}
        self.low, self.high = np.array([ranges[name] for name in self.unknown]).T
        self.start = 0 if problem.steady else min(problem.history, self._complete_frames())
        self.truth = self.sample.frames[0, self.start :]
        hidden = self.model.hidden(self.sample, self.start)
        self.known = ~self.truth.isnan() if hidden is None else ~self.truth.isnan() & ~hidden[0]
        if int(self.known.sum()) <= len(self.unknown):
            raise UserError(f"{self.sample.source}: sample {self.sample.rows[0]} has too few measured values to fit")
        last = int(self.known.flatten(1).any(1).nonzero().max()) + 1
        self.truth, self.known = self.truth[:last], self.known[:last]
        self.std = self.model.std[: len(problem.outputs)].cpu().view(-1, *[1] * len(problem.grid))
        self._predictor = Predictor(self.model, self.sample.shape[3:], last)

    def _complete_frames(self) -> int:
        counts = self.sample.frames[0].isnan().flatten(1).sum(1)
        return max(min(int((counts == counts[0]).cumprod(0).sum()), len(counts) - 1), 1)

    def values(self, guesses: np.ndarray) -> np.ndarray:
        return self.low + guesses * (self.high - self.low)

    def batch(self, guesses: np.ndarray) -> Samples:
        sample, count = self.sample, len(guesses)
        inputs = sample.inputs.repeat(count, *[1] * (sample.inputs.ndim - 1))
        for name, column in zip(self.unknown, self.values(guesses).T):
            inputs.flatten(2)[:, self.model.problem.inputs.index(name)] = torch.from_numpy(column)[:, None].float()
        frames, forcing = (x if x is None else x.expand(count, *x.shape[1:]) for x in (sample.frames, sample.forcing))
        return replace(sample, frames=frames, inputs=inputs, rows=[sample.rows[0]] * count, forcing=forcing)  # type: ignore[arg-type]

    def frames(self, guesses: np.ndarray) -> Tensor:
        """(guesses, steps, outputs, *grid)."""
        return torch.stack(list(self._predictor.frames(self.batch(guesses), self.start)), dim=1)

    def residuals(self, guesses: np.ndarray) -> np.ndarray:
        """(guesses, measured values), in each field's standard deviations."""
        parts = (self.frames(guesses[rows]) for rows in self._predictor.batches(len(guesses)))
        return (
            torch.cat([((x - self.truth) / self.std)[:, self.known] for x in parts])
            .nan_to_num(1e3, 1e3, -1e3)
            .double()
            .numpy()
        )

    def slopes(self, guess: np.ndarray) -> np.ndarray:
        nudges = _NUDGE * np.eye(len(guess))
        up, down = np.split(self.residuals(np.concatenate([guess + nudges, guess - nudges])), 2)
        return (up - down).T / (2 * _NUDGE)

    def own_error(self, guess: np.ndarray) -> float:
        """The mean square of the surrogate's, at the measured values."""
        if not self.model.interval:
            return 0.0
        batch, frames = self.batch(guess[None]), self.frames(guess[None]).unbind(1)
        widths = torch.cat([half_width(self.model, batch, frame, step, LEVEL) for step, frame in enumerate(frames)])
        return float((widths / self.std / _NORMAL)[self.known].square().mean())


class _FoundBefore(Exception):
    """A search has come to where an earlier one ended."""


def _fit(measurement: _Measurement) -> tuple[np.ndarray, np.ndarray, float, float]:
    """The best guess, each interval's half-width, and the mean squares of the residual and of the model's error."""
    from scipy.optimize import least_squares
    from scipy.stats import qmc

    count = len(measurement.unknown)
    guesses = qmc.Halton(count, seed=0).random(_GUESSES)
    fits: list[Any] = []

    def residuals(guess: np.ndarray) -> np.ndarray:
        if any(np.abs(guess - fit.x).max() < _NUDGE for fit in fits):
            raise _FoundBefore
        return measurement.residuals(guess[None])[0]

    for start in guesses[np.square(measurement.residuals(guesses)).sum(1).argsort()[:_STARTS]]:
        with suppress(_FoundBefore):
            bounds = -_MARGIN, 1 + _MARGIN
            fits.append(least_squares(residuals, start, measurement.slopes, bounds, xtol=1e-5, ftol=1e-6, max_nfev=40))
    best = min(fits, key=lambda fit: fit.cost)
    values, own = len(best.fun), measurement.own_error(best.x)
    noise = 2 * best.cost / (values - count)
    variance = noise + own * max(values / _INDEPENDENT_ERRORS, 1) + 1e-14
    half = _NORMAL * np.sqrt(
        variance * np.linalg.inv(best.jac.T @ best.jac + 1e-6 * variance * np.eye(count)).diagonal()
    )
    rivals = [np.abs(fit.x - best.x) for fit in fits if 2 * (fit.cost - best.cost) < _NORMAL**2 * variance]
    return best.x, np.max([half, *rivals], axis=0), noise, own


def _draw(path: Path, measurement: _Measurement, guess: np.ndarray, fields: Dataset) -> None:
    problem = measurement.model.problem
    fitted, measured = (drawable(x[-1])[:, None] for x in (measurement.frames(guess[None])[0], measurement.truth))
    rows = []
    for name, ours, theirs in zip(problem.outputs[:MOST_FIELDS], fitted, measured):
        panels = compare_panels(name, ours, theirs[: int(not np.isnan(theirs).all())], {})
        titles = f"Measured: {titled(name, problem.units)}", "Fitted", "Fitted less measured"
        rows += [[replace(panel, title=title) for panel, title in zip(panels, titles)]] if len(panels) > 1 else []
    values = ", ".join(f"{name} = {x:.4g}" for name, x in zip(measurement.unknown, measurement.values(guess)))
    if rows:
        write_panels(path, rows, [f"Sample 0: {values}"], fields.domain)


def fit(
    model: Surrogate, fields: Dataset, unknown: Sequence[str], known: Cases, picture: Path | None, report: Report
) -> dict[str, Any]:
    """For each unknown and each sample: the value, an interval, and whether the data determines it at all."""
    model, problem = model.on(fields.domain), model.problem
    matched = match(problem, with_cases(model, fields, known | {name: np.zeros(1) for name in unknown}))
    if not matched.outputs:
        raise UserError(f"{fields.source} has no measured {', '.join(problem.outputs)}")
    model.require_grid(fields.grid)
    found: dict[str, list[dict[str, Any]]] = {name: [] for name in unknown}
    residuals, shared = [], model.seen.shared if model.seen else {}
    for row in range(matched.fields.samples):
        sample = matched.read([row])
        for first, name in zip(sample.frames[0, 0], () if problem.steady else problem.outputs):
            if (usual := shared.get(f"field {name}")) is not None and usual.shape == first.shape:
                first.copy_(first.where(~first.isnan(), usual))
        measurement = _Measurement(model, sample, unknown)
        guess, half, noise, own = _fit(measurement)
        residuals.append(math.sqrt(noise))
        ends = measurement.values(np.clip([guess - half, guess + half], -_MARGIN, 1 + _MARGIN))
        for name, value, (low, high), place, width in zip(unknown, measurement.values(guess), ends.T, guess, half):
            found[name].append({"value": value, "low": low, "high": high, "determined": bool(width < 0.5)})
            if width >= 0.5:
                caution(f"the measurement does not determine {name}: much of its training range fits as well")
            elif not -_MARGIN / 2 < place < 1 + _MARGIN / 2:
                caution(f"{name} fits best outside its training range, where the model may be far off")
        if noise > max(0.25, 25 * own):
            caution(f"sample {row} is fitted poorly: what is left is {residuals[-1]:.0%} of the field's usual spread")
        if picture and not row:
            _draw(picture, measurement, guess, matched.fields)
        report(Progress("Fitting", (row + 1) / matched.fields.samples))
    return {"level": LEVEL, "parameters": found, "residuals": residuals}
