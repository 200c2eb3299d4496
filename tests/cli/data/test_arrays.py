"""NumPy arrays and CIFAR's binaries."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from support import learnt, make_digits, notices, write_arrays, write_digits, write_file, write_model

DENSE = ["name: fc, type: dense, outputs: classes"]


def test_arrays_give_what_idx_files_give(main, digits):
    model = write_model(DENSE)
    assert learnt(main, model, write_arrays("arrays", *make_digits(60, (12, 10)))) == learnt(main, model, digits)


@pytest.mark.parametrize(
    "saved",
    [
        lambda x, y: (x.astype(np.float64), y.astype(np.float32)),
        lambda x, y: (x.astype(">f4"), y.astype(">i8")),
        lambda x, y: (x.astype(np.float16), y[:, None]),
        lambda x, y: (np.asfortranarray(x), np.asfortranarray(np.eye(4)[y])),
        lambda x, y: (x.transpose(0, 3, 1, 2).copy(), y),
        lambda x, y: (x.reshape(len(x), -1), y),
        lambda x, y: ((8 * x).astype(np.int16) / 8, y),
    ],
    ids=["double", "big-endian", "half", "column-major and one-hot", "channels first", "flat", "computed"],
)
def test_every_way_to_save_an_array_gives_the_same_result(main, saved):
    x, y = np.random.RandomState(0).randint(-20, 20, (13, 5, 7, 3)).astype(np.float32) / 8, np.arange(13) % 4
    model = write_model(DENSE, (3, 5, 7))
    assert learnt(main, model, write_arrays("other", *saved(x, y))) == learnt(main, model, write_arrays("plain", x, y))


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (np.zeros((6, 10, 12)), np.arange(6), "shape (10, 12), but the model takes 1 x 12 x 10"),
        (np.zeros((6, 12, 10)), np.arange(5), "holds 6 samples, but data/y_train.npy holds 5"),
        (np.full((6, 12, 10), np.nan), np.arange(6), "has the value nan"),
        (np.zeros((6, 12, 10), complex), np.arange(6), "only plain numbers"),
        (np.zeros((6, 12, 10)), np.arange(6) / 2, "a class is a name or a whole number"),
        (np.zeros((0, 12, 10)), np.arange(0), "an axis of length '0'"),
    ],
)
def test_arrays_that_do_not_fit_are_named(main, x, y, cause):
    assert cause in main.error("train", write_model(DENSE), "--data", write_arrays("data", x, y))


def test_an_array_cut_short_is_refused_from_its_header(main):
    write_arrays("data", *make_digits(9, (12, 10)))
    write_file("data/x_train.npy", Path("data/x_train.npy").read_bytes()[:-1])
    assert "x_train.npy was cut short" in main.error("train", write_model(DENSE), "--data", "data")


def test_predict_gives_a_line_for_each_sample_of_a_file(main):
    x, y = make_digits(10, (12, 10))
    main(
        "train",
        write_model(DENSE),
        "--data",
        write_digits(Path("data"), (12, 10)),
        "--lr",
        0.1,
        "--epochs",
        30,
        "--out",
        "run",
    )
    np.save("some.npy", x)
    lines = [line.split("\t")[:2] for line in main("predict", "run", "some.npy").stdout.splitlines()]
    assert lines == [[f"some.npy#{n}", str(label)] for n, label in enumerate(y)]


def cifar(images, *labels):
    return np.column_stack([*labels, images.transpose(0, 3, 1, 2).reshape(len(images), -1)]).astype(np.uint8).tobytes()


@pytest.fixture
def colour():
    return np.random.RandomState(0).randint(0, 256, (7, 32, 32, 3)).astype(np.uint8)


def test_cifar_10_gives_exact_pixels_and_its_names(main, colour):
    labels, names = np.array([9, 0, 3, 3, 1, 8, 2]), [f"thing {letter}" for letter in "jihgfedcba"]
    write_file("cifar/data_batch_1.bin", cifar(colour[:4], labels[:4]))
    write_file("cifar/data_batch_2.bin", cifar(colour[4:], labels[4:]))
    write_file("cifar/test_batch.bin", cifar(colour, labels))
    write_file("cifar/batches.meta.txt", "\r\n".join([*names, "", ""]))
    write_file("cifar/readme.html", "<meta>")
    model = write_model(DENSE, (3, 32, 32))
    assert learnt(main, model, write_arrays("arrays", colour, labels)) == learnt(main, model, "cifar")
    assert main.json("eval", "learnt", "--data", "cifar")["classes"] == names


def test_cifar_100_says_which_of_its_two_labels_it_takes(main, colour):
    coarse, fine = np.array([19, 0, 3, 3, 1, 8, 2]), np.array([5, 99, 0, 41, 7, 7, 60])
    for split in ("train", "test"):
        write_file(f"cifar/{split}.bin", cifar(colour, coarse, fine))
    model = write_model(DENSE, (3, 32, 32))
    assert notices(main("info", model, "--data", "cifar"), "fine labels")
    assert learnt(main, model, "cifar") == learnt(main, model, write_arrays("fine", colour, fine))
    assert learnt(main, model, "cifar", "--label", "coarse") == learnt(
        main, model, write_arrays("coarse", colour, coarse)
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda whole: whole[:-5], "no whole records"),
        (lambda whole: b"\x0a" + whole[1:], "record 1, has the label 10"),
        (gzip.compress, "unpack it"),
    ],
)
def test_a_damaged_cifar_file_is_refused(main, colour, spoil, cause):
    write_file("cifar/data_batch_1.bin", spoil(cifar(colour, np.arange(7))))
    assert cause in main.error("train", "smallnet", "--data", "cifar")


def test_cifar_names_both_shapes_to_a_model_of_another_size(main, colour):
    write_file("cifar/data_batch_1.bin", cifar(colour, np.arange(7)))
    assert "3 x 32 x 32, but the model takes 1 x 28 x 28" in main.error("train", "pmam23", "--data", "cifar")


def test_synthetic_data_is_labelled_wherever_it_is_used(main):
    done = main("train", write_model(DENSE), "--data", "synthetic", "--out", "run")
    assert "data: synthetic noise" in done.stdout
    assert json.loads(Path("run/metrics.jsonl").read_text().splitlines()[0])["data"] == "synthetic noise"


def test_a_run_may_be_kept_beside_its_data(main):
    write_arrays("data", *make_digits(9, (12, 10)))
    before = learnt(main, write_model(DENSE), "data")
    Path("learnt").rename("data/run")
    assert learnt(main, "model.yaml", "data") == before


@pytest.mark.parametrize(("highest", "classes"), [(7, 8), (900_000, 2)])
def test_labels_far_apart_make_no_classes_between_them(main, highest, classes):
    data = write_arrays("data", np.zeros((4, 3), "f"), np.array([3, highest] * 2))
    model = write_model(["name: a, type: dense, outputs: classes"], (3, 1, 1))
    assert f" {classes} classes, " in main("train", model, "--data", data).stdout
