"""The demo's photo with noise and JPEG's traces, enlarged by Lanczos and by the bundled upscaler.

python -m benchmarks.before_after docs/images/restored.png
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import fnotool
from benchmarks.damage import noisy, saved
from benchmarks.pictures import PHOTO

NOISE, QUALITY, SCALE = 12, 75, 2.5
_CAPTION, _GAP = 28, 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    damaged = saved(noisy(Image.open(PHOTO).convert("RGB"), NOISE, np.random.default_rng(0)), "JPEG", QUALITY)
    ours = fnotool.upscale(damaged, SCALE)
    sheet = Image.new("RGB", (2 * ours.width + _GAP, ours.height + _CAPTION), "white")
    panels = {"Lanczos": damaged.resize(ours.size, Image.Resampling.LANCZOS), "fnotool": ours}
    for left, (name, panel) in zip((0, ours.width + _GAP), panels.items()):
        sheet.paste(panel, (left, _CAPTION))
        ImageDraw.Draw(sheet).text((left + 4, 4), name, "black", ImageFont.load_default(17))
    sheet.save(parser.parse_args().output, optimize=True)


if __name__ == "__main__":
    main()
