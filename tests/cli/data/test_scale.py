"""What values are divided by, in training and afterwards."""

import json

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from onnx_files import needs_onnx, predictions
from support import TWIN, events, learnt, make_digits, notices, write_arrays, write_model

X, Y = make_digits(20, (12, 10))
DEEP = X.astype("u2") * 16


@pytest.fixture
def model():
    return write_model(["name: fc, type: dense, outputs: classes"])


def train(main, model, x, *options):
    return main("train", model, "--data", write_arrays("data", x, Y), "--lr", 0.1, "--out", "run", *options)


def predict(main, x, *options, weights="run"):
    np.save("x.npy", x)
    return main("predict", weights, "x.npy", "--json", *options)


@pytest.mark.parametrize(
    ("x", "scale"),
    [(X.astype("i8"), 255), (X // 20, 255), (X * 1.01, 255), (DEEP, 4095), (X / 255, 1), (X > 99, 1), (X / 64 - 1, 1)],
)
def test_the_scale_suits_the_values_and_is_printed(main, model, x, scale):
    done = train(main, model, x)
    assert events("run", "run")[0]["scale"] == scale
    assert ("input: values, unscaled" if scale == 1 else f"input: values / {scale}\n") in done.stdout


@pytest.mark.parametrize("stray", [-1, 0.5, 256, 9999])
@pytest.mark.parametrize(("unit", "scale"), [(1, 255), (255, 1)])
def test_no_single_cell_changes_the_scale(main, model, stray, unit, scale):
    x = X / unit
    x[3, 3, 3] = stray
    train(main, model, x, "--lr", 0)
    assert events("run", "run")[0]["scale"] == scale


def test_a_dark_frame_keeps_the_scale_that_was_saved(main, model):
    train(main, model, DEEP)
    dark = DEEP[:1] // 50
    Image.fromarray(dark[0]).save("dark.png")
    expected = predictions(predict(main, np.concatenate([dark, DEEP])))[:1]
    for done in (predict(main, dark), main("predict", "run", "dark.png", "--json")):
        np.testing.assert_allclose(predictions(done), expected, atol=1e-6)


@pytest.mark.parametrize("trained_on", [X.astype("i8"), X / 255, X.astype("u2") * 257])
def test_pixels_that_are_plainly_in_another_unit_are_converted(main, model, trained_on):
    train(main, model, trained_on)
    expected = predictions(predict(main, trained_on[:1]))
    Image.fromarray(X[0]).save("x.png")
    for done in (main("predict", "run", "x.png", "--json"), predict(main, X[:1] / 255), predict(main, X[:1] * 257.0)):
        np.testing.assert_allclose(predictions(done), expected, atol=1e-5)


@pytest.mark.parametrize(("trained_on", "given"), [(X, DEEP), (X / 64 - 1, X)])
def test_a_unit_in_doubt_is_asked_for(main, model, trained_on, given):
    train(main, model, trained_on)
    assert "--scale" in main.error("eval", "run", "--data", write_arrays("other", given, Y))
    main("eval", "run", "--data", "other", "--scale", 4080)


def test_a_scale_that_is_given_holds(main, model):
    assert learnt(main, model, write_arrays("a", X, Y), "--scale", 4) == learnt(
        main, model, write_arrays("b", X / 4, Y), "--scale", 1
    )


@needs_onnx
def test_an_exported_file_keeps_the_scale(main, model):
    train(main, model, DEEP)
    main("export", "run", "net.onnx")
    dark = DEEP[:2] // 50
    np.testing.assert_allclose(
        predictions(predict(main, dark, weights="net.onnx")), predictions(predict(main, dark)), atol=1e-6
    )


def test_weights_with_no_record_of_their_scale_keep_their_meaning(main, model):
    train(main, model, X)
    with safe_open("run/model.safetensors", "np") as file:
        metadata = file.metadata()
    preprocessing = json.loads(metadata["preprocessing"])
    del preprocessing["scale"]
    save_file(
        load_file("run/model.safetensors"), "old.safetensors", metadata | {"preprocessing": json.dumps(preprocessing)}
    )
    Image.fromarray(X[0].astype("u2") * 257).save("deep.png")
    expected = predictions(predict(main, X[:1]))
    for done in (
        predict(main, X[:1], weights="old.safetensors"),
        main("predict", "old.safetensors", "deep.png", "--json"),
    ):
        assert np.array_equal(predictions(done), expected)
    as_it_is = predict(main, X[:1].astype("f4"), weights="old.safetensors")
    assert np.array_equal(predictions(as_it_is), predictions(predict(main, X[:1], "--scale", 1)))
    assert notices(as_it_is, "give --scale 255")


@pytest.mark.parametrize("mark", [1e20, -3.4e38])
def test_marks_for_missing_data_set_no_scale(main, mark):
    x, y = make_digits(20, (12, 10))
    x = x / 255
    x[:, :2] = mark
    assert "marks for missing data" in main.error("train", TWIN, "--data", write_arrays("grids", x, y))
