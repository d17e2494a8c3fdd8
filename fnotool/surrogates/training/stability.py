"""Whether a model stays near its training data, far past its horizon."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count, cycle

import torch
from torch import Tensor

from fnotool.simulations.problem import leaves_out_the_network
from fnotool.simulations.samples import Samples
from fnotool.surrogates.predictor import Predictor
from fnotool.surrogates.statistics import extremes
from fnotool.surrogates.surrogate import Surrogate

HORIZONS = 10
_MOST_STARTS, _MOST_POINT_STEPS = 6, 2**22
_MARGIN = 0.6  # In widths of the training range. Other starts may go farther than those that are tried.


def _drift(samples: Samples) -> Tensor:
    """How fast each field's range grows from frame to frame, as that of one which accumulates does."""
    length = samples.shape[1]
    (low, high), (last_low, last_high) = (extremes(samples.frames[:, frame]) for frame in (length // 2, -1))
    return torch.maximum(last_high - high, low - last_low).amin(0).clamp_min(0) / max(length - 1 - length // 2, 1)


def runs_away(model: Surrogate, samples: Samples) -> bool:
    """A forcing goes back and forth through what `samples` has of it, and the clock goes on.

    A field may rightly add up its forcing. So a simple model also passes if it stays near under the mean forcing.
    """
    problem, given = model.problem, len(model.problem.forcings)
    if not _leaves(model, samples):
        return False
    if samples.forcing is None or not given or not leaves_out_the_network(problem.blend):
        return True
    usual = samples.forcing.clone()
    usual[:, :, :given] = usual[:, :, :given].nanmean((0, 1))
    return _leaves(model, replace(samples, forcing=usual))


def _leaves(model: Surrogate, samples: Samples) -> bool:
    problem, outputs = model.problem, len(model.problem.outputs)
    if problem.steady or not len(samples):
        return False
    steps = HORIZONS * problem.horizon
    starts = min(max(_MOST_POINT_STEPS // (steps * math.prod(samples.shape[3:])), 1), _MOST_STARTS)
    low, high = model.low[:outputs].cpu(), model.high[:outputs].cpu()
    width, drift = (high - low).maximum(model.std[:outputs].cpu()), _drift(samples)
    samples = samples[:: math.ceil(len(samples) / starts)]
    known, hidden = samples.forcing_from(problem.start), model.hidden(samples, problem.start)
    forcing = None
    if known:
        forcing = map(_with_clock, cycle(chain(known, known[-2:0:-1])), _clock(samples, len(problem.forcings)))
    for step, frame in enumerate(Predictor(model, samples.shape[3:], steps).frames(samples, problem.start, forcing)):
        lows, highs = extremes(frame)
        broken = (frame.isnan() if hidden is None else frame.isnan() & ~hidden).any()
        if broken or not (torch.maximum(low - lows, highs - high) <= _MARGIN * width + 2 * step * drift).all():
            return True
    return False


def _clock(samples: Samples, forcings: int) -> Iterator[Tensor]:
    """Its channels without end, turning by as much in each step as in the first."""
    assert samples.forcing is not None
    first, second = (torch.complex(x[:, 0::2], x[:, 1::2]) for x in samples.forcing[:, :2, forcings:].unbind(1))
    for step in count():
        yield torch.view_as_real(first * (second / first) ** step).movedim(-1, 2).flatten(1, 2)


def _with_clock(values: Tensor, clock: Tensor) -> Tensor:
    return torch.cat([values[:, : values.shape[1] - clock.shape[1]], clock], dim=1)
