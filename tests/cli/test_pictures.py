"""One picture, however it was saved, gives one tensor."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from support import write_model

HEIGHT, WIDTH = 16, 32


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.fixture
def decode(main):
    """The pixels that a model gets, read from the sheet of samples."""

    def decode(content, name="x.png", channels=1):
        for split in ("train", "test"):
            Path(f"one/{split}/a").mkdir(parents=True)
            Path(f"one/{split}/a/{name}").write_bytes(content)
        model = write_model(["name: dense, type: dense, outputs: classes"], (channels, HEIGHT, WIDTH))
        main("info", model, "--data", "one", "--samples", "sheet.png")
        return np.asarray(Image.open("sheet.png"))[:HEIGHT, :WIDTH].astype(int)

    return decode


@pytest.fixture
def corner():
    """Black in its top left corner, and white elsewhere."""
    pixels = np.full((HEIGHT, WIDTH), 255, np.uint8)
    pixels[:8, :8] = 0
    return pixels


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "PPM"])
def test_the_decoder_follows_the_content_not_the_name(decode, corner, kind):
    assert np.array_equal(decode(encoded(Image.fromarray(corner), kind), "x.jpg"), corner)


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("RGB", "JPEG"), ("RGBA", "PNG"), ("P", "PNG")])
@pytest.mark.parametrize(("channels", "red"), [(3, [255, 0, 0]), (1, 76)])
def test_red_stays_red(decode, mode, kind, channels, red):
    picture = Image.new("RGB", (WIDTH, HEIGHT), "red").convert(mode)
    assert np.abs(decode(encoded(picture, kind), channels=channels) - red).max() <= 3


def test_grey_fills_three_channels(decode):
    assert np.all(decode(encoded(Image.new("L", (WIDTH, HEIGHT), 90), "PNG"), channels=3) == 90)


def test_sixteen_bits_are_scaled(decode):
    assert np.all(decode(encoded(Image.fromarray(np.full((HEIGHT, WIDTH), 32768, np.uint16)), "PNG")) == 128)


@pytest.mark.parametrize(("white", "dtype"), [(15, "u1"), (1023, ">u2")])
def test_a_pnm_is_scaled_by_its_own_largest_value(decode, corner, white, dtype):
    header = f"P5\n# 7 is a comment\n{WIDTH} {HEIGHT}\n{white}\n".encode()
    assert np.array_equal(decode(header + ((corner > 0) * white).astype(dtype).tobytes()), corner)


def test_the_sheet_of_samples_overwrites_only_a_png(main):
    assert ".png" in main.error("info", "pmam23", "--samples", "model.yaml", status=2)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "L", "RGB"])
def test_a_transparent_background_is_white(decode, corner, mode):
    if mode.endswith("A"):
        picture, options = Image.new(mode, (WIDTH, HEIGHT)), {}
        picture.putalpha(Image.fromarray(255 - corner))
    else:  # A background that is nearly black, and declared transparent.
        picture = Image.fromarray(corner // 255).convert(mode)
        options = {"transparency": picture.getpixel((WIDTH - 1, 0))}
    assert np.array_equal(decode(encoded(picture, "PNG", **options)), corner)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_exif_orientation_is_applied(decode, corner, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(Image.fromarray(corner.T if orientation >= 5 else corner), kind, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    assert np.abs(decode(content) - upright).max() <= 3


def test_progressive_jpeg_with_trailing_bytes_is_whole(decode, corner):
    content = encoded(Image.fromarray(corner), "JPEG", progressive=True) + b"\xff\x00 a phone's own trailer"
    assert np.abs(decode(content) - corner).max() <= 3


def with_thumbnail(jpeg):
    """An end marker inside a segment, as an embedded thumbnail has."""
    return jpeg[:2] + b"\xff\xe1\x00\x06\xff\xd8\xff\xd9" + jpeg[2:]


@pytest.mark.parametrize(
    ("kind", "damage", "cause"),
    [
        ("JPEG", lambda good: good[: len(good) // 2], "is a JPEG that was cut short"),
        ("JPEG", lambda good: with_thumbnail(good)[:-2], "is a JPEG that was cut short"),
        ("PNG", lambda good: good[: len(good) // 2], "is a PNG that was cut short"),
        ("PNG", lambda good: good[:100] + bytes([good[100] ^ 1]) + good[101:], "is a PNG whose checksum is wrong"),
        ("JPEG", lambda good: good[: len(good) // 2] + b"\xff\xd9", "is a JPEG with damaged data"),
        ("BMP", lambda good: good[: len(good) // 2], "is not a picture, or is cut short"),
        ("TIFF", lambda good: good[: len(good) // 2], "is not a picture, or is cut short"),
        ("PNG", lambda _: b"", "is empty"),
        ("PNG", lambda _: b"<html>", "is not a picture"),
    ],
)
def test_a_damaged_picture_is_named(main, kind, damage, cause):
    noise = Image.fromarray(np.random.RandomState(0).randint(0, 256, (64, 64), np.uint8))
    for split in ("train", "test"):
        Path(f"one/{split}/a").mkdir(parents=True)
        Path(f"one/{split}/a/x.jpg").write_bytes(damage(encoded(noise, kind)))
    assert f"a/x.jpg {cause}" in main.error("train", "pmam23", "--data", "one")
