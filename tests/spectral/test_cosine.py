import numpy as np
import torch
from scipy import fft
from torch.testing import assert_close

from fnotool.spectral import cosine_filter, cosine_low_pass


def test_filter_agrees_with_scipy():
    x, response = torch.randn(2, 3, 7, 10).double(), torch.randn(7, 10, 3).double()
    coefficients = fft.dctn(x.numpy(), axes=(2, 3), norm="ortho") * response.permute(2, 0, 1).numpy()
    np.testing.assert_allclose(cosine_filter(x, response), fft.idctn(coefficients, axes=(2, 3), norm="ortho"))


def test_low_pass_is_an_orthogonal_projector_of_the_small_picture_s_rank():
    matrix = cosine_low_pass(torch.eye(12 * 8).double().view(-1, 1, 12, 8), (3, 4)).flatten(1)
    assert_close(matrix, matrix.T)
    assert_close(matrix @ matrix, matrix)
    assert round(matrix.trace().item()) == 4 * 2
