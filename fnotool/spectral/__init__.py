"""Every transform and wavenumber grid: Fourier for periodic fields, cosine for pictures."""

from fnotool.spectral.cosine import cosine_filter, cosine_frequencies, cosine_low_pass
from fnotool.spectral.fourier import FourierBasis, fft_wavenumbers, fourier_basis, resize, wavenumbers

__all__ = [
    "FourierBasis",
    "cosine_filter",
    "cosine_frequencies",
    "cosine_low_pass",
    "fft_wavenumbers",
    "fourier_basis",
    "resize",
    "wavenumbers",
]
