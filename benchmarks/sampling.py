"""What sampling does at x4: how close eight steps come to a fine solution, and how their detail compares.

python -m benchmarks.sampling FOLDER [--model MODEL]
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor

import fnotool
from fnotool.diffusion.time_steps import LOGARITHMIC
from fnotool.formats.picture_folder import find_pictures, read_rgb
from fnotool.metrics import luma
from fnotool.models.difffno import Sampling
from fnotool.tasks.picture_scores import compare, round_trip

SCALE, CROP = 4, 64


def fine_spectrum(picture: Tensor) -> Tensor:
    """Luma's power in dB, in twelve rings between the input's Nyquist frequency and the output's."""
    y = luma(picture)[0]
    window = torch.hann_window(y.shape[0])[:, None] * torch.hann_window(y.shape[1])
    power = torch.fft.fft2((y - y.mean()) * window).abs().square()
    radius = torch.hypot(torch.fft.fftfreq(y.shape[0])[:, None], torch.fft.fftfreq(y.shape[1]))
    rings = torch.bucketize(radius, torch.linspace(0.5 / SCALE, 0.5, 13))
    return 10 * torch.stack([power[rings == ring].mean() for ring in range(1, 13)]).log10()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="upscaler")
    arguments = parser.parse_args()
    model, unfitted = fnotool.load(arguments.model), fnotool.load(arguments.model)
    unfitted.omega.copy_(torch.tensor(LOGARITHMIC))
    figures: dict[str, list[float]] = {}
    for picture in map(read_rgb, find_pictures(arguments.folder)):
        for steps in (1, 8):
            truth, (output,) = round_trip([model], picture, SCALE, "y", Sampling(steps=steps))
            gap = (fine_spectrum(output) - fine_spectrum(truth)).abs().mean()
            figures.setdefault(f"--steps {steps}: PSNR, dB", []).append(compare(output, truth, SCALE, "y").psnr)
            figures.setdefault(f"--steps {steps}: gap to the truth's fine spectrum, dB", []).append(float(gap))
        left, top = ((side - CROP) // 2 for side in picture.size)
        crop = picture.crop((left, top, left + CROP, top + CROP))
        (fine,) = round_trip([unfitted], crop, SCALE, "y", Sampling(steps=64))[1]
        for name, network, uniform in (
            ("fitted", model, False),
            ("unfitted", unfitted, False),
            ("uniform", model, True),
        ):
            (coarse,) = round_trip([network], crop, SCALE, "y", Sampling(steps=8, uniform=uniform))[1]
            error = 255 * float((coarse - fine).square().mean().sqrt())
            figures.setdefault(f"8 {name} steps: RMS distance from 64 steps, 8-bit levels", []).append(error)
    for name, values in figures.items():
        print(f"{name:62} {sum(values) / len(values):7.2f}")


if __name__ == "__main__":
    main()
