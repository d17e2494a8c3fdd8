"""Every transform and wavenumber grid: Fourier for periodic fields, sine for walls, cosine for pictures."""

from fnotool.spectral.cosine import cosine_filter, cosine_frequencies, cosine_low_pass, dct_matrix
from fnotool.spectral.fourier import FourierBasis, fft_wavenumbers, fourier_basis, resize, wavenumbers
from fnotool.spectral.sine import poisson_solver

__all__ = [
    "FourierBasis",
    "cosine_filter",
    "cosine_frequencies",
    "cosine_low_pass",
    "dct_matrix",
    "fft_wavenumbers",
    "fourier_basis",
    "poisson_solver",
    "resize",
    "wavenumbers",
]
