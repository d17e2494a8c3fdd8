"""The bundled upscaler beside bicubic on inputs that have been saved as JPEG: PSNR on RGB, in dB.

python -m benchmarks.jpeg FOLDER
"""

import argparse
import io
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from PIL import Image

import fnotool
from fnotool.formats.picture_folder import find_pictures, read_rgb
from fnotool.metrics import psnr

BICUBIC = Image.Resampling.BICUBIC


def gain(model: torch.nn.Module, picture: Image.Image, scale: int, quality: int) -> float:
    size = picture.width // scale, picture.height // scale
    truth, stream = picture.crop((0, 0, size[0] * scale, size[1] * scale)), io.BytesIO()
    truth.resize(size, BICUBIC).save(stream, "JPEG", quality=quality)
    small = Image.open(stream)
    pictures = truth, fnotool.upscale(small, scale, model), small.resize(truth.size, BICUBIC)
    reference, ours, bicubic = (torch.from_numpy(np.array(x)) / 255 for x in pictures)
    return psnr(ours, reference) - psnr(bicubic, reference)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    pictures, model = [read_rgb(path) for path in find_pictures(parser.parse_args().folder)], fnotool.load("upscaler")
    for scale, quality in product((2, 4), (70, 80, 90)):
        gains = [gain(model, picture, scale, quality) for picture in pictures]
        print(f"x{scale}, quality {quality}: {fmean(gains):+.2f} dB over bicubic; the worst picture {min(gains):+.2f}")


if __name__ == "__main__":
    main()
