import math
from itertools import product

import pytest
import torch
from torch.testing import assert_close

from fnotool.spectral import fourier_basis, resize, wavenumbers
from fnotool.spectral.fourier import FFTBasis, MatrixBasis

CPU = torch.device("cpu")
BASES = pytest.mark.parametrize("kind", [MatrixBasis, FFTBasis])
SIZES = pytest.mark.parametrize(
    ("grid", "modes"),
    [
        ((16,), (5,)),
        ((7,), (6,)),
        ((1,), (3,)),
        ((8, 8), (1, 1)),
        ((12, 9), (4, 3)),
        ((7, 10), (4, 5)),
        ((6, 5), (6, 6)),
        ((5, 4), (4, 4)),
        ((5, 6, 7), (2, 3, 3)),
        ((4, 3, 6), (3, 3, 4)),
    ],
)


def points(grid):
    return torch.meshgrid([torch.arange(n).double() / n for n in grid], indexing="ij")


def direct_waves(grid, modes):
    """exp(2 pi i k . x) for every k of the band, one at a time: (*band, *grid). Zero where the grid is too coarse."""
    waves = []
    for k in product(*(axis.tolist() for axis in wavenumbers(modes))):
        held = all(2 * abs(p) < n for p, n in zip(k, grid))
        waves.append(held * torch.exp(2j * math.pi * sum(p * x for p, x in zip(k, points(grid)))))
    return torch.stack(waves).flatten(1)


@BASES
@SIZES
def test_forward_is_the_direct_sum(kind, grid, modes):
    field = torch.randn(2, 3, *grid, dtype=torch.float64)
    expected = torch.einsum("kx,bcx->kbc", direct_waves(grid, modes).conj(), field.flatten(2) + 0j) / math.prod(grid)
    assert_close(kind(grid, modes, torch.float64, CPU).forward(field).flatten(0, -3), expected, atol=1e-13, rtol=0)


@BASES
@SIZES
def test_inverse_is_the_direct_sum_even_for_a_spectrum_that_is_not_hermitian(kind, grid, modes):
    basis = kind(grid, modes, torch.float64, CPU)
    spectrum = torch.randn(*basis.band, 2, 3, dtype=torch.complex128)
    doubled = spectrum * torch.tensor([1] + [2] * (modes[-1] - 1))[:, None, None]
    expected = torch.einsum("kx,kbc->bcx", direct_waves(grid, modes), doubled.flatten(0, -3)).real
    assert_close(basis.inverse(spectrum).flatten(2), expected, atol=1e-12, rtol=0)


@BASES
@SIZES
def test_coordinates_obey_parseval_for_any_spectrum(kind, grid, modes):
    basis = kind(grid, modes, torch.float64, CPU)
    spectrum = torch.randn(*basis.band, 2, 3, dtype=torch.complex128)
    coordinates, points = basis.coordinates(spectrum).transpose(0, 1), basis.inverse(spectrum).flatten(2)
    assert_close(coordinates.square().sum(2), points.square().mean(2))
    assert_close(coordinates @ basis.constant, points.mean(2))


@BASES
def test_gradients_match_finite_differences(kind):
    basis = kind((5, 4), (2, 3), torch.float64, CPU)
    gain = torch.randn(*basis.band, 1, 2, dtype=torch.complex128)
    field = torch.randn(1, 2, 5, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: basis.inverse(gain * basis.forward(x)), field)


def analytic(grid):
    x, y = (2 * math.pi * axis for axis in points(grid))
    return (torch.sin(2 * y + x) + torch.cos(2 * x - y))[None, None]


@pytest.mark.parametrize("grid", [(33, 33), (31, 48), (64, 64)])
def test_one_function_has_one_spectrum_on_every_grid(grid):
    spectra = [fourier_basis(g, (4, 4), torch.float64).forward(analytic(g)) for g in ((32, 32), grid)]
    assert_close(*spectra)
    assert_close(resize(analytic((32, 32)), grid), analytic(grid))


def test_few_modes_take_matrices_and_many_the_fft():
    assert isinstance(fourier_basis((64, 64), (12, 12)), MatrixBasis)
    assert isinstance(fourier_basis((4096,), (512,)), FFTBasis)


def test_transforms_keep_their_precision_under_autocast():
    basis, field = fourier_basis((48, 48), (8, 8)), torch.randn(1, 1, 48, 48)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = basis.inverse(basis.forward(field))
    assert torch.equal(mixed, basis.inverse(basis.forward(field)))


@BASES
@SIZES
def test_the_transform_s_first_and_second_derivatives_are_those_of_finite_differences(kind, grid, modes):
    basis = kind(grid, modes, torch.float64, CPU, tuple(size + size // 3 for size in grid))
    field = torch.randn(1, 1, *grid, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(basis.forward, field, fast_mode=True)
    assert torch.autograd.gradgradcheck(basis.forward, field, fast_mode=True)
