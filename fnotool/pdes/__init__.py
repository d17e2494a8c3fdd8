"""Data generators, by name."""

from fnotool.pdes.navier_stokes import NavierStokes
from fnotool.pdes.pde import PDE

PDES: dict[str, type[PDE]] = {
    "navier-stokes": NavierStokes,
}
