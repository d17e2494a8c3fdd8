"""`fnotool data`."""

from pathlib import Path
from typing import Annotated

import typer

from fnotool.cli import options
from fnotool.cli.display import reporting, say
from fnotool.config.presets import parse_overrides
from fnotool.errors import UserError, unknown
from fnotool.files import check_output, require_suffix

app = typer.Typer(no_args_is_help=True, help="Make simulation data, and pack pictures for training.")

_HDF5 = ".h5", ".hdf5"
_Output = Annotated[Path, typer.Option("-o", "--output", help="The .h5 file to write.")]


@app.command()
def generate(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="PDE", help="navier-stokes, darcy or shallow-water")],
    output: _Output,
    samples: Annotated[int | None, typer.Option(min=1, help="Default: 1000, or all of --initial.")] = None,
    seed: options.Seed = 0,
    initial: Annotated[Path | None, typer.Option(help="A .npy file of initial states, (N, H, W).")] = None,
    assignments: options.Assignments = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Solve an equation from random initial states, or from yours. After an interruption, run it again."""
    require_suffix(output, _HDF5)
    check_output(output, overwrite, [initial] if initial else [])
    where = options.start_torch(context, device, threads)

    from fnotool.config.schema import parse
    from fnotool.pdes import PDES
    from fnotool.workflows import generate as workflow

    if name not in PDES:
        raise UserError(unknown("PDE", name, PDES))
    pde = parse(PDES[name], parse_overrides(assignments or []), name)
    states = workflow.read_initial(initial, pde) if initial else None
    if states is not None and samples and samples > len(states):
        raise UserError(f"--samples is {samples}, but {initial} holds {len(states)} initial states")
    samples = samples or (1000 if states is None else len(states))
    with reporting() as report:
        workflow.generate(pde, output, samples, seed, initial=states, device=where, report=report)
    say(f"Wrote {output} (samples: {samples})")


@app.command()
def images(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Pictures, in it and in its subfolders.")],
    output: _Output,
    overwrite: options.Overwrite = False,
) -> None:
    """Pack pictures into one file for `train --data`. It opens at once, and may be larger than the memory."""
    require_suffix(output, _HDF5)
    check_output(output, overwrite, [folder])

    from fnotool.formats.picture_pack import write_pack
    from fnotool.workflows.picture_data import read_folder

    with reporting() as report:
        count = write_pack(output, read_folder(folder, report))
    say(f"Wrote {output} (pictures: {count})")
