"""IDX files as they circulate."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from peer import idx
from support import TWIN, events, make_digits, notices, weights_bytes, write_model

IMAGES = Path("digits/train-images-idx3-ubyte")


@pytest.mark.parametrize(
    ("rename", "pack"),
    [
        (lambda name: name.replace("-idx", ".idx"), bytes),
        (lambda name: name + ".gz", gzip.compress),
        (lambda name: name, gzip.compress),
        (lambda name: name + ".gz", bytes),
        (lambda name: name.upper(), bytes),
        (lambda name: "raw/" + name, bytes),
        (lambda name: "emnist-digits-" + name.replace("t10k", "test"), bytes),
    ],
    ids=["dotted", "gzip", "gzip without suffix", "plain with suffix", "capitals", "torchvision", "EMNIST"],
)
def test_every_spelling_and_packing_gives_the_same_run(main, digits, rename, pack):
    for file in digits.iterdir():
        copy = Path("copy") / rename(file.name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(pack(file.read_bytes()))
        copy.with_name("._" + copy.name).write_text("macOS was here")
    for name in ("digits", "copy"):
        main("train", TWIN, "--data", name, "--out", f"{name}-run")
    assert weights_bytes("copy-run") == weights_bytes("digits-run")


def test_a_missing_file_lists_the_names_tried(main, digits):
    (digits / "t10k-labels-idx1-ubyte").unlink()
    error = main.error("train", TWIN, "--data", digits)
    assert "t10k-labels-idx1-ubyte or t10k-labels.idx1-ubyte, with or without .gz" in error


def flip_checksum(packed):
    return packed[:-8] + bytes([packed[-8] ^ 1]) + packed[-7:]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda _: b"<!DOCTYPE html><title>403</title>", "looks like a web page"),
        (lambda _: b"", "it is empty"),
        (lambda good: good[:9], "ends inside its IDX header"),
        (lambda good: good[:-1], "should hold 7200 bytes after its header, but holds 7199"),
        (lambda good: good + b"\n", "should hold 7200 bytes after its header, but holds 7201"),
        (lambda good: gzip.compress(good[:-1]), "should hold 7200 bytes after its header, but holds 7199"),
        (lambda good: gzip.compress(good + b"\n"), "but holds more"),
        (lambda good: gzip.compress(good)[:-20], "cut short"),
        (lambda good: flip_checksum(gzip.compress(good)), "damaged"),
        (lambda good: gzip.compress(gzip.compress(good)), "compressed twice"),
        (lambda good: good[:2] + b"\x0d" + good[3:], "type 0x0d"),
        (lambda good: gzip.compress(good[:4] + struct.pack(">3I", *[2**32 - 1] * 3)), "should hold 7922816"),
        (lambda _: idx.encode(np.zeros((59, 12, 10))), "holds 59 images, but digits/train-labels-idx1-ubyte holds 60"),
        (lambda _: idx.encode(np.zeros((60, 10, 12))), "images of 1 x 10 x 12, but the model takes 1 x 12 x 10"),
        (lambda _: idx.encode(np.zeros(60)), "should hold images"),
    ],
)
def test_a_damaged_file_is_named_with_what_was_expected(main, digits, damage, cause):
    IMAGES.write_bytes(damage(IMAGES.read_bytes()))
    error = main.error("train", TWIN, "--data", digits)
    assert str(IMAGES) in error and cause in error


def test_two_data_sets_in_one_folder_are_ambiguous(main, digits):
    (digits / f"emnist-letters-{IMAGES.name}").write_bytes(IMAGES.read_bytes())
    assert "more than one data set" in main.error("train", TWIN, "--data", digits)


def test_a_test_label_that_training_lacks_is_an_error(main, digits):
    idx.write_split(digits, "train", *make_digits(12, (12, 10), classes=4))
    assert "has the label 4, but the classes are: 0, 1, 2, 3" in main.error("train", TWIN, "--data", digits)


def test_labels_from_one_are_explained_and_take_an_offset(main):
    for split in ("train", "t10k"):
        images, labels = make_digits(20, (12, 10))
        idx.write_split(Path("letters"), split, images, labels + 1)
    fixed = write_model(["name: dense, type: dense, outputs: 10"])
    error = main.error("train", fixed, "--data", "letters")
    assert "run from 1 to 10" in error and "--label-offset 1" in error
    assert notices(main("train", TWIN, "--data", "letters"), "--label-offset 1")
    main("train", fixed, "--data", "letters", "--label-offset", 1, "--lr", 0.5, "--epochs", 30, "--out", "run")
    assert events("run", "run")[0]["classes"] == [str(label) for label in range(1, 11)]
    assert main.json("eval", "run", "--data", "letters")["accuracy"] == 1


def test_transposing_is_saved_and_lets_upright_pictures_be_classified(main):
    images, labels = make_digits(20, (12, 10))
    for split in ("train", "t10k"):
        idx.write_split(Path("sideways"), split, images.transpose(0, 2, 1), labels)
    model = write_model(["name: dense, type: dense, outputs: classes"])
    main("train", model, "--data", "sideways", "--transpose", "--lr", 0.5, "--epochs", 30, "--out", "run")
    Image.fromarray(images[7]).save("upright.png")
    assert main.json("predict", "run", "upright.png")["class"] == "7"
    assert main.json("eval", "run", "--data", "sideways")["accuracy"] == 1

    main("info", model, "--data", "sideways", "--transpose", "--samples", "sheet.png")
    assert np.array_equal(np.asarray(Image.open("sheet.png"))[7 * 13 :][:12, :10], images[7])
