"""`fnotool rollout` and `fnotool predict`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fnotool.cli import options
from fnotool.cli.display import print_json, print_table, reporting, say
from fnotool.cli.scores import percent

_MOST_STEPS_LISTED = 10


def _print_result(model: str, result: dict[str, Any] | None, outputs: list[Path], as_json: bool) -> None:
    if as_json:
        print_json({"model": model, "outputs": [str(path) for path in outputs], **(result or {})})
        return
    if result:
        if by_step := result.get("rel_l2_per_step"):
            count = len(by_step)
            steps = sorted({1, count, *range(0, count, -(-count // _MOST_STEPS_LISTED))} - {0})
            print_table(("Step", "Relative L2"), [(step, percent(by_step[step - 1])) for step in steps])
        say(f"Overall: {percent(result['rel_l2'])} ({result['protocol']}; samples: {result['samples']})")
    for path in outputs:
        say(f"Wrote {path}")


def rollout(
    context: typer.Context,
    model: options.ModelName,
    data: Annotated[Path | None, typer.Option(help="Trajectories to continue. Default: a fresh solver run.")] = None,
    start: Annotated[int | None, typer.Option(min=0, help="The index of the first predicted frame.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Default: the rest of the trajectory.")] = None,
    samples: options.Samples = None,
    seed: options.Seed = 0,
    outputs: Annotated[
        list[Path] | None,
        typer.Option("-o", "--output", help="A .h5, .npy or .gif file; can be repeated. Default: a .h5 and a .gif."),
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Continue trajectories with a time-dependent surrogate."""
    where = options.start_torch(context, device, threads)

    from fnotool.workflows import rollout as workflow
    from fnotool.workflows.locate import as_surrogate, open_model
    from fnotool.workflows.sources import find_fields

    checkpoint = open_model(model, where)
    surrogate = as_surrogate(checkpoint.model, model, steady=False)
    name = Path(model).absolute().name.removesuffix(".safetensors")
    outputs = outputs or [Path(f"{name}-rollout{suffix}") for suffix in (".h5", ".gif")]
    workflow.check_outputs(surrogate, outputs, overwrite, [data] if data else [])
    with reporting() as report:
        fields = find_fields(model, checkpoint.card, data, samples or (None if data else 1), seed, where, report)
        result = workflow.run(surrogate, workflow.plan(surrogate, fields, start, steps), outputs, report)
    _print_result(model, result, outputs, as_json)


def predict(
    context: typer.Context,
    model: options.ModelName,
    data: Annotated[Path, typer.Option(help="The input fields, with or without their solutions.")],
    outputs: Annotated[list[Path], typer.Option("-o", "--output", help="A .h5, .npy or .png file; can be repeated.")],
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Solve steady problems with a surrogate."""
    where = options.start_torch(context, device, threads)

    from fnotool.formats import read_fields
    from fnotool.workflows import rollout as workflow
    from fnotool.workflows.locate import as_surrogate, open_model

    surrogate = as_surrogate(open_model(model, where).model, model, steady=True)
    workflow.check_outputs(surrogate, outputs, overwrite, [data])
    with reporting() as report:
        result = workflow.run(surrogate, workflow.plan(surrogate, read_fields(data)), outputs, report)
    _print_result(model, result, outputs, as_json)
