"""PNG and TIFF with 16 bits a channel, through libvips: Pillow silently reads most of them as 8-bit."""

from pathlib import Path

import numpy as np
from PIL import Image, TiffImagePlugin

from fnotool.errors import UserError

_MILLIMETRES_PER_INCH = 25.4


def is_deep(image: Image.Image) -> bool:
    """Ask before the image is loaded."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return 16 in image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, ()) and image.mode not in ("CMYK", "I")
    return image.format == "PNG" and ";16" in str(getattr(image, "tile", "")) and not getattr(image, "is_animated", 0)


def read(path: Path, pages: int) -> list[np.ndarray]:
    """Upright uint16 (H, W, C)."""
    import pyvips  # Slow to import, and seldom needed.

    data = path.read_bytes()
    options = [{"page": page} for page in range(pages)] if pages > 1 else [{}]
    try:
        images = [pyvips.Image.new_from_buffer(data, "", **page).autorot() for page in options]
        return [np.atleast_3d(image.numpy()) for image in images]
    except pyvips.Error as error:
        raise ValueError(error.message) from None


def encode(
    frames: list[np.ndarray],
    file_format: str,
    profile: bytes | None,
    exif: bytes | None,
    dpi: tuple[float, float] | None,
) -> bytes:
    import pyvips

    if len(frames) > 1 and (file_format != "TIFF" or len({(frame.shape, frame.dtype) for frame in frames}) > 1):
        raise UserError("several 16-bit pages can be written only as TIFF, and only if they are alike in size")
    interpretation = "grey16" if frames[0].shape[2] < 3 else "rgb16"
    image = pyvips.Image.new_from_array(np.concatenate(frames), interpretation=interpretation)
    x_resolution, y_resolution = (value / _MILLIMETRES_PER_INCH for value in dpi or (72, 72))
    image = image.copy(xres=x_resolution, yres=y_resolution)
    image.set_type(pyvips.GValue.gint_type, "page-height", len(frames[0]))
    for name, blob in (("icc-profile-data", profile), ("exif-data", exif)):
        if blob:
            image.set_type(pyvips.GValue.blob_type, name, blob)
    if file_format == "PNG":
        return image.pngsave_buffer(bitdepth=16, compression=2)
    return image.tiffsave_buffer(compression="deflate", resunit="inch")
