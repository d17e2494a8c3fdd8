from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from scipy.io import savemat

from fnotool.datasets.matching import find_periodic
from fnotool.errors import UserError
from fnotool.formats import read_fields
from fnotool.formats.well import Layout, write_well

TRAJECTORIES = np.random.default_rng(0).standard_normal((3, 4, 5, 6)).astype(np.float32)  # (N, T, X, Y)


def save_well(path, values):
    axes = tuple(np.arange(n) / n for n in values.shape[2:])
    layout = Layout("test", axes, (True, False), 0.5 * np.arange(values.shape[1]), ("u",), (), {"nu": 0.1})
    with write_well(Path(path), layout, len(values)) as datasets:
        datasets["u"][...] = values


def save_mat73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            file[name] = values.T
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def fno_variables(values):
    return {"a": values[:, 0], "u": np.moveaxis(values, 1, -1), "t": np.arange(1.0, values.shape[1] + 1)[None]}


WRITERS = {
    "well": save_well,
    "mat5": lambda path, values: savemat(path, fno_variables(values)),
    "mat73": lambda path, values: save_mat73(path, fno_variables(values)),
    "pt": lambda path, values: torch.save({"x": torch.tensor(values[:, 0]), "y": torch.tensor(values)}, path),
}


def everything(path):
    fields = read_fields(Path(path))
    return fields.read(fields.names, range(fields.samples), fields.frames).numpy()


@pytest.mark.parametrize("layout", WRITERS)
@pytest.mark.parametrize("values", [TRAJECTORIES, TRAJECTORIES[:, :3, :3, :3], TRAJECTORIES[:1]])
def test_every_layout_gives_the_same_trajectories_whatever_its_name(layout, values):
    WRITERS[layout]("data.bin", values)
    np.testing.assert_array_equal(everything("data.bin")[:, :, 0], values)


@pytest.mark.parametrize("layout", WRITERS)
def test_half_a_file_is_refused(layout):
    WRITERS[layout]("data.bin", TRAJECTORIES)
    whole = Path("data.bin").read_bytes()
    Path("half.bin").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(UserError, match=r"half\.bin is damaged"):
        everything("half.bin")


@pytest.mark.parametrize("layout", WRITERS)
def test_a_nan_is_named_with_its_field_and_sample(layout):
    values = TRAJECTORIES.copy()
    values[2, 1, 3, 4] = np.nan
    WRITERS[layout]("data.bin", values)
    with pytest.raises(UserError, match=r"data\.bin: field '[uy]' is NaN or infinite in sample 2"):
        everything("data.bin")


@pytest.mark.parametrize("save", [savemat, save_mat73])
@pytest.mark.parametrize(("given", "solution"), [("coeff", "sol"), ("a", "u")])
def test_steady_mat_files(save, given, solution):
    save("data.mat", {solution: TRAJECTORIES[:, 1], given: TRAJECTORIES[:, 0], "Kcoeff": TRAJECTORIES[:, 2]})
    assert read_fields(Path("data.mat")).names == [given, solution]
    np.testing.assert_array_equal(everything("data.mat")[:, 0], TRAJECTORIES[:, :2])


def test_an_ambiguous_mat_file_is_not_guessed():
    savemat("data.mat", {"u": TRAJECTORIES[0]})
    with pytest.raises(UserError, match="variables u, in a layout"):
        read_fields(Path("data.mat"))


@pytest.mark.parametrize(
    ("x", "y", "names", "grid"),
    [
        ((4, 9), (4, 9), ["x", "y"], (9,)),
        ((4, 9, 7), (4, 9, 7), ["x", "y"], (9, 7)),
        ((4, 1, 9, 7), (4, 9, 7), ["x", "y"], (9, 7)),
        ((4, 2, 9, 7), (4, 1, 9, 7), ["x0", "x1", "y"], (9, 7)),
        ((4, 5, 9, 7), (4, 2, 9, 7), ["x0", "x1", "x2", "x3", "x4", "y0", "y1"], (9, 7)),
        ((4, 8, 9, 7), (4, 8, 9, 7), ["x", "y"], (8, 9, 7)),
    ],
)
def test_steady_pt_files(x, y, names, grid):
    torch.save({"x": torch.rand(x) > 0.5, "y": torch.rand(y).double()}, "data.pt")
    fields = read_fields(Path("data.pt"))
    assert (fields.names, fields.grid) == (names, grid)


def test_a_pickle_is_never_run():
    class Trap:
        def __reduce__(self):
            return Path("sprung").touch, ()

    torch.save({"x": Trap()}, "data.pt")
    with pytest.raises(UserError, match="never loads"):
        read_fields(Path("data.pt"))
    assert not Path("sprung").exists()


def test_well_files_keep_their_metadata_and_unfold_vectors():
    save_well("data.h5", TRAJECTORIES)
    velocity = np.arange(12.0).reshape(1, 6, 2)
    with h5py.File("data.h5", "r+") as file:
        file["t1_fields"].attrs["field_names"] = ["wind"]
        file["t1_fields/wind"] = velocity
        file["t1_fields/wind"].attrs.update(sample_varying=False, time_varying=False, dim_varying=[False, True])
    fields = read_fields(Path("data.h5"))
    assert (fields.periodic, fields.time_step, fields.parameters) == ((True, False), 0.5, {"nu": 0.1})
    assert fields.names == ["u", "wind_x", "wind_y"]
    np.testing.assert_array_equal(fields.read(["wind_y"], range(1, 3), 1)[1, 0, 0], velocity[..., 1].repeat(5, 0))


def test_a_newer_data_format_is_refused_by_name():
    save_well("data.h5", TRAJECTORIES)
    with h5py.File("data.h5", "r+") as file:
        file.attrs["fnotool_format_version"] = 99
    with pytest.raises(UserError, match="format version 99"):
        read_fields(Path("data.h5"))


def test_periodic_axes_are_recognised_where_the_file_is_silent():
    x, y = torch.meshgrid(torch.arange(20) / 20, torch.arange(17) / 17, indexing="ij")
    field = torch.sin(2 * torch.pi * (x + torch.rand(30, 1, 1))) * y * (1 - y)  # Continuous in y too, but kinked.
    torch.save({"x": field, "y": field}, "data.pt")
    assert find_periodic(read_fields(Path("data.pt"))) == (True, False)


@pytest.mark.parametrize(
    ("name", "samples", "frames", "periodic"),
    [("darcy_train_16", 1000, 1, (False, False)), ("burgers_train_16", 800, 17, (True,))],
)
def test_neuraloperator_s_own_files(public_data, name, samples, frames, periodic):
    fields = read_fields(public_data / "pde" / f"{name}.pt")
    assert (fields.samples, fields.frames, find_periodic(fields)) == (samples, frames, periodic)
