"""Crops of pictures side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fnotool.plots.saving import save_png


class Crop(NamedTuple):
    title: str
    pixels: np.ndarray  # (H, W, 3), from 0 to 1.


def plot_sheet(path: Path, rows: Sequence[Sequence[Crop]]) -> None:
    from matplotlib.figure import Figure

    columns = max(map(len, rows))
    figure = Figure(figsize=(2.1 * columns, 2.45 * len(rows)), layout="constrained")
    for index, row in enumerate(rows):
        for column, crop in enumerate(row):
            axes = figure.add_subplot(len(rows), columns, index * columns + column + 1)
            axes.imshow(crop.pixels, interpolation="nearest")
            axes.set_title(crop.title, fontsize=8, parse_math=False)
            axes.set_axis_off()
    save_png(figure, path, dpi=100)
