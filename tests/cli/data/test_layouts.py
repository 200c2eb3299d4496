"""Which files are which split, and which class."""

import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from support import TWIN, events, make_digits, notices, write_arrays, write_file, write_pictures


@pytest.fixture(params=[[], ["--stream"]], ids=["in memory", "streamed"])
def train(main, request):
    return lambda *options: main("train", TWIN, "--data", "data", "--out", "run", *request.param, *options)


def flatten(folder):
    """Moves the pictures out of their classes' folders, and returns each one's name and class."""
    listed = {picture.stem: picture.parent.name for picture in sorted(Path(folder).glob("*/*"))}
    for name, label in listed.items():
        Path(folder, label, f"{name}.png").rename(f"{folder}/{name}.png")
    for label in set(listed.values()):
        Path(folder, label).rmdir()
    return listed


@pytest.mark.parametrize("kind", ["pictures", "arrays"])
def test_validation_steers_the_run_and_the_test_set_is_scored_once(main, train, kind):
    for split, count in (("train", 5), ("val", 2), ("test", 3)):
        if kind == "pictures":
            write_pictures(f"data/{split}", "ab", count)
        else:
            Path("data").mkdir(exist_ok=True)
            np.savez(f"data/{split}.npz", *make_digits(2 * count, (12, 10), classes=2))
    done = train("--epochs", 3, "--validation", 0.5)
    assert "10 training, 4 validation and 6 test samples" in done.stdout
    assert all("validation_loss" in epoch and "test_loss" not in epoch for epoch in events("run", "epoch"))
    (test,) = events("run", "test")
    assert (test["images"], test["loss"]) == (6, main.json("eval", "run", "--data", "data")["loss"])


@pytest.mark.parametrize(
    "classes", [["bus", "car", "train"], ["exam", "test"], ["beaker", "test_tube", "train", "val"]]
)
def test_a_class_may_be_called_train_or_test(train, classes):
    write_pictures("data", classes)
    train()
    assert events("run", "run")[0]["classes"] == classes


@pytest.mark.parametrize("name", ["train.csv", "labels.csv", "trainLabels.csv"])
def test_a_competitions_folder_is_read_as_it_comes(main, train, name):
    write_pictures("data/train", ["cat", "dog"], 10)
    write_pictures("data", ["test"], 3)
    write_file(f"data/{name}", "id,breed\n" + "".join(f"{a},{b}\n" for a, b in flatten("data/train").items()))
    write_file("data/test.csv", "id\n000\n001\n002\n")
    write_file("data/sample_submission.csv", "id,breed\n000,cat\n001,cat\n002,cat\n")
    assert notices(train(), "have no classes, so a tenth of data/train is held out")
    (run,) = events("run", "run")
    assert (run["classes"], run["train_images"], run["test_images"]) == (["cat", "dog"], 18, 2)
    assert main.json("eval", "run", "--data", "data")["loss"] == events("run", "test")[0]["loss"]
    assert len(main("predict", "run", "data/test").stdout.splitlines()) == 3


def test_class_folders_may_lie_beside_test_pictures_without_any(train):
    write_pictures("data/train", "ab", 10)
    write_pictures("data", ["test"])
    assert notices(train(), "the pictures of data/test have no classes, so a tenth")


def test_a_list_with_several_columns_is_not_guessed_at(main, train):
    write_pictures("data/train", "ab", 10)
    write_file("data/train.csv", "id,sex,benign\n" + "".join(f"{a},f,{b}\n" for a, b in flatten("data/train").items()))
    assert "--label. It has: id, sex, benign" in main.error("train", TWIN, "--data", "data")
    train("--label", "benign")
    assert main.json("eval", "run", "--data", "data")["classes"] == ["a", "b"]


def test_an_accent_is_one_letter_however_it_is_composed(train):
    for split, form in (("train", "NFC"), ("test", "NFD")):
        write_pictures(f"data/{split}", [unicodedata.normalize(form, f"café{n}") for n in range(2)])
    train()
    assert (events("run", "run")[0]["classes"], events("run", "test")[0]["images"]) == (["café0", "café1"], 6)


def test_numbered_folders_are_not_taken_for_named_classes(main, train):
    write_pictures("data", ["circle", "square", "triangle"])
    train()
    write_pictures("numbered", "12")
    assert "circle, square, triangle" in main.error("eval", "run", "--data", "numbered")
    confusion = main.json("eval", "run", "--data", "numbered", "--label-offset", 1)["confusion"]
    assert [sum(row) for row in confusion] == [3, 3, 0]


def test_weights_keep_their_order_of_classes(main):
    images, labels = make_digits(6, (32, 32, 3), classes=2)
    write_file("cifar/train.bin", np.column_stack([labels, np.moveaxis(images, 3, 1).reshape(6, -1)]).tobytes())
    write_file("cifar/batches.meta.txt", "zebra\nant\n")
    main("train", "smallnet", "--data", "cifar", "--out", "first")
    write_pictures("data", ["ant", "zebra"])
    main("train", "smallnet", "--data", "data", "--init", "first", "--out", "run")
    assert events("run", "run")[0]["classes"] == ["zebra", "ant"]


def test_arrays_whose_channels_could_be_first_or_last_ask(main):
    x = np.random.RandomState(0).rand(4, 3, 3, 3)
    layers = "classes: 2\nlayers: [{name: fc, type: dense, outputs: 2}, {name: loss, type: softmax}]"
    losses = set()
    for layout, stored in (("", x), ("channels_last", x), ("channels_first", np.moveaxis(x, 3, 1))):
        key = f", layout: {layout}" * bool(layout)
        model = write_file("model.yaml", f"input: {{channels: 3, height: 3, width: 3{key}}}\n{layers}")
        command = ["train", model, "--data", write_arrays("data", stored, np.arange(4) % 2), "--out", "run"]
        if layout:
            main(*command)
            losses.add(events("run", "test")[0]["loss"])
            shutil.rmtree("run")
        else:
            assert "could be first or last" in main.error(*command)
    assert len(losses) == 1


def test_a_damaged_npz_is_named(main):
    np.savez("whole.npz", *make_digits(40, (12, 10)))
    whole = Path("whole.npz").read_bytes()
    for content in (whole[:-30], whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:]):
        message = main.error("train", TWIN, "--data", write_file("bad.npz", content))
        assert "bad.npz" in message and "is damaged or cut short" in message
