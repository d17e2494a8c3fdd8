import numpy as np
import pytest
import torch
from torch.testing import assert_close

import fnotool
from fnotool.metrics import psnr
from fnotool.models.difffno import DiffFNO, DiffFNOConfig
from fnotool.models.super_resolve import Sampling, super_resolve
from fnotool.resample import resample, whole
from fnotool.tasks.superres import SuperResConfig, SuperResTask
from fnotool.tasks.task import Step

ONE = {"fourier_layers": 1, "attention_layers": 1}
FORMS = pytest.mark.parametrize("input_operators", [ONE, None], ids=["compact", "paper"])


def tiny(input_operators):
    settings = {"width": 8, "encoder_blocks": 1, "denoiser_width": 8, "time_frequencies": 4}
    return DiffFNO(DiffFNOConfig(input_operators=input_operators, denoiser_operators=ONE, **settings))


def as_tensor(photo):
    return torch.from_numpy(np.array(photo)).permute(2, 0, 1) / 255


@FORMS
def test_an_untrained_model_is_bicubic(input_operators):
    low_res, window = torch.rand(1, 3, 9, 11), whole((9, 11), (29, 17))
    assert_close(tiny(input_operators)(low_res, window), resample(low_res, window))


@FORMS
def test_the_loss_reaches_every_parameter(input_operators, photo, randomise):
    model = randomise(tiny(input_operators), 0.02)
    config = SuperResConfig(patch=16, scales=[{"low": 2.3, "high": 2.3}], jpeg_share=0.5)
    (loss,) = SuperResTask(model, config, [photo], []).losses(Step(0, 0, 0.0, 4))
    loss.total.backward()
    assert [name for name, p in model.named_parameters() if not (p.grad.any() and p.grad.isfinite().all())] == []


@FORMS
def test_samples_repeat_for_one_seed_and_differ_between_seeds(input_operators, randomise):
    model, low_res = randomise(tiny(input_operators), 0.02), torch.rand(3, 10, 12)
    first, again, other = (super_resolve(model, low_res, (25, 30), Sampling(3, seed)) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.allclose(first, other, atol=0.01)


@pytest.mark.parametrize(("steps", "least"), [(1, 55), (4, 45)])
def test_tiles_agree_with_the_whole_picture(photo, steps, least):
    model, low_res = fnotool.load("upscaler"), as_tensor(photo)[:, :75, :101]
    untiled, tiled = (super_resolve(model, low_res, (240, 323), Sampling(steps, tile=side)) for side in (512, 40))
    assert psnr(tiled, untiled) > least


@pytest.mark.parametrize("size", [(20, 31), (61, 90), (500, 13), (13, 700)])
def test_tiled_bicubic_is_exact(size):
    picture = torch.rand(3, 61, 90)
    expected = resample(picture, whole((61, 90), size)).clamp(0, 1)
    assert_close(super_resolve(None, picture, size, Sampling(tile=16)), expected)


def test_a_flat_picture_stays_flat():
    flat = torch.tensor([3, 128, 255], dtype=torch.uint8)[:, None, None]
    assert (super_resolve(fnotool.load("upscaler"), flat.expand(3, 20, 30), (64, 96)) == flat).all()
