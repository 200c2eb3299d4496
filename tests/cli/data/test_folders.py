"""Folders of pictures as people keep them."""

import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from support import TWIN, events, make_digits, notices, weights_bytes, write_file, write_pictures


@pytest.fixture
def tree():
    write_pictures("tree/train", ["a", "b", "c"])
    write_pictures("tree/test", ["a", "b", "c"], 2)
    return Path("tree")


def train(main, data, *options, out="run"):
    return main("train", TWIN, "--data", data, "--out", out, *options)


def test_clutter_is_ignored_and_counted_once(main, tree):
    train(main, tree, out="clean")
    for folder in ("train/.ipynb_checkpoints", "train/a/.ipynb_checkpoints", "train/__MACOSX"):
        (tree / folder).mkdir()
        shutil.copy(tree / "train/a/000.png", tree / folder)
    for file in ("train/.DS_Store", "train/a/._1.jpg", "test/b/Thumbs.db", "train/c/notes.txt"):
        (tree / file).write_text("not a picture")
    (tree / "train/b/again").symlink_to(".")
    (tree / "train/b/up").symlink_to("..")
    (notice,) = notices(train(main, tree), "ignored")
    assert "9 files" in notice
    assert weights_bytes("run") == weights_bytes("clean")


def test_extensions_match_in_any_case_and_at_any_depth(main, tree):
    (tree / "train/a/deeper").mkdir()
    for name in ("1.JPG", "2.Jpeg", "deeper/3.PNG", "4.bmp"):
        Image.new("L", (10, 12)).save(tree / "train/a" / name)
    train(main, tree)
    assert events("run", "run")[0]["train_images"] == 13


@pytest.mark.parametrize(
    ("names", "order"),
    [
        (["10", "2", "11", "0", "1"], ["0", "1", "2", "10", "11"]),
        (["10", "2", "b"], ["10", "2", "b"]),
        (["é", '=1+"2"', "a b"], ['=1+"2"', "a b", "é"]),
    ],
)
def test_classes_have_one_order_and_keep_their_names(main, names, order):
    for split in ("train", "val"):
        write_pictures(f"tree/{split}", names)
    train(main, "tree", "--epochs", 60)
    assert events("run", "run")[0]["classes"] == order
    predictions = [json.loads(line) for line in main("predict", "run", "tree/val", "--json").stdout.splitlines()]
    assert [line["class"] for line in predictions] == [Path(line["path"]).parent.name for line in predictions]


def test_predicted_names_stay_text_in_a_spreadsheet(main):
    cells = {"=1+1": "'=1+1", '"@a"': '\'"@a"', "a\\x09": "a\\\\x09", "a\t": "a\\x09", "-1": "-1"}
    for split in ("train", "test"):
        write_pictures(f"+tree/{split}", list(cells))
    train(main, "+tree", "--epochs", 60)
    lines = [line.split("\t") for line in main("predict", "run", "+tree/test").stdout.splitlines()]
    assert {name for _, name, _ in lines} == set(cells.values())
    assert all(path.startswith("'+tree/test/") for path, _, _ in lines)


@pytest.mark.parametrize("left_empty", [False, True])
def test_a_class_missing_from_the_test_set_shifts_no_label(main, tree, left_empty):
    shutil.rmtree(tree / "test/b")
    if left_empty:
        (tree / "test/b").mkdir()
    assert notices(train(main, tree, "--epochs", 60), "no test pictures of: b")
    assert main.json("eval", "run", "--data", tree)["confusion"] == [[2, 0, 0], [0, 0, 0], [0, 0, 2]]


def test_an_unknown_test_class_is_an_error(main, tree):
    write_pictures(tree / "test", ["d"])
    assert "tree/test has pictures of 'd', but the classes" in main.error("train", TWIN, "--data", tree)


def test_a_folder_without_pictures_is_named(main, tree):
    (tree / "train/d").mkdir()
    assert "no pictures in tree/train/d" in main.error("train", TWIN, "--data", tree)
    Path("bare/train").mkdir(parents=True)
    assert "no pictures in bare/train" in main.error("train", TWIN, "--data", "bare")
    Path("nothing").mkdir()
    assert "nothing holds no data" in main.error("train", TWIN, "--data", "nothing")
    assert "nowhere does not exist" in main.error("train", TWIN, "--data", "nowhere")


def test_a_class_name_that_cannot_be_stored_is_refused(main, tree):
    write_pictures(tree / "train", [os.fsdecode(b"caf\xe9")])
    assert "is not UTF-8" in main.error("train", TWIN, "--data", tree)


def test_without_a_test_folder_a_tenth_of_each_class_is_held_out(main):
    write_pictures("classes", ["a", "b"], 20)
    assert notices(train(main, "classes"), "held out")
    (run,) = events("run", "run")
    assert (run["train_images"], run["test_images"]) == (36, 4)
    assert notices(main("eval", "run", "--data", "classes"), "even what was trained on")


def test_the_folder_that_an_archive_adds_is_looked_into(main):
    write_pictures("above/pictures/train", ["a", "b"])
    train(main, "above")
    assert events("run", "run")[0]["classes"] == ["a", "b"]


def test_one_class_is_not_a_perfect_classifier(main):
    write_pictures("above", ["pictures"])
    assert "only the class 'pictures'" in main.error("train", TWIN, "--data", "above")


@pytest.mark.slow
def test_a_subset_has_every_class(main):
    for split in ("train", "test"):
        write_pictures(f"MNIST/{split}", list("abcd"), 5, (28, 28))
    Path("MNIST/train/a/999.png").write_text("never decoded, since it is not in the subset")
    main(4, 4, 1, 40, 1, "--lr", 0.003, "--out", "run")
    assert main.json("eval", "run")["accuracy"] > 0.9


def test_mixed_sizes_are_resized_with_one_notice(main, tree):
    for place, size in [("train/a", (40, 30)), ("train/b", (3, 5)), ("test/c", (10, 13))]:
        Image.new("L", size).save(tree / place / "odd.png")
    (notice,) = notices(train(main, tree), "resized")
    assert "3 images to 12 x 10" in notice


def test_a_bad_picture_stops_the_run_or_is_skipped_on_request(main, tree):
    train(main, tree, out="clean")
    (tree / "train/b/000.jpg").touch()
    (tree / "train/b/lost.png").symlink_to("nowhere.png")
    assert "tree/train/b/000.jpg is empty" in main.error("train", TWIN, "--data", tree)
    assert notices(train(main, tree, "--skip-bad-images"), "skipped 2 bad images")
    assert weights_bytes("run") == weights_bytes("clean")


LISTED = {"pic 0.png": "red panda", "p,1.png": "red", "p2.png": "red panda", "p2.bmp": "red"}


@pytest.fixture
def flat(main):
    """Returns the scores that the same test pictures give from folders."""
    write_pictures("data/train", ["red", "red panda"])
    for (name, label), image in zip(LISTED.items(), make_digits(4, (12, 10))[0], strict=True):
        for folder in (Path("data/val"), Path("tree/val", label)):
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / name)
    assert "list them in data/val/labels.csv" in main.error("train", TWIN, "--data", "data")
    shutil.copytree("data/train", "tree/train")
    main("train", TWIN, "--data", "tree", "--out", "run")
    return main.json("eval", "run", "--data", "tree")


@pytest.mark.parametrize("row", ['"{}",{}\n', "{};{};7\r\n;;\r\n", "{}\t{}\r", '{} | "{}"\n\n', '"{}" {}\n'])
def test_a_list_of_labels_however_saved_gives_the_folders_result(main, flat, row):
    write_file(
        "data/val/labels.txt", "\ufeff" + "".join(row.format(*it) for it in [("file", "class"), *LISTED.items()])
    )
    done = main("eval", "run", "--data", "data", "--json")
    assert json.loads(done.stdout)["loss"] == pytest.approx(flat["loss"], abs=1e-6)
    assert not notices(done, "ignored")


def test_a_list_of_labels_may_double_a_quote_inside_quotes(main):
    write_pictures("data/train", ["12", '12" pie'])
    write_pictures("data", ["val"], count=1)
    write_file("data/val/labels.csv", '000.png,"12"" pie"\n')
    main("train", TWIN, "--data", "data", "--out", "run")
    assert [sum(row) for row in main.json("eval", "run", "--data", "data")["confusion"]] == [0, 1]


@pytest.mark.usefixtures("flat")
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"p2;red\n", ":1: there are 2 pictures named like p2"),
        (b"p2.png;red\np2.png;red panda\n", ":2: p2.png was listed before"),
        (b"p2.png;red\np3.png;red\n", ":2: there are 0 pictures named like p3.png"),
        (b"p2.png;red\n", " has no label for 3 pictures"),
        ("p2.png;red\n".encode("utf-16"), ":1: this is not UTF-8 text"),
    ],
)
def test_a_faulty_list_of_labels_gets_its_line_and_cause(main, text, cause):
    write_file("data/val/labels.txt", text)
    assert f"data/val/labels.txt{cause}" in main.error("eval", "run", "--data", "data")
