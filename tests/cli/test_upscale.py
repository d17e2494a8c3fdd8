import errno
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import pyvips
from PIL import ExifTags, Image, ImageCms, ImageOps, ImageSequence

import fnotool
from fnotool.pictures.upscaling.tiling import tiles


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


def test_the_command_and_python_agree_and_scale_1_hardly_changes_a_clean_picture(cli, small):
    cli("upscale in.png --scale 3.2")
    assert error(Image.open("in_x3.2.png"), fnotool.upscale(small, 3.2)) == 0
    assert error(fnotool.upscale(small, 1), small) < 2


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
    assert result["psnr"] > 31.4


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


def test_each_picture_in_a_folder_is_done_or_named_as_skipped(cli, small):
    Path("pics/sub").mkdir(parents=True)
    done = ["a", "a_x40", "b", "b_h7_compare", "b_w1"]
    for name in [*done, ".hidden", "sub/c"]:
        small.save(f"pics/{name}.png")
    Path("pics/d.jxl").touch()
    said = cli("upscale pics --scale 2 -o big").err
    assert names("big") == sorted(f"{name}_x2.png" for name in done)
    assert re.findall(r"Skipped pics.(.*?):", said) == [".hidden.png", "d.jxl", "sub"]


@pytest.mark.parametrize("flag", ["--scale 1.23456789", "--width 50", "--height 50", "--size 50x31"])
def test_a_second_run_names_the_first_one_s_results_and_leaves_them(cli, small, flag):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    small.save("in.jpg", exif=exif)
    cli(f"upscale . {flag} --compare")
    first = names()
    said = cli(f"upscale . {flag} --compare --overwrite").err
    assert names() == first and said.count("the result of an earlier run") == len(first) - 2 == 4


def as_shown(path):
    """By libvips, which `upscale` does not use: upright, in sRGB and on grey, with its frames in a column."""
    several = {"n": -1} if path.suffix in (".gif", ".webp") else {}
    image = pyvips.Image.new_from_buffer(path.read_bytes(), "", **several).autorot()
    if image.interpretation == "cmyk" and not image.get_typeof("icc-profile-data"):  # Viewers differ on such a file.
        return np.asarray(Image.open(path).convert("RGB"), float)
    image = image.icc_transform("srgb", depth=8) if image.get_typeof("icc-profile-data") else image.colourspace("srgb")
    return np.float64((image.flatten(background=128) if image.hasalpha() else image).numpy())


def round_trip_error(large, source):
    """Reducing blurs single pixels, so the two are compared in blocks."""
    difference = large.reshape(len(source), 2, -1, 2, 3).mean((1, 3)) - source
    return error(np.stack([Image.fromarray(np.float32(x)).reduce(4) for x in np.moveaxis(difference, 2, 0)]), 0)


def test_every_ordinary_file_looks_the_same_once_reduced_again(cli, public_data):
    paths = sorted((public_data / "images/formats").rglob("*.*"))
    if not os.environ.get("FNOTOOL_TEST_LARGE"):
        paths = [path for path in paths if np.prod(Image.open(path).size) < 300**2]
    cli("upscale --scale 2 -o out", *paths)
    for path in paths:
        output = Path("out", f"{path.stem}_x2{path.suffix}")
        assert getattr(Image.open(output), "n_frames", 1) == getattr(Image.open(path), "n_frames", 1), path
        source, result = as_shown(path), as_shown(output)
        bicubic = np.asarray(Image.fromarray(np.uint8(source)).resize(result.shape[1::-1], Image.Resampling.BICUBIC))
        # Clipping shifts the mean of saturated patterns a few pixels wide under any sharp resampler.
        assert round_trip_error(result, source) < 4 + 2 * round_trip_error(bicubic, source), path


@pytest.mark.parametrize(("scale", "size"), [(1.15, 115), (1, 100), (0.5, 50)])
def test_a_side_of_100_comes_out_exactly(scale, size):
    assert fnotool.upscale(Image.new("L", (100, 4)), scale).width == size


@pytest.mark.parametrize("scale", ["0", "nan", "-2", "inf"])
def test_a_scale_that_is_no_size_is_refused(cli, small, scale):
    assert "above 0" in cli("upscale in.png --scale", scale, code=2).err


def test_a_reduction_does_not_alias():
    stripes = Image.fromarray(np.tile(np.uint8([0, 255]), (20, 20)))
    assert np.ptp(np.asarray(fnotool.upscale(stripes, 0.5))[:, 2:-2]) <= 1


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (13, 200, 97)])
@pytest.mark.parametrize("scale", [1.1, 4, 12])
def test_a_flat_picture_stays_flat(colour, scale):
    assert error(fnotool.upscale(Image.new("RGB", (20, 17), colour), scale), colour) == 0


@pytest.mark.parametrize("quality", [70, 75, 90])
@pytest.mark.parametrize("scale", [2, 4])
def test_a_jpeg_comes_out_no_worse_than_by_bicubic(photo, quality, scale):
    truth = photo
    truth.resize((photo.width // scale,) * 2, Image.Resampling.BICUBIC).save("in.jpg", quality=quality)
    source = Image.open("in.jpg")
    assert error(fnotool.upscale(source, scale), truth) < error(
        source.resize(truth.size, Image.Resampling.BICUBIC), truth
    )


@pytest.mark.parametrize("kind", ["photo", "gradient"])
def test_two_tile_sizes_agree(photo, kind):
    source = (photo if kind == "photo" else Image.linear_gradient("L").rotate(90)).resize((301, 203))
    a, b = (np.asarray(fnotool.upscale(source, 3.2, tile=tile), float) for tile in (110, 400))
    assert 20 * np.log10(255 / max(error(a, b), 1e-9)) > 50
    assert np.abs(a - b).mean(0).max() < 1  # A seam would stand out as a column.


@pytest.mark.parametrize(("size", "scale"), [((4000, 3000), 2), ((300, 200), 30)])
def test_the_work_on_one_tile_is_bounded(size, scale, monkeypatch):
    class Planned(Exception):
        pass

    def check(*arguments):
        for tile in tiles(*arguments):
            assert all(len(span.source) < 400 and len(span.target) < 2100 for span in tile.window)
        raise Planned

    monkeypatch.setattr("fnotool.pictures.upscaling.super_resolve.tiles", check)
    with pytest.raises(Planned):
        fnotool.upscale(Image.new("L", size), scale)


@pytest.mark.parametrize(
    ("flags", "message"), [("--scale 1e4", "limit of 1000 megapixels"), ("--size 16384x8 --format webp", "16383")]
)
def test_an_output_that_is_too_large_is_refused_before_any_computing(cli, small, flags, message, monkeypatch):
    monkeypatch.setattr("fnotool.pictures.upscaling.picture.super_resolve", None)
    assert message in cli(f"upscale in.png {flags}", code=1).err
    assert names() == ["in.png"]


def test_a_full_disk_leaves_no_file_and_an_input_is_never_replaced(cli, small, monkeypatch):
    def fill(path, data):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    before = Path("in.png").read_bytes()
    assert "also an input" in cli("upscale in.png --scale 2 -o in.png --overwrite", code=1).err
    monkeypatch.setattr(Path, "write_bytes", fill)
    assert "No space left" in cli("upscale in.png --scale 2", code=1).err
    assert names() == ["in.png"] and Path("in.png").read_bytes() == before


def test_a_palette_s_transparency_is_kept(cli):
    picture = Image.fromarray(np.pad(np.ones((6, 6), np.uint8), 5), "P")
    picture.putpalette([0, 255, 0, 200, 30, 30])
    picture.save("in.png", transparency=0)
    cli("upscale in.png --scale 2")
    result = Image.open("in_x2.png")
    assert (result.getpixel((0, 0))[3], result.getpixel((16, 16))) == (0, (200, 30, 30, 255))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "avif", "heic"])
def test_exif_survives_in_every_format_that_has_it(cli, small, suffix):
    exif = Image.Exif()
    exif.update({315: "Someone", ExifTags.IFD.Exif: {36867: "2020:01:02 03:04:05"}})
    small.save("in.jpg", exif=exif, quality=98, subsampling=0)
    cli(f"upscale in.jpg --scale 1.5 -o once.{suffix}")
    cli(f"upscale once.{suffix} --scale 2 -o twice.png")
    result = Image.open("twice.png")
    assert (result.getexif()[315], result.getexif().get_ifd(ExifTags.IFD.Exif)[36867]) == (
        "Someone",
        "2020:01:02 03:04:05",
    )
    assert error(result.resize(small.size), small) < 6


def test_heic_without_its_extra_says_what_to_install(cli, small, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert '[heic]: pip install "pillow-heif>=1"' in cli("upscale in.png --scale 2 --format heic", code=1).err


def test_a_format_without_profiles_gets_the_same_colours_in_srgb(cli):
    profile = pyvips.Image.black(1, 1, bands=3).copy(interpretation="srgb").icc_transform("p3").get("icc-profile-data")
    Image.new("RGB", (4, 4), (200, 100, 50)).save("in.png", icc_profile=profile)
    cli("upscale in.png --scale 2 --format bmp")
    assert Image.open("in_x2.bmp").getpixel((3, 3)) == pytest.approx((215, 93, 31), abs=2)


def test_the_comparison_zooms_where_the_two_differ(cli, photo):
    picture = Image.new("RGB", (200, 150), "grey")
    picture.paste(photo.resize((40, 40)), (150, 100))
    picture.save("in.png")
    for _ in range(2):
        cli("upscale . --scale 4 --compare --overwrite")
    assert names() == ["in.png", "in_x4.png", "in_x4_compare.png"]
    left, right = np.split(np.asarray(Image.open("in_x4_compare.png").convert("L"), float)[32:-8, 4:-4], 2, axis=1)
    sharpness = [np.square(np.diff(half[:, 4:-4], axis=1)).mean() for half in (left, right)]
    assert sharpness[1] > 1.2 * sharpness[0] > 0


def test_fine_tuning_starts_from_the_bundled_weights_at_a_gentle_rate(cli, photo):
    photo.save("mine.png")
    small_run = "--set task.patches_per_epoch=4 --set train.batch_size=2 --set train.warmup=0"
    cli(f"train upscaler --init upscaler --data mine.png --epochs 1 -o run {small_run}")
    assert json.loads(Path("run/metrics.jsonl").read_text().splitlines()[0])["lr"] == pytest.approx(2e-4)
    ours, bundled = (x["psnr"] for x in cli("eval run upscaler --data mine.png --scale 4 --json").json["results"])
    assert ours == pytest.approx(bundled, abs=0.3) and ours != bundled


def test_with_wrap_a_texture_is_enlarged_as_the_middle_of_a_wall_of_it(cli, small):
    Image.fromarray(np.tile(small, (3, 3, 1))).save("wall.png")
    cli("upscale in.png wall.png --scale 2")
    cli("upscale in.png --scale 2 --wrap -o wrapped.png")
    middle = np.asarray(Image.open("wall_x2.png"))[60:120, 80:160]
    plain, wrapped = (error(np.asarray(Image.open(name))[:, 0], middle[:, 0]) for name in ("in_x2.png", "wrapped.png"))
    assert wrapped < plain / 2  # The two pictures' estimates of damage differ a little.


def test_denoise_reaches_the_model_and_lies_from_0_to_1(cli, small, monkeypatch):
    shares = []

    def note(model, pixels, size, method, on_progress):
        shares.append(method.denoise)
        return pixels.new_zeros(3, *size)

    monkeypatch.setattr("fnotool.pictures.upscaling.picture.super_resolve", note)
    for flags in ("", "--denoise 0.25"):
        cli(f"upscale in.png --scale 2 --overwrite {flags}")
    assert shares == [1, 0.25]
    assert "from 0 to 1" in cli("upscale in.png --scale 2 --denoise 2", code=2).err


def test_comparisons_do_not_collide(cli, small):
    small.save("in.jpg")
    cli("upscale . --scale 2 --compare")
    assert [name for name in names() if "compare" in name] == ["in_jpg_x2_compare.png", "in_png_x2_compare.png"]
