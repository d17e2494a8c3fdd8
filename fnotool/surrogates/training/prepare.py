"""A surrogate that is ready to train, from a run's simulation data."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from fnotool.base.errors import UserError
from fnotool.base.presets import Tree
from fnotool.base.progress import Report
from fnotool.simulations.digests import fingerprints
from fnotool.surrogates.cases import shared_by
from fnotool.surrogates.scoring.scores import score_fields
from fnotool.surrogates.surrogate import Surrogate
from fnotool.surrogates.training import data as field_data
from fnotool.surrogates.training.run_data import RunData
from fnotool.surrogates.training.setup import Setup
from fnotool.surrogates.training.trials import run_trials
from fnotool.training.config import RunConfig
from fnotool.training.store.checkpoint import Checkpoint
from fnotool.training.task import Prepared, hash_of, report_overlap


def _keeps_simple_models(init: Checkpoint, data_hash: str) -> bool:
    """A network that corrects one needs it as it is. Others are fitted again, unless to the same frames."""
    problem = init.card.problem
    assert problem
    return not problem.refitted if init.card.runs[-1].data_hash == data_hash else bool(problem.base)


def prepare_fields(config: RunConfig, init: Checkpoint | None, device: torch.device, report: Report) -> Prepared:
    data, start = RunData.read(config, device, report), init.model if init else None
    assert start is None or isinstance(start, Surrogate)
    setup = Setup(config, data, device, start)
    data.announce(setup.problem, setup.cut, report)
    prints = [data.prints[row] for row in data.splits.train]
    if held_out := field_data.test_fields(config.data, device, report, data.splits):
        field_data.read_scorable(setup.problem, held_out.select([0]))
        setup.model.require_grid(held_out.grid)
        report_overlap(prints, fingerprints(held_out, config.data.split_version), report)
    clock = config.train.now
    began, chosen = clock(), Tree()
    if setup.has_simple_models and not (init and _keeps_simple_models(init, hash_of(prints))):
        setup.fit_simple()
    if config.model.name == "none" and not setup.model.problem.linear:
        raise UserError(f"no linear model suits {data.fields.source}; use the preset `auto`")
    if setup.task.trials and not init:
        setup, chosen = run_trials(setup, lambda other: Setup(other, data, device), lambda: clock() - began, report)
    model, seen = setup.model, setup.seen
    seen = replace(seen, shared=shared_by(model.problem, data.matched(model.problem), data.digests))

    def test() -> list[dict[str, Any]]:
        if not held_out:
            return []
        samples = field_data.read_scorable(model.problem, held_out)
        return [{"data": Path(samples.source).name, **score_fields(model, samples, False, seen.mean_field)}]

    choosing = clock() - began if setup.task.choose else 0
    name = Path(data.fields.source).name
    return Prepared(
        model, setup.objective(report), name, prints, test, seen, setup.cut, chosen, choosing, setup.refitted_to
    )
