"""Meshes as solvers write them, and what a model makes of them."""

from pathlib import Path

import meshio
import numpy as np
import pytest
import pyvista as pv
import torch

import fnotool
from fnotool.simulations.formats import read_fields
from fnotool.spectral import PointBasis


def sheet(width=1.0, count=12, uneven=False):
    """A rectangle of triangles, with a field that depends on its whole shape."""
    x = np.linspace(0, 1, count) ** (1.6 if uneven else 1)
    mesh = pv.StructuredGrid(*np.meshgrid(width * x, np.linspace(0, 1, count - 2), [0.0])).cast_to_unstructured_grid()
    mesh = mesh.triangulate()
    mesh["u"] = 2 + width * np.sin(np.pi * mesh.points[:, 0] / width) * mesh.points[:, 1]
    return mesh


def write_sheets(folder, change=lambda mesh: mesh, count=40):
    Path(folder).mkdir()
    for number, width in enumerate(np.random.default_rng(0).uniform(0.7, 1.3, count)):
        change(sheet(width, 11 + number % 3)).save(f"{folder}/sheet{number}.vtu")


def geometry_of(path):
    return read_fields(Path(path)).domain.parts[0].geometry


def test_the_basis_at_points_is_the_direct_sum(monkeypatch):
    points, volumes, field = (
        2 * torch.rand(2, 2, 50).double() - 1,
        torch.rand(2, 50).double(),
        torch.randn(2, 3, 50).double(),
    )
    k = torch.cartesian_prod(torch.arange(-2, 3), torch.arange(2)).double()
    waves = torch.exp(2j * torch.pi / 2.5 * (k @ points)) * ((k / torch.tensor([3, 2])).norm(dim=1) < 1)[:, None]
    exact = torch.einsum("bkp,bcp->kbc", waves.conj(), (field * volumes[:, None]).to(waves))
    monkeypatch.setattr("fnotool.spectral.points._FEWEST_POINTS", 1)
    for room in (2**20, 500):
        for limit in ("_MOST_KEPT", "_IN_THE_CACHE"):
            monkeypatch.setattr(f"fnotool.spectral.points.{limit}", room)
        basis = PointBasis(points, volumes, (3, 2))
        torch.testing.assert_close(spectrum := basis.forward(field), exact.view(5, 2, 2, 3))
        torch.testing.assert_close(
            basis.inverse(spectrum), torch.einsum("kbc,bkp->bcp", exact * (1 + k[:, 1, None, None]), waves).real
        )


def test_a_ring_s_boundary_has_its_distance_normal_and_curvature():
    ring = pv.Disc(inner=1, outer=2, r_res=8, c_res=200).cast_to_unstructured_grid()
    ring["u"] = ring.points[:, 0]
    ring.save("ring.vtu")
    found, radius = geometry_of("ring.vtu"), np.linalg.norm(ring.points, axis=1)
    assert found.volumes.sum() == pytest.approx(3 * np.pi, rel=1e-3)
    np.testing.assert_allclose(found.distance, np.minimum(radius - 1, 2 - radius), atol=1e-5)
    for edge, sign in ((1, -1), (2, 1)):
        near = abs(radius - edge) < 0.3
        np.testing.assert_allclose(found.normal[near], sign * ring.points[near] / radius[near, None], atol=1e-4)
        np.testing.assert_allclose(found.curvature[near], sign / edge, rtol=1e-3)


def test_a_surface_in_space_has_its_own_normals():
    ball = pv.Icosphere(radius=2, nsub=3)
    ball["u"] = ball.points[:, 0]
    ball.save("ball.vtp")
    found = geometry_of("ball.vtp")
    assert found.volumes.sum() == pytest.approx(16 * np.pi, rel=0.01) and found.curvature.mean() == pytest.approx(
        0.5, rel=0.02
    )


def test_every_piece_of_a_file_is_read():
    pieces = []
    for shift in (0, 2):
        sheet().translate([shift, 0, 0]).save("part.vtu", binary=False)
        head, rest = Path("part.vtu").read_text().split("<Piece")
        pieces.append("<Piece" + rest.split("</Piece>")[0] + "</Piece>")
    Path("both.vtu").write_text(head + "".join(pieces) + "</UnstructuredGrid></VTKFile>")
    assert geometry_of("both.vtu").volumes.sum() == pytest.approx(2)


def test_quadratic_cells_from_gmsh_have_the_right_volume():
    corners = np.vstack([np.zeros(3), np.eye(3)])
    middles = [corners[[a, b]].mean(0) for a, b in ((0, 1), (1, 2), (0, 2), (0, 3), (1, 3), (2, 3))]
    mesh = meshio.Mesh(np.vstack([corners, middles]), {"tetra10": [range(10)]}, {"u": np.arange(10.0)})
    meshio.gmsh.write("cell.msh", mesh, "2.2")
    found = geometry_of("cell.msh")
    assert found.volumes.sum() == pytest.approx(1 / 6) and found.volumes.min() > 0


def test_unused_nodes_weigh_nothing_and_doubled_ones_make_no_boundary():
    whole = sheet()
    apart = whole.separate_cells()
    stray = pv.UnstructuredGrid(apart.cells, apart.celltypes, np.vstack([apart.points, [0.5, 0.5, 0]]))
    stray["u"] = stray.points[:, 0]
    whole.save("whole.vtu"), stray.save("stray.vtu")
    found = geometry_of("stray.vtu")
    assert found.volumes[-1] == 0 and found.volumes.sum() == pytest.approx(1)
    assert found.distance[:-1].max() == pytest.approx(geometry_of("whole.vtu").distance.max())


def test_values_stay_with_cells_of_mixed_kinds_and_parameters_come_from_a_table(cli):
    points = [[0, 0, 0], [1, 0, 0], [2, 0, 0], [0, 1, 0], [1, 1, 0], [2, 1, 0], [0, 2, 0], [1, 3, 0], [2, 2, 0]]
    cells, kinds = [4, 0, 1, 4, 3, 3, 1, 2, 5, 6, 3, 4, 5, 8, 7, 6, 3, 1, 5, 4], [9, 5, 7, 5]
    Path("cases").mkdir()
    for load in range(1, 13):
        mesh = pv.UnstructuredGrid(cells, kinds, np.array(points, float))
        mesh.cell_data["flux"] = load * np.arange(12.0).reshape(4, 3)
        mesh.save(f"cases/case{load}.vtu")
    table = "\ufeffFile;Load\r\n" + "".join(f"CASE{load}.vtu;{load},0\r\n" for load in range(12, 0, -1)) + ";\r\n"
    Path("cases/parameters.csv").write_text(table, encoding="utf-8")
    np.testing.assert_allclose(geometry_of("cases").volumes, [1, 0.5, 3, 0.5])
    cli("train linear --data cases -o run")
    cli("predict run --at load=4.5 -o out.vtu -o out.png")
    out = pv.read("out.vtu")
    assert out.celltypes.tolist() == kinds and out.field_data["load"] == [4.5]
    np.testing.assert_allclose(out.cell_data["flux"], 4.5 * np.arange(12).reshape(4, 3), atol=1e-2)
    Path("cases/parameters.csv").write_text(table.replace("CASE3.", "other."), encoding="utf-8")
    assert "no rows for case3.vtu" in cli("train linear --data cases", code=1).err


def shuffled(mesh):
    order = np.random.default_rng(0).permutation(mesh.n_points)
    other = pv.UnstructuredGrid({5: np.argsort(order)[mesh.cells_dict[5]]}, mesh.points[order])
    other["u"] = mesh["u"][order]
    return other


def moved(mesh):
    mesh.points = 1000 * mesh.points[:, [0, 2, 1]] + 50
    return mesh


def test_numbering_units_and_position_do_not_matter(cli):
    errors = []
    for change in (lambda mesh: mesh, shuffled, moved):
        write_sheets(folder := f"sheets{len(errors)}", change, 12)
        errors.append(
            cli(f"train auto --data {folder} --epochs 3 --set train.optimizer=adam --json").json["validation"]
        )
    assert errors[1:] == pytest.approx([errors[0]] * 2, rel=0.02)


def test_a_new_shape_is_solved_however_it_is_meshed(cli):
    write_sheets("sheets")
    cli("train auto --data sheets --epochs 250 --set model.width=12 --set model.modes=4 --set model.depth=2 -o run")
    Path("new").mkdir()
    for name, mesh in {"same": sheet(1.1), "fine": sheet(1.1, 24), "uneven": sheet(1.1, 20, uneven=True)}.items():
        mesh.rename_array("u", "truth")
        mesh.save(f"{name}.vtu")
        mesh.clear_data()
        mesh.save(f"new/{name}.vtu")
    cli("predict run --data new -o solved --interval 0.9")
    for name in ("same", "fine", "uneven"):
        out, truth = pv.read(f"solved/{name}.vtu"), pv.read(f"{name}.vtu")["truth"]
        assert np.linalg.norm(out["u"] - truth) < 0.03 * np.linalg.norm(truth) and (out["u_low"] < out["u_high"]).all()
    assert "exists" in cli("predict run --data new -o solved", code=1).err
    assert "also an input" in cli("predict run --data new -o new --overwrite", code=1).err
    assert "only fnotool works out" in cli("export run -o step.onnx", code=1).err
    assert cli("eval run --data sheets --json").json["results"][0]["rel_l2"] < 0.03
    moved(sheet()).save("millimetres.vtu")
    assert "units" in cli("predict run --data millimetres.vtu -o out.vtu", code=1).err
    assert cli("eval run --report page.html --json").json["results"][0]["fields"]["u"]["peak_error"] < 0.02


def test_large_meshes_are_validated_at_some_points_with_about_the_same_error(cli, monkeypatch):
    write_sheets("sheets")
    monkeypatch.setattr("fnotool.surrogates.training.setup._POINTS_VALIDATED", 60)
    some = cli("train auto --data sheets --epochs 10 --set model.width=8 -o run --json").json["validation"]
    whole = cli("eval run --interval 0.9 --json").json["results"][0]["fields"]["u"]["fluctuation"]
    assert some != pytest.approx(whole, rel=1e-4) and some == pytest.approx(whole, rel=0.5)


def test_arrays_on_points_roll_out_into_a_series(cli):
    mesh, times = sheet(), 0.5 * np.arange(40)
    u = np.cos(0.4 * times[:, None] + 3 * mesh.points[:, 0])
    np.savez("run.npz", u=u, t=times, xy=mesh.points[:, :2], triangles=mesh.cells_dict[5] + 1)
    cli("train linear --data run.npz --axes t,p --points xy --cells triangles -o run")
    cli("rollout run --data run.npz --start 38 --steps 3 -o next.pvd -o next.gif")
    series = pv.get_reader("next.pvd")
    assert series.time_values == [19, 19.5, 20]
    series.set_active_time_value(20)
    np.testing.assert_allclose(series.read()[0]["u"], np.cos(8 + 3 * mesh.points[:, 0]), atol=1e-3)
    assert cli("data inspect next.pvd --json").json["frames"] == 3


@pytest.mark.parametrize("name", ["a.vtu", "a.xdmf", "a.msh", "a.pvd", "a.csv", "a.e"])
def test_a_damaged_file_is_named(cli, name):
    Path(name).write_text("<half a file")
    assert name in cli("data inspect", name, code=1).err


@pytest.mark.filterwarnings("ignore::fnotool.Caution")
@pytest.mark.parametrize(
    ("path", "points", "cells", "times", "field", "greatest"),
    [
        ("openfoam/cavity", 882, 400, [0, 2.5], "p", 4.84853),
        ("exodus/mug.e", 3774, 2476, [0, 2], "diffused", 2),
        ("exodus/disk_out_ref.ex2", 8499, 7472, None, "Temp", 913.15),
        ("fluent/room.cas.h5", 4565, 4338, None, "SV_T", 287.999),
        ("dolfinx/poisson.xdmf", 561, 1024, None, "f", 0.338411),
        ("fenics/no_checkpoint.xdmf", 729, 3072, [0, 4], "f_5", 5),
        ("fenics/checkpoint.xdmf", 729, 3072, [0, 4], "label_u", 5),
        ("comsol/pressure_only.txt", 8, 0, None, "pabe.p_t_imag", -0.00388052),
        ("paraview-csv", 7219, 0, None, "p", 270.43),
        ("vtk-series/wavy.pvd", 6400, 6241, [0, 14], "z", None),
        ("vtk-series/mesh.vtu.series", 6400, 6241, [0, 14], "z", None),
    ],
)
def test_solvers_files_are_described(cli, public_data, path, points, cells, times, field, greatest):
    found = cli("data inspect --json", public_data / "simulations/solver-files" / path).json
    assert (found["points"], found["cells"], found["times"]) == (points, cells, times and pytest.approx(times))
    (array,) = (array for array in found["arrays"] if array["key"] == field)
    assert greatest is None or array.get("last_range", array["range"])[1] == pytest.approx(greatest, rel=1e-5)


def test_each_time_and_each_layout_has_its_own_values(public_data):
    def values(path, name, sample=0):
        fields = read_fields(public_data / "simulations/solver-files" / path)
        return fields.read([name], [sample], range(fields.frames))[0, :, 0]

    pressure = values("openfoam/cavity", "p")
    assert not pressure[0].any() and len(pressure.unique(dim=0)) == 6
    plain, checkpoint = values("fenics/no_checkpoint.xdmf", "f_5"), values("fenics/checkpoint.xdmf", "label_u")
    torch.testing.assert_close(plain, checkpoint)
    for suffix in ("txt", "csv"):
        assert values(f"comsol/pressure_acceleration_parametric_time.{suffix}", "actd.p_t")[1, 0] == pytest.approx(
            330.57, abs=1e-3
        )


def test_a_model_for_grids_refuses_a_mesh(cli):
    sheet().save("sheet.vtu")
    assert "for a grid" in cli("predict darcy --data sheet.vtu", code=1).err
    with pytest.raises(fnotool.UserError, match="needs an input"):
        fnotool.train("sheet.vtu", 0.01)
