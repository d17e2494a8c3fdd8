"""Random pages of text and line drawings, which sets of photos lack, to train the upscaler on.

python -m benchmarks.drawings FOLDER [--count 16] [--seed 0]
"""

import argparse
import string
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

_SIDE, _OVERSAMPLING = 640, 3
_FONTS = "DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "DejaVuSansMono", "DejaVuSerif-Italic", "STIXGeneral"
_LETTERS = list(4 * string.ascii_lowercase + string.ascii_uppercase + string.digits + ".,:-()/" + 24 * " ")


def _colour(rng: np.random.Generator, light: bool) -> tuple[int, ...]:
    """Half the time pure white or black."""
    distance = rng.integers(150, size=3) * (rng.random() < 0.5)
    return tuple(int(level) for level in (255 - distance // 2 if light else distance))


def _write(draw: ImageDraw.ImageDraw, side: int, light: bool, rng: np.random.Generator) -> None:
    top = 0.0
    while top < side:
        size = _OVERSAMPLING * rng.uniform(28, 84)
        font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{rng.choice(_FONTS)}.ttf"), size)
        draw.text((rng.uniform(0, size), top), "".join(rng.choice(_LETTERS, 48)), _colour(rng, not light), font)
        top += size * rng.uniform(1.1, 1.8)


def _sketch(draw: ImageDraw.ImageDraw, side: int, light: bool, rng: np.random.Generator) -> None:
    for _ in range(30):
        corner, extent = rng.uniform(-0.1, 0.9, 2) * side, rng.uniform(0.05, 0.5, 2) * side
        box, ink = [*corner, *corner + extent], _colour(rng, not light)
        width, fill = round(_OVERSAMPLING * rng.uniform(1.5, 9)), _colour(rng, light) if rng.random() < 0.4 else None
        kind = rng.integers(4)
        if kind == 0:
            draw.ellipse(box, fill, ink, width)
        elif kind == 1:
            draw.rounded_rectangle(box, extent.min() * rng.choice([0, 0.2]), fill, ink, width)
        else:
            turns = rng.uniform(0, 7) + (kind - 2) * 3 * np.sin(np.linspace(0, rng.uniform(1, 6), 100))
            steps = np.stack([np.cos(turns), np.sin(turns)], axis=1) * extent.sum() / 100
            draw.line((corner + steps.cumsum(0)).ravel().tolist(), ink, width, "curve")


def drawing(number: int, seed: int = 0) -> Image.Image:
    """Text for an even `number`, and lines for an odd one."""
    rng, side = np.random.default_rng([seed, number]), _SIDE * _OVERSAMPLING
    light = rng.random() < 0.75
    page = Image.new("RGB", (side, side), _colour(rng, light))
    (_sketch if number % 2 else _write)(ImageDraw.Draw(page), side, light, rng)
    return page.reduce(_OVERSAMPLING)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for number in range(arguments.count):
        drawing(number, arguments.seed).save(arguments.folder / f"drawing-{number}.png")


if __name__ == "__main__":
    main()
