"""Data generators, by name."""

from fnotool.pdes.darcy import Darcy
from fnotool.pdes.navier_stokes import NavierStokes
from fnotool.pdes.pde import PDE
from fnotool.pdes.shallow_water import ShallowWater

PDES: dict[str, type[PDE]] = {
    "navier-stokes": NavierStokes,
    "darcy": Darcy,
    "shallow-water": ShallowWater,
}
