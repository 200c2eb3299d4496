"""Samples that have any number of classes."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from onnx_files import in_runtime, needs_onnx, node, predictions, write_onnx
from support import events, learnt, write_arrays, write_file

MODEL = """input: {channels: 1, height: 4, width: 5}
classes: 2
layers: [{name: fc, type: dense, outputs: classes}, {name: loss, type: binary_cross_entropy}]
"""
NAMES = ["cloud", "road", "water"]
TAGS = np.random.RandomState(0).randint(2, size=(40, 3))
IMAGES = np.random.RandomState(1).randint(60, size=(40, 4, 5)).astype(np.uint8)
IMAGES[:, :3] += (TAGS[..., None] * 190).astype(np.uint8)


def names_of(row, names=NAMES):
    return [name for name, has in zip(names, row, strict=True) if has]


LISTS = {
    "columns": ("image,cloud,road,water", lambda file, row: [f"{file},{','.join(map(str, row))}"]),
    "spaces": ("image,tags", lambda file, row: [f"{file},{' '.join(names_of(row))}"]),
    "marks": ("image,tags", lambda file, row: [f'{file},"{", ".join(names_of(row)[::-1])}"']),
    "without quotes": ("image,tags", lambda file, row: [",".join([file, *names_of(row)])]),
    "a line for each": ("image,label", lambda file, row: [f"{file},{name}" for name in names_of(row) or [""]]),
}


def write_listed(folder, form="columns"):
    heading, lines_for = LISTS[form]
    Path(folder, "images").mkdir(parents=True)
    lines = [heading]
    for number, (image, row) in enumerate(zip(IMAGES, TAGS, strict=True)):
        Image.fromarray(image).save(f"{folder}/images/{number:02}.png")
        lines += lines_for(f"{number:02}.png", row)
    write_file(f"{folder}/labels.csv", "\n".join(lines))
    return folder


@pytest.fixture
def model():
    return write_file("model.yaml", MODEL)


@pytest.mark.parametrize("form", list(LISTS)[1:])
def test_every_form_of_list_gives_the_same_weights(main, model, form):
    assert learnt(main, model, write_listed("found", form), "--stream") == learnt(main, model, write_listed("plain"))


def test_each_picture_gets_its_classes_back(main, model):
    main("train", model, "--data", write_listed("data"), "--epochs=60", "--lr=1", "--mixup=0.1", "--out", "run")
    assert events("run", "test")[0]["f1"] == 1 and events("run", "test")[0]["images"] == 4
    rows = main("predict", "run", "data/images").stdout.splitlines()
    assert [sorted(row.split("\t")[1::2]) for row in rows] == list(map(names_of, TAGS))
    assert "water" in main("eval", "run", "--data", "data").stdout


@pytest.mark.parametrize("devices", [1, 3])
def test_the_loss_and_the_metrics_follow_their_definitions(main, model, devices):
    noisy = TAGS ^ (np.random.RandomState(2).rand(40, 3) < 0.25)
    main("train", model, "--data", write_arrays("data", IMAGES, noisy), "--lr=1", "--epochs=3", "--out", "run")
    chances = predictions(main("predict", "run", "data/x_test.npy", "--json"))
    result, given = main.json("eval", "run", "--data", "data", "--devices", devices), chances >= 0.5
    ranked = np.take_along_axis(noisy, np.argsort(-chances, axis=0), 0)
    precisions = (ranked * ranked.cumsum(0) / np.arange(1, 41)[:, None]).sum(0) / ranked.sum(0)
    assert result["loss"] == pytest.approx(-np.log(np.where(noisy, chances, 1 - chances)).mean(), rel=1e-5)
    assert result["mean_ap"] == pytest.approx(precisions.mean())
    assert result["f1"] == pytest.approx(2 * (given & noisy).sum() / (given.sum() + noisy.sum()))
    assert [row["recall"] for row in result["by_class"]] == pytest.approx((given & noisy).sum(0) / noisy.sum(0))


@pytest.mark.parametrize(
    ("answers", "options", "cause"),
    [(2 * TAGS, [], "has the target 2"), (2 * TAGS, ["--stream"], "has the target 2"), (-TAGS, [], "target -1")],
)
def test_targets_must_be_chances(main, model, answers, options, cause):
    assert cause in main.error("train", model, "--data", write_arrays("data", IMAGES, answers), *options)


@needs_onnx
def test_an_export_keeps_the_loss_and_the_names(main, model):
    main("train", model, "--data", write_listed("data"), "--lr=1", "--out", "run")
    main("export", "run", "out.onnx")
    ours, back = (json.loads(main("predict", it, "data/images/00.png", "--json").stdout) for it in ("run", "out.onnx"))
    assert back["probabilities"] == pytest.approx(ours["probabilities"]) and list(back["probabilities"]) == NAMES


def test_a_name_with_a_space_stays_whole_in_a_list_that_has_no_mark(main, model):
    Path(write_listed("data"), "labels.csv").unlink()
    write_file("data/train.csv", "image,tags\n00.png,ice cream;cake\n01.png,cake\n")
    write_file("data/test.csv", "image,tags\n02.png,ice cream\n")
    main("train", model, "--data", "data", "--out", "run")
    assert [row["class"] for row in main.json("eval", "run", "--data", "data")["by_class"]] == ["ice cream"]


@needs_onnx
def test_an_imported_networks_last_sigmoid_is_not_applied_twice(main):
    model = write_onnx([node("Gemm", "x w", "z", transB=1), node("Sigmoid", "z", "y")], [5], {"w": (3, 5)})
    np.save("x.npy", x := np.random.RandomState(0).randn(1, 5).astype("f"))
    found = predictions(main("predict", model, "x.npy", "--set=loss=binary_cross_entropy", "--scale=1", "--json"))
    np.testing.assert_allclose(found, in_runtime(model, x), atol=1e-6)
