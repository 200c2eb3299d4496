"""One picture, however it was saved, gives one tensor."""

import io
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from support import learnt, make_digits, notices, write_arrays, write_file, write_model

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


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("CMYK", "JPEG"), ("RGB", "JPEG"), ("RGBA", "PNG"), ("P", "PNG"), ("CMYK", "TIFF"), ("P", "TIFF")],
)
@pytest.mark.parametrize(("channels", "red"), [(3, [255, 0, 0]), (1, 76)])
def test_red_stays_red(decode, mode, kind, channels, red):
    picture = Image.new("RGB", (WIDTH, HEIGHT), "red").convert(mode)
    assert np.abs(decode(encoded(picture, kind), channels=channels) - red).max() <= 3


def test_grey_fills_three_channels(decode):
    assert np.all(decode(encoded(Image.new("L", (WIDTH, HEIGHT), 90), "PNG"), channels=3) == 90)


def as_tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **{"photometric": "minisblack", **options})
    return file.getvalue()


def as_png(array):
    return encoded(Image.fromarray(array), "PNG")


def write_stacks(stacks, labels, save):
    for split in ("train", "test"):
        for number, (stack, label) in enumerate(zip(stacks, labels, strict=True)):
            write_file(f"pictures/{split}/{label}/{number:02}.tif", save(stack))
    return "pictures"


DENSE = ["name: fc, type: dense, outputs: classes"]
LABELS = np.arange(9) // 3
NOISE = np.random.RandomState(0).rand(9, 2, 12, 10)
DEEP = {
    "16-bit PNG": ((NOISE[:, 0] * 65535).astype("u2"), as_png),
    "dark 16-bit PNG": ((NOISE[:, 0] * 200).astype("u2"), as_png),
    "12 bits in 16": ((NOISE[:, 0] * 4095).astype("u2"), lambda x: as_tiff(x, byteorder=">", compression="zlib")),
    "signed": ((NOISE[:, 0] * 3000 - 1000).astype("i2"), lambda x: as_tiff(x, tile=(16, 16))),
    "32 bits": ((NOISE[:, 0] * 1e6).astype("u4"), lambda x: as_tiff(x, bigtiff=True)),
    "float32": (NOISE[:, 0].astype("f4"), lambda x: as_tiff(x, rowsperstrip=5)),
    "float16": (NOISE[:, 0].astype("f2"), as_tiff),
    "tiny float64": (NOISE[:, 0] * 1e-7, as_tiff),
}


@pytest.mark.parametrize("stream", [[], ["--stream"]])
@pytest.mark.parametrize("kind", DEEP)
def test_every_bit_reaches_the_network(main, kind, stream):
    (values, save), model = DEEP[kind], write_model(DENSE)
    from_files = learnt(main, model, write_stacks(values, LABELS, save), *stream)
    assert from_files == learnt(main, model, write_arrays("arrays", values, LABELS))


@pytest.mark.parametrize(
    ("shape", "options"),
    [("channels: 2", {}), ("channels: 1, depth: 2", {}), ("channels: 2", {"planarconfig": "separate"})],
)
def test_pages_are_channels_or_depth(main, shape, options):
    model, values = write_model(DENSE), (NOISE * 4000).astype("u2")
    data = write_stacks(values, LABELS, lambda stack: as_tiff(stack, **options))
    assert f"has 2 {'channels' if options else 'pages'}, but" in main.error("train", model, "--data", data)
    write_file(model, Path(model).read_text().replace("channels: 1", shape))
    assert learnt(main, model, data, "--stream") == learnt(main, model, write_arrays("arrays", values, LABELS))


def test_a_thumbnail_is_no_page(decode, corner):
    with tifffile.TiffWriter("x.tif") as file:
        file.write(corner)
        file.write(corner[::2, ::2], subfiletype=1)
    assert np.array_equal(decode(Path("x.tif").read_bytes()), corner)


@pytest.mark.parametrize("stream", [[], ["--stream"]])
def test_one_deep_picture_does_not_darken_the_others(main, stream):
    model, (values, _) = write_model(DENSE), make_digits(9, (12, 10))
    clean = learnt(main, model, write_stacks(values, LABELS, as_png))
    write_file("pictures/train/0/01.tif", as_png(values[1].astype("u2") * 257))
    assert learnt(main, model, "pictures", *stream) == clean
    assert notices(main("info", model, "--data", "pictures"), "several depths")


@pytest.mark.parametrize("kind", ["PNG", "WEBP"])
def test_an_animation_is_not_taken_for_its_first_frame(main, corner, kind):
    frames = [Image.fromarray(corner), Image.fromarray(255 - corner)]
    write_file("one/a/x.png", encoded(frames[0], kind, save_all=True, append_images=frames[1:]))
    write_file("one/a/y.png", as_png(corner))
    assert "x.png is an animation" in main.error("info", "pmam23", "--data", "one")


@pytest.mark.parametrize(("white", "dtype"), [(15, "u1"), (1023, ">u2")])
def test_a_pnm_is_scaled_by_its_own_largest_value(decode, corner, white, dtype):
    header = f"P5\n# 7 is a comment\n{WIDTH} {HEIGHT}\n{white}\n".encode()
    assert np.array_equal(decode(header + ((corner > 0) * white).astype(dtype).tobytes()), corner)


def test_the_sheet_of_samples_overwrites_only_a_png(main):
    assert ".png" in main.error("info", "pmam23", "--samples", "model.yaml", status=2)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [*((mode, "PNG") for mode in ("RGBA", "LA", "P", "L", "RGB")), ("RGBA", "TIFF"), ("LA", "TIFF"), ("RGBA", "WEBP")],
)
def test_a_transparent_background_is_white(decode, corner, mode, kind):
    if mode.endswith("A"):
        picture, options = Image.new(mode, (WIDTH, HEIGHT)), {}
        picture.putalpha(Image.fromarray(255 - corner))
    else:  # A background that is nearly black, and declared transparent.
        picture = Image.fromarray(corner // 255).convert(mode)
        options = {"transparency": picture.getpixel((WIDTH - 1, 0))}
    assert np.array_equal(decode(encoded(picture, kind, lossless=True, **options)), corner)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_orientation_is_applied(decode, corner, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(Image.fromarray(corner.T if orientation >= 5 else corner), kind, exif=exif, lossless=True)
    stored = Image.fromarray(corner.T if orientation >= 5 else corner)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(stored, "PNG", exif=exif)))))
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
        ("PNG", lambda good: good[: len(good) // 2], "is a damaged PNG: it was cut short"),
        ("PNG", lambda good: good[:100] + bytes([good[100] ^ 1]) + good[101:], "is a damaged PNG: IDAT"),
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
