from pathlib import Path

import numpy as np
import pytest
import pyvips
from PIL import Image, ImageCms, ImageOps, ImageSequence

import fnotool


@pytest.fixture
def small(photo):
    picture = photo.crop((40, 40, 80, 70))
    picture.save("in.png")
    return picture


def error(a, b):
    return np.sqrt(np.mean((np.asarray(a, float) - np.asarray(b, float)) ** 2))


def names(folder="."):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("flags", "name", "size"),
    [
        ("--scale 3.2", "in_x3.2.png", (128, 96)),
        ("--scale 1.15", "in_x1.15.png", (46, 35)),
        ("--scale 0.5", "in_x0.5.png", (20, 15)),
        ("--size 100x31", "in_100x31.png", (100, 31)),
        ("--width 90", "in_w90.png", (90, 68)),
        ("--height 60 --format jpg", "in_h60.jpg", (80, 60)),
        ("--scale 2 -o deep/out.webp", "deep/out.webp", (80, 60)),
    ],
)
def test_size_and_name(cli, small, flags, name, size):
    cli(f"upscale in.png {flags}")
    assert Image.open(name).size == size


def test_the_command_and_python_agree_and_scale_1_changes_nothing(cli, small):
    cli("upscale in.png --scale 3.2")
    assert error(Image.open("in_x3.2.png"), fnotool.upscale(small, 3.2)) == 0
    assert error(fnotool.upscale(small, 1), small) == 0


@pytest.mark.parametrize("scale", [1.25, 2, 3.2, 8])
def test_the_bundled_model_beats_bicubic_on_a_photo_it_never_saw(cli, photo, scale):
    photo.save("photo.png")
    (result,) = cli("eval --data photo.png --json --scale", scale).json["results"]
    assert result["model"] == "upscaler"
    assert result["psnr"] > result["baseline"]["psnr"] + 0.5


def test_the_bundled_model_has_its_stored_score_on_set5(cli, public_data):
    (result,) = cli("eval upscaler --scale 4 --json --data", public_data / "images/test/Set5").json["results"]
    stored = next(score for score in cli("info upscaler --json").json["scores"] if score["scale"] == 4)
    assert result["psnr"] == pytest.approx(stored["psnr"], abs=0.02)
    assert result["psnr"] > 30.9


@pytest.mark.parametrize("size", [(1, 1), (1, 500)])
def test_extreme_sizes(size):
    assert fnotool.upscale(Image.new("L", size, 77), 3).getcolors() == [(9 * size[1], 77)]


def test_alpha_is_kept_with_no_fringe(cli):
    pixels = np.full((20, 20, 4), (0, 255, 0, 0), np.uint8)
    pixels[5:15, 5:15] = (200, 30, 30, 255)
    Image.fromarray(pixels).save("in.png")
    cli("upscale in.png --scale 3")
    result = np.asarray(Image.open("in_x3.png"))
    assert result[30, 30, 3] == 255 and result[2, 2, 3] == 0
    assert (result[result[..., 3] > 0][:, :3] == (200, 30, 30)).all()
    assert "cannot hold transparency" in cli("upscale in.png --scale 3 --format jpg", code=1).err


@pytest.mark.parametrize(("mode", "result"), [("L", "L"), ("LA", "LA"), ("1", "L"), ("P", "RGB"), ("CMYK", "RGB")])
def test_modes(small, mode, result):
    source = small.convert(mode, dither=Image.Dither.NONE)
    large = fnotool.upscale(source, 2)
    assert large.mode == result
    assert error(large.resize(source.size), source.convert(result)) < (30 if mode == "1" else 5)


@pytest.mark.parametrize("suffix", ["png", "tiff"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_16_bits_stay_16_bits(cli, suffix, channels):
    dark_ramp = np.broadcast_to(np.arange(0, 200, 5, dtype=np.uint16)[:, None, None] + 1, (40, 12, channels))
    kind = "grey16" if channels == 1 else "rgb16"
    pyvips.Image.new_from_array(dark_ramp.copy(), interpretation=kind).write_to_file(f"in.{suffix}")
    cli(f"upscale in.{suffix} --scale 2")
    result = np.atleast_3d(pyvips.Image.new_from_buffer(Path(f"in_x2.{suffix}").read_bytes(), "").numpy())
    assert (result.dtype, result.shape) == (np.uint16, (80, 24, channels))
    assert error(result.reshape(40, 2, 12, 2, channels).mean((1, 3)), dark_ramp) < 10


def test_orientation_profile_exif_and_printed_size(cli, small):
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif.update({274: 6, 315: "Someone"})
    small.save("in.jpg", quality=98, subsampling=0, exif=exif, icc_profile=profile, dpi=(300, 150))
    cli("upscale in.jpg --scale 2")
    result = Image.open("in_x2.jpg")
    assert error(result.resize((30, 40)), ImageOps.exif_transpose(Image.open("in.jpg"))) < 5
    assert (result.info["icc_profile"], result.info["dpi"]) == (profile, (300, 600))
    assert (result.getexif().get(274, 1), result.getexif()[315]) == (1, "Someone")


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "tiff"])
def test_every_frame_is_kept_with_its_timing(cli, suffix):
    first, *rest = (Image.new("RGB", (8, 6), (grey,) * 3) for grey in (20, 120, 220))
    first.save(f"in.{suffix}", save_all=True, append_images=rest, duration=[50, 200, 70], loop=3, lossless=True)
    cli(f"upscale in.{suffix} --scale 2")
    result = Image.open(f"in_x2.{suffix}")
    frames = [(f.convert("L").getpixel((15, 11)), f.info.get("duration")) for f in ImageSequence.Iterator(result)]
    assert [grey for grey, _ in frames] == pytest.approx([20, 120, 220], abs=2)
    if suffix != "tiff":
        assert ([duration for _, duration in frames], result.info["loop"]) == ([50, 200, 70], 3)


def test_one_bad_file_does_not_stop_a_batch_and_a_second_run_repeats_nothing(cli, small):
    Path("in/sub").mkdir(parents=True)
    for name in ("a.png", "a.jpg", "b[red].png", "图.png", "sub/c.png"):
        small.save(f"in/{name}")
    Path("in/desktop.ini").write_text("[.ShellClassInfo]")
    Path("in/empty.png").touch()
    before = names("in")
    failed = cli("upscale in --scale 2 --format png", code=1)
    assert "1 of 5" in failed.err and "empty.png" in failed.err and "b[red]_x2.png" in failed.out
    after = names("in")
    assert set(after) - set(before) == {"a_jpg_x2.png", "a_png_x2.png", "b[red]_x2.png", "图_x2.png"}
    Path("in/empty.png").unlink()
    assert cli("upscale in --scale 2 --format png --skip-existing").out == ""
    for _ in range(2):
        cli("upscale in --scale 3 -r -o in/large --overwrite")
    assert names("in/large") == ["a_x3.jpg", "a_x3.png", "b[red]_x3.png", "sub/c_x3.png", "图_x3.png"]


def test_every_ordinary_file_survives_the_round_trip(cli, public_data):
    from fnotool.formats.picture import read_picture

    def as_shown(frame, size):
        pixels = (frame / np.iinfo(frame.dtype).max).astype(np.float32)
        pixels = pixels[..., :-1] * pixels[..., -1:] if frame.shape[2] in (2, 4) else pixels
        return np.asarray(Image.fromarray(pixels.mean(2)).resize(size, Image.Resampling.BOX))

    paths = [p for p in (public_data / "images/formats").rglob("*.*") if np.prod(Image.open(p).size) < 200**2]
    cli("upscale --scale 2 -o out", *paths)
    for path in paths:
        source, result = read_picture(path), read_picture(Path("out", f"{path.stem}_x2{path.suffix}"))
        assert (len(result.frames), result.frames[0].dtype) == (len(source.frames), source.frames[0].dtype), path
        size = tuple(max(side // 4, 1) for side in source.frames[-1].shape[1::-1])
        assert error(as_shown(result.frames[-1], size), as_shown(source.frames[-1], size)) < 0.06, path
