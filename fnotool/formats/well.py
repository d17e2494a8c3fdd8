"""The Well's HDF5 layout, which is also fnotool's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fnotool.errors import UserError, require_version
from fnotool.fields import FieldSet, LazyArray
from fnotool.files import atomic

FORMAT_VERSION = 1
UNFINISHED = "fnotool_samples_done"  # Only a file that is still being filled has this entry.
_AXES = ("x", "y", "z")
_GROUPS = ("t0_fields", "t1_fields", "t2_fields")


@dataclass(frozen=True)
class Layout:
    """Everything in a file but the fields' values."""

    name: str
    axes: tuple[np.ndarray, ...]
    periodic: tuple[bool, ...]
    times: np.ndarray
    evolving: tuple[str, ...] = ()
    constant: tuple[str, ...] = ()
    parameters: dict[str, float] = field(default_factory=dict)


def _names(names: Any) -> np.ndarray:
    return np.array(list(names), dtype=h5py.string_dtype())


def _describe(file: h5py.File, layout: Layout, samples: int) -> None:
    axes = _AXES[: len(layout.axes)]
    fixed = {"sample_varying": False, "time_varying": False}
    file.attrs.update(
        fnotool_format_version=FORMAT_VERSION,
        dataset_name=layout.name,
        grid_type="cartesian",
        n_spatial_dims=len(axes),
        n_trajectories=samples,
        simulation_parameters=_names(layout.parameters),
    )
    dimensions = file.create_group("dimensions")
    dimensions.attrs["spatial_dims"] = _names(axes)
    for name, values in (("time", layout.times), *zip(axes, layout.axes)):
        dimensions.create_dataset(name, data=values, dtype="f4").attrs.update(fixed)
    for axis, points, wraps in zip(axes, layout.axes, layout.periodic):
        kind = "periodic" if wraps else "wall"
        boundary = file.create_group(f"boundary_conditions/{axis}_{kind}")
        boundary.attrs.update(fixed, bc_type=kind.upper(), associated_dims=_names([axis]), associated_fields=_names([]))
        boundary["mask"] = np.isin(np.arange(len(points)), (0, len(points) - 1))
    for group in ("scalars", *_GROUPS):
        file.create_group(group).attrs["field_names"] = _names(layout.parameters if group == "scalars" else [])
    for name, value in layout.parameters.items():
        file.attrs[name] = value
        file["scalars"].create_dataset(name, data=value).attrs.update(fixed)


@contextmanager
def write_well(path: Path, layout: Layout, samples: int) -> Iterator[dict[str, h5py.Dataset]]:
    """Give the fields' datasets to be filled, (N, T, *grid) or (N, *grid). The file appears once they are."""
    grid, names = tuple(len(axis) for axis in layout.axes), layout.constant + layout.evolving
    with atomic(path) as scratch, h5py.File(scratch, "w") as file:
        _describe(file, layout, samples)
        file["t0_fields"].attrs["field_names"] = _names(names)
        for name in names:
            frames = (len(layout.times),) if name in layout.evolving else ()
            dataset = file["t0_fields"].create_dataset(name, (samples, *frames, *grid), "f4")
            dataset.attrs.update(sample_varying=True, time_varying=bool(frames), dim_varying=[True] * len(grid))
        yield {name: file["t0_fields"][name] for name in names}


def _strings(values: Any) -> list[str]:
    return np.atleast_1d(values).astype(str).tolist()


def _component(dataset: h5py.Dataset, shape: tuple[int, ...], rank: int, index: int) -> LazyArray:
    """One scalar component of a field, broadcast to `shape` along the axes on which it does not vary."""
    attributes = dataset.attrs
    grid = shape[1 + bool(attributes["time_varying"]) :]
    kept = [size if varies else 1 for size, varies in zip(grid, attributes["dim_varying"], strict=True)]
    stored = (*shape[1 : -len(grid)], *kept, len(grid) ** rank)
    if dataset.size != np.prod(stored) * (shape[0] if attributes["sample_varying"] else 1):
        raise ValueError(f"{dataset.name} has the shape {dataset.shape}, which does not fit {shape}")

    def read(rows: slice) -> np.ndarray:
        values = dataset[rows] if attributes["sample_varying"] else dataset[()]
        return np.broadcast_to(values.reshape(-1, *stored)[..., index], (len(range(shape[0])[rows]), *shape[1:]))

    return LazyArray(shape, read)


def _coordinate(dataset: h5py.Dataset) -> np.ndarray:
    return np.asarray(dataset[0] if dataset.attrs.get("sample_varying") else dataset[()], np.float64)


def read_well(path: Path) -> FieldSet:
    """A vector or tensor becomes one field for each component, named as in `velocity_x`."""
    file, source = h5py.File(path), str(path)
    if "t0_fields" not in file or "dimensions" not in file:
        raise UserError(f"{path} is HDF5, but not in The Well's layout: it lacks `t0_fields` or `dimensions`")
    require_version(source, file.attrs.get("fnotool_format_version", FORMAT_VERSION), FORMAT_VERSION)
    if UNFINISHED in file:
        raise UserError(f"{source} is unfinished; run the command that was making it again")
    names = _strings(file["dimensions"].attrs["spatial_dims"])
    axes = tuple(_coordinate(file["dimensions"][name]) for name in names)
    times = _coordinate(file["dimensions/time"])
    evolving: dict[str, LazyArray] = {}
    constant: dict[str, LazyArray] = {}
    for rank, group in enumerate(_GROUPS):
        for name in _strings(file[group].attrs["field_names"]) if group in file else []:
            dataset = file[group][name]
            frames = (len(times),) if dataset.attrs["time_varying"] else ()
            shape = (int(file.attrs["n_trajectories"]), *frames, *(len(axis) for axis in axes))
            for index, directions in enumerate(product(names, repeat=rank)):
                label = f"{name}_{''.join(directions)}" if rank else name
                (evolving if frames else constant)[label] = _component(dataset, shape, rank, index)
    wrapped = {
        axis
        for boundary in file.get("boundary_conditions", {}).values()
        if _strings(boundary.attrs["bc_type"])[0].lower() == "periodic"
        for axis in _strings(boundary.attrs["associated_dims"])
    }
    values = {name: np.asarray(file.attrs.get(name)) for name in _strings(file.attrs.get("simulation_parameters", []))}
    parameters = {name: float(x.item()) for name, x in values.items() if x.size == 1 and x.dtype.kind in "fiu"}
    periodic = tuple(name in wrapped for name in names)
    return FieldSet(source, evolving, constant, (), periodic, times if evolving else None, axes, parameters)
