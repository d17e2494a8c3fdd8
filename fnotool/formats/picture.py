"""Pictures as people save them: with alpha, 16 bits, colour profiles, EXIF, and several frames or pages."""

import io
import struct
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageSequence, PngImagePlugin

from fnotool.errors import UserError
from fnotool.files import atomic
from fnotool.formats import deep_colour
from fnotool.formats.picture_folder import open_picture

MOST_PIXELS, MOST_FRAMES = 1_000_000_000, 100_000
"""In one file, over all its frames."""

_LONGEST_SIDE = {"WEBP": 16383, "JPEG": 65500, "GIF": 65535, "AVIF": 32768, "HEIF": 16384}
_OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 2},  # The usual 6 takes longer than the upscaling, to save a tenth of the size.
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"quality": 95},
    "AVIF": {"quality": 90, "subsampling": "4:4:4"},
    "HEIF": {"quality": 80, "enc_params": {"preset": "fast"}},
    "TIFF": {"compression": "tiff_adobe_deflate"},
    "GIF": {"disposal": 2},
}
_PAGED = "TIFF", "HEIF"  # Their frames are pages, of any size and with no timing.
_TABLES = ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo
_DESCRIPTIVE = "ImageDescription", "Make", "Model", "Software", "DateTime", "Artist", "Copyright"


@dataclass(frozen=True)
class Picture:
    """Upright frames (H, W, C) of uint8 or uint16. C counts grey or RGB, and then alpha if there is any."""

    frames: list[np.ndarray]
    durations: list[float] = field(default_factory=list)  # Milliseconds, for an animation.
    plays: int = 0  # 0 is for ever.
    icc_profile: bytes | None = None
    gamma: float | None = None
    exif: bytes | None = None
    dpi: tuple[float, float] | None = None

    def resized(self, frames: list[np.ndarray]) -> "Picture":
        """With larger frames, which print at the same size."""
        (height, width), (new_height, new_width) = self.frames[0].shape[:2], frames[0].shape[:2]
        dpi = self.dpi and (self.dpi[0] * new_width / width, self.dpi[1] * new_height / height)
        exif = self.exif and _resized_exif(self.exif, new_width, new_height, dpi)
        return replace(self, frames=frames, dpi=dpi, exif=exif)


def has_alpha(frame: np.ndarray) -> bool:
    return frame.shape[2] in (2, 4)


def _resized_exif(data: bytes, width: int, height: int, dpi: tuple[float, float] | None) -> bytes:
    exif, tag = Image.Exif(), ExifTags.Base
    exif.load(data)
    if dpi:
        exif.update({tag.XResolution: dpi[0], tag.YResolution: dpi[1], tag.ResolutionUnit: 2})
    if ExifTags.IFD.Exif in exif:
        exif.get_ifd(ExifTags.IFD.Exif).update({tag.ExifImageWidth: width, tag.ExifImageHeight: height})
    return exif.tobytes()


def _exif_of_tiff(image: Image.Image) -> bytes | None:
    """TIFF holds its EXIF among the tags that describe its own layout."""
    tags, exif = image.getexif(), Image.Exif()
    exif.update({tag: tags[tag] for name in _DESCRIPTIVE if (tag := ExifTags.Base[name]) in tags})
    exif.update({table: tags.get_ifd(table) for table in _TABLES if table in tags})
    return exif.tobytes() if exif else None


def _to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    converted = ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB")
    assert converted
    return converted


def from_pillow(image: Image.Image) -> Picture:
    """The current frame. Palettes become RGB, and CMYK becomes sRGB."""
    turned = image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
    upright, profile = ImageOps.exif_transpose(image), image.info.get("icc_profile")
    if upright.mode in ("F", "I"):
        raise UserError("pictures of 32-bit or floating-point values have no known white; save it with 8 or 16 bits")
    if upright.mode == "CMYK" and profile:
        pixels = np.array(_to_srgb(upright, profile))
    elif upright.mode.startswith("I;16"):
        pixels = np.array(upright).astype(np.uint16)
    else:
        grey = upright.mode in ("1", "L", "LA")
        pixels = np.array(upright.convert(("L" if grey else "RGB") + ("A" if upright.has_transparency_data else "")))
    dpi = tuple(float(value) for value in image.info.get("dpi", (0, 0)))
    return Picture(
        [np.atleast_3d(pixels)],
        icc_profile=None if upright.mode == "CMYK" else profile,
        gamma=image.info.get("gamma"),
        exif=_exif_of_tiff(image) if image.format == "TIFF" else upright.info.get("exif"),
        dpi=((dpi[1], dpi[0]) if turned else (dpi[0], dpi[1])) if min(dpi) > 1 else None,
    )


def to_pillow(picture: Picture, index: int = 0) -> Image.Image:
    frame = picture.frames[index]
    image = Image.fromarray(frame[..., 0] if frame.shape[2] == 1 else frame)
    image.info.update({key: value for key in ("icc_profile", "exif", "dpi") if (value := getattr(picture, key))})
    return image


def peek(path: Path) -> list[tuple[int, int]]:
    """For each frame, the height and width that the header gives the first. Nothing is decoded or turned."""
    with open_picture(path) as image:
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        if count > MOST_FRAMES or count * image.height * image.width > MOST_PIXELS:
            raise UserError(
                f"{path} has {count:,} frames of {image.width}x{image.height}, past the limit of {MOST_FRAMES:,} "
                f"frames and {MOST_PIXELS // 10**6} megapixels"
            )
        return [(image.height, image.width)] * count


def read_picture(path: Path) -> Picture:
    with open_picture(path) as image:
        deep = deep_colour.is_deep(image)
        # A phone's JPEG carries previews as further frames, and an APNG may begin with a still for old viewers.
        stored = [image] if image.format == "MPO" else ImageSequence.Iterator(image)
        parts, durations = [], []
        for frame in stored:
            frame.load()
            parts.append(from_pillow(frame))
            durations.append(frame.info.get("duration", 0))
        first = int(bool(image.info.get("default_image")))
        frames = deep_colour.read(path, len(parts)) if deep else [part.frames[0] for part in parts[first:]]
        # A GIF counts the repeats after the first play, and plays once if it says nothing.
        loop = image.info.get("loop")
        plays = 1 if loop is None else loop + (image.format == "GIF" and loop > 0)
        timed = len(frames) > 1 and image.format not in _PAGED
        return replace(parts[0], frames=frames, durations=durations[first:] if timed else [], plays=plays)


def check_fits(picture: Picture, longest_side: int, file_format: str) -> None:
    """Refuse a format that would lose frames or transparency, or that cannot be that large."""
    if longest_side > _LONGEST_SIDE.get(file_format, longest_side):
        raise UserError(f"{file_format} holds at most {_LONGEST_SIDE[file_format]} pixels a side; use --format png")
    if file_format in ("JPEG", "BMP") and len(picture.frames) > 1:
        raise UserError(f"{file_format} cannot hold {len(picture.frames)} frames; use --format png")
    if file_format not in _PAGED and len({frame.shape[:2] for frame in picture.frames}) > 1:
        raise UserError(f"{file_format} cannot hold pages of different sizes; use --format tiff")
    if file_format in ("JPEG", "BMP") and not all(_opaque(frame) for frame in picture.frames):
        raise UserError(f"{file_format} cannot hold transparency; use --format png")


def _opaque(frame: np.ndarray) -> bool:
    return not has_alpha(frame) or bool((frame[..., -1] == np.iinfo(frame.dtype).max).all())


def eight_bit(frame: np.ndarray, file_format: str = "PNG") -> np.ndarray:
    frame = frame[..., :-1] if has_alpha(frame) and file_format in ("JPEG", "BMP") else frame
    return frame if frame.dtype == np.uint8 else ((frame.astype(np.uint32) + 128) // 257).astype(np.uint8)


def _without_profile(picture: Picture) -> Picture:
    """The same colours in sRGB, for a format that cannot hold the profile."""
    assert picture.icc_profile
    frames = []
    for frame in picture.frames:
        colour, alpha = np.split(frame, [frame.shape[2] - has_alpha(frame)], axis=2)
        frames.append(np.dstack([np.asarray(_to_srgb(to_pillow(Picture([colour])), picture.icc_profile)), alpha]))
    return replace(picture, frames=frames, icc_profile=None)


def write_picture(path: Path, picture: Picture, file_format: str) -> None:
    """PNG and TIFF keep 16 bits; the other formats have 8."""
    if picture.frames[0].dtype == np.uint16 and file_format in ("PNG", "TIFF"):
        data = deep_colour.encode(picture.frames, file_format, picture.icc_profile, picture.exif, picture.dpi)
        with atomic(path) as scratch:
            scratch.write_bytes(data)
        return
    picture = replace(picture, frames=[eight_bit(frame, file_format) for frame in picture.frames])
    grey_becomes_rgb = picture.frames[0].shape[2] < 3 and file_format in ("WEBP", "AVIF")
    if picture.icc_profile and (file_format in ("GIF", "BMP") or grey_becomes_rgb):
        picture = _without_profile(picture)
    first, *others = (to_pillow(picture, index) for index in range(len(picture.frames)))
    options: dict = _OPTIONS.get(file_format, {}) | first.info
    if file_format == "TIFF" and any(table in first.getexif() for table in _TABLES):
        del options["compression"]  # libtiff, which compresses, cannot write EXIF's nested tables.
    if others:
        options |= {"save_all": True, "append_images": others}
    if picture.durations:
        options["duration"] = picture.durations
        if file_format != "GIF" or picture.plays != 1:
            options["loop"] = picture.plays - (file_format == "GIF" and picture.plays > 0)
    if picture.gamma and file_format == "PNG":
        options["pnginfo"] = PngImagePlugin.PngInfo()
        options["pnginfo"].add(b"gAMA", struct.pack(">I", round(picture.gamma * 100_000)))
    with atomic(path) as scratch:
        first.save(scratch, file_format, **options)
