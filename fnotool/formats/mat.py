"""The MATLAB files of the FNO paper, in versions 5 and 7.3."""

from pathlib import Path

import h5py
import numpy as np

from fnotool.errors import UserError
from fnotool.fields import FieldSet, LazyArray

_KEYS = ("a", "u", "t", "coeff", "sol")


def _reversed(dataset: h5py.Dataset) -> LazyArray:
    """MATLAB stores its arrays by column, so HDF5 shows all their axes reversed."""
    return LazyArray(dataset.shape[::-1], lambda rows: dataset[..., rows].T)


def _variables(path: Path) -> tuple[dict[str, LazyArray], list[str]]:
    """Those that the layouts use, and the names of all."""
    if h5py.is_hdf5(path):
        file = h5py.File(path)
        return {key: _reversed(file[key]) for key in _KEYS if key in file}, list(file)
    from scipy.io import loadmat, matlab, whosmat  # Slow to import.

    try:
        arrays, names = loadmat(path, variable_names=_KEYS), [name for name, *_ in whosmat(path)]
    except matlab.MatReadError as error:
        raise ValueError(error) from None
    return {key: LazyArray.of(arrays[key]) for key in _KEYS if key in arrays}, names


def read_mat(path: Path) -> FieldSet:
    """Darcy's `coeff` and `sol`; Burgers' `a` and `u` of one shape; or trajectories `u` with time last."""
    arrays, names = _variables(path)
    for given, solution in (("coeff", "sol"), ("a", "u")):
        if given in arrays and solution in arrays and arrays[given].shape == arrays[solution].shape:
            return FieldSet(str(path), constant={given: arrays[given], solution: arrays[solution]})
    u = arrays.get("u")
    times = arrays["t"].read(slice(None)).ravel().astype(float) if "t" in arrays else None
    # Without `a` or `t`, only four axes are taken for the published (N, X, Y, T): three could be (N, X, Y).
    if u is None or not (
        arrays["a"].shape == u.shape[:-1]
        if "a" in arrays
        else len(u.shape) == 4 or (times is not None and len(times) == u.shape[-1])
    ):
        raise UserError(
            f"{path} has the variables {', '.join(names) or '(none)'}, in a layout that fnotool does not know. "
            "It reads `coeff` and `sol`, or `a` and `u`, of one shape (N, *grid); "
            "or `u` (N, *grid, T) with `a` (N, *grid)"
        )
    shape = (u.shape[0], u.shape[-1], *u.shape[1:-1])
    frames = LazyArray(shape, lambda rows: np.moveaxis(u.read(rows), -1, 1))
    return FieldSet(str(path), {"u": frames}, times=times if times is not None and len(times) == shape[1] else None)
