"""Short runs that show which of some settings help on this data."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import torch

from fnotool.base.presets import Tree, flatten, merge
from fnotool.base.progress import Note, Progress, Report, silent
from fnotool.surrogates.training.setup import Setup
from fnotool.training.config import RunConfig
from fnotool.training.loop.trainer import Diverged, Trainer
from fnotool.training.resolve import changed

_SHARE_IN_ALL, _SHARE_MIRRORED, _LEAST_SHARE, _MOST_SHARE = 0.21, 0.02, 0.025, 0.04  # The last two are of one run.
_OVERRUN, _FEWEST_UPDATES = 1.2, 40  # The first is for setting a run up and scoring it.
_LAST_CHOICE = 1.3  # What choosing takes after training, over what the linear models took before it.
_GAIN, _WORTH_OF_HISTORY = 0.9, 1.5  # Ratios of errors. A model with less history may be that much worse.
_COST_OF_A_MIRROR = 1.15  # A true one leaves the error as it is.
_SAMPLES_MIRRORED, _ROLLOUTS_MIRRORED, _PASSES_TO_OVERFIT = 32, 8, 10
_PROMISING, _LEARNED = 0.25, 0.5  # Over the baseline's error: that of a simple model, and that of a short run.
_TRUST_IN_EQUATIONS = 25  # With so few coefficients, what they explain is surely there.
_NEED_EVERY_POINT = {"model.transport", "task.moves"}
_SOLVED = 2e-3  # The same ratio, for a model that leaves little to choose.


class _Run(NamedTuple):
    error: float  # Infinite if the run diverges, and NaN if it is too short to tell anything.
    updates: int


def _short_run(setup: Setup, minutes: float) -> _Run:
    budget = {"minutes": minutes, "epochs": None, "validations": 1, "keep": "last", "recover": False}
    trainer = Trainer(setup.model, setup.objective(silent), setup.config.train.model_copy(update=budget))
    with suppress(Diverged):
        for _ in trainer.run():
            pass
        error, updates = trainer.position.validation or math.inf, trainer.position.updates
        return _Run(error if updates >= _FEWEST_UPDATES else math.nan, updates)
    return _Run(math.inf, 0)


def _wants_more_data(setup: Setup, updates: float) -> bool:
    """A forecast with frames to spare gains nothing from a mirror, and would lose if the mirror held only nearly."""
    frames = math.prod(setup.train.shape[:2])
    return setup.problem.steady or updates * setup.config.train.batch_size > _PASSES_TO_OVERFIT * frames


def _that_hold(setup: Setup, mirrors: list[Tree]) -> Tree:
    """The trials of `task.moves` as one, less those under which the network at hand does worse."""
    moves = [tuple(axes) for trial in mirrors for axes in trial["task"]["moves"]]
    costs = setup.validation.costs_of(moves, _SAMPLES_MIRRORED if setup.problem.steady else _ROLLOUTS_MIRRORED)
    held = [list(axes) for axes in moves if costs[axes] < _COST_OF_A_MIRROR]
    keys = ("moves", "average") if "average" in mirrors[0]["task"] else ("moves",)
    return {"task": dict.fromkeys(keys, held)} if held else {}


def run_trials(
    first: Setup, build: Callable[[RunConfig], Setup], spent: Callable[[], float], report: Report
) -> tuple[Setup, Tree]:
    """The best setup, as its trial left it, and its changes. `spent` gives the seconds that choosing has taken.

    A simple model that is nearly exact becomes the base with no trial. A budget in epochs has no trials, since their
    outcome would depend on the machine's speed; nor has a job of several processes, which must all choose alike.
    """
    minutes = None if torch.distributed.is_initialized() else first.config.train.minutes
    baseline = first.validation.baseline
    chosen: Tree = {"task": {"trials": []}}
    if not baseline:
        return first, chosen

    def with_changes(setup: Setup, changes: Tree) -> Setup:
        other = build(changed(setup.config, changes))
        other.fit_simple(setup)
        return other

    ratios = {name: error / (baseline[1] or 1) for name, (error, _) in first.selection.simple_errors().items()}
    bases = {name: ratios.get(name, math.inf) for name in ("linear", "equation")}
    base = min(bases, key=lambda name: bases[name])
    ratio = bases[base]
    trials = [x for x in first.task.trials if flatten(x).get("model.base", base) == base]
    trials = [x for x in trials if "model.base" not in flatten(x) or ratio < _PROMISING]
    trials = [x for x in trials if not (first.problem.missing and _NEED_EVERY_POINT & flatten(x).keys())]
    if ratio < _SOLVED * (_TRUST_IN_EQUATIONS if base == "equation" else 1):
        keys = {"model.base", *(["task.history"] if base == "equation" else [])}  # An equation reads one frame.
        changes: Tree = reduce(merge, (trial for trial in trials if keys & flatten(trial).keys()), {})
        return with_changes(first, changes) if changes else first, merge(changes, chosen)
    if not minutes:
        return first, chosen
    best, runs = first, [trial for trial in trials if "task.moves" not in flatten(trial)]
    mirrors = [trial for trial in trials if trial not in runs]
    allowed = _SHARE_IN_ALL - _SHARE_MIRRORED * bool(mirrors)
    allowed -= _LAST_CHOICE * first.selection.linear_seconds / (60 * minutes)
    share = min(max((allowed - spent() / (60 * minutes)) / (_OVERRUN * (len(runs) + 1)), _LEAST_SHARE), _MOST_SHARE)

    def has_time(count: int) -> bool:
        return spent() <= 60 * minutes * (allowed - count * _OVERRUN * share)

    least, updates = _short_run(best, minutes * share) if trials and has_time(1 + bool(runs)) else (math.nan, 0)
    for done, trial in enumerate(runs):
        settings = flatten(trial)
        if math.isnan(least) or not has_time(1):
            break
        if "model.transport" in settings and best.config.model.base:
            continue
        report(Progress("Trying settings", done / len(runs)))
        other = with_changes(best, trial)
        error = _short_run(other, minutes * share).error
        # A base gives a short run a head start that a long one may not need, so the network must add to it.
        rival = min(least, ratio * baseline[1]) if "model.base" in settings else least
        if error < rival * (_WORTH_OF_HISTORY if other.problem.history < best.problem.history else _GAIN):
            named = ", ".join(f"{key}={value}" for key, value in settings.items())
            report(Note(f"In a short trial, {named} took the held-out error from {least:.3g} to {error:.3g}."))
            best, least, chosen = other, error, merge(merge(chosen, trial), {"task": {"trials": []}})
    report(Progress("Trying settings", 1.0))
    telling = least < _LEARNED * baseline[1] and _wants_more_data(best, updates / share)
    if mirrors and telling and (changes := _that_hold(best, mirrors)):
        moves = changes["task"]["moves"]
        report(Note(f"In a short trial, mirrored samples were predicted as well as the real ones: task.moves={moves}."))
        return with_changes(best, changes), merge(chosen, changes)
    return best, chosen
