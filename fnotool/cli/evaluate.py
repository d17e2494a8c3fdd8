"""`fnotool eval`."""

from enum import StrEnum
from typing import Annotated

import typer

from fnotool.cli import options
from fnotool.cli.display import print_json, reporting
from fnotool.cli.scores import print_scores


class Protocol(StrEnum):
    y = "y"
    rgb = "rgb"


def evaluate(
    context: typer.Context,
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MODEL]...", help="Default: the newest run under runs/, else the bundled models."),
    ] = None,
    data: options.Data = None,
    scales: Annotated[
        list[float] | None,
        typer.Option("--scale", help="For pictures; can be repeated. Default: 2, 3 and 4."),
    ] = None,
    protocol: Annotated[Protocol, typer.Option(help="For pictures: y as for Set5, or rgb as for DIV2K.")] = Protocol.y,
    samples: options.Samples = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Score models beside a baseline: bicubic, persistence or the mean field."""
    where = options.start_torch(context, device, threads)

    from fnotool.workflows import evaluate as workflow

    request = workflow.Request(data, tuple(scales or ()), protocol.value, samples, seed, where)
    with reporting() as report:
        results = workflow.evaluate(models or [], request, report)
    if as_json:
        print_json({"results": results})
    else:
        print_scores(results)
