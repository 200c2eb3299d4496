"""Whole ONNX files: how they are fine-tuned, how their input is prepared, and damaged ones."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from safetensors.numpy import load_file

from onnx_files import in_runtime, needs_onnx, node, predictions, softmax, write_onnx
from support import events, write_arrays, write_pictures

pytestmark = needs_onnx

SAMPLE = (4, 7, 5)
F = np.float32


def classifier(first="stem.weight", **options):
    nodes = [
        node("Conv", f"x {first}", "a", pads=[1] * 4),
        node("BatchNormalization", "a norm.weight norm.bias norm.running_mean norm.running_var", "b", momentum=0.5),
        node("Relu", "b", "c"),
        node("GlobalMaxPool", "c", "d"),
        node("Reshape", "d one_row", "e"),
        node("Dropout", "e rate", "f"),
        node("Gemm", "f head.weight head.bias", "y", transB=1),
    ]
    constants = {first: (6, 1, 3, 3), "head.weight": (7, 6), "head.bias": (7,), "one_row": [1, -1], "rate": F(0.1)}
    constants |= {f"norm.{name}": (6,) for name in ("weight", "bias", "running_mean")}
    return write_onnx(nodes, (1, 12, 10), constants | {"norm.running_var": np.ones(6, F)}, **options)


def initializers(model):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(model).graph.initializer}


def test_the_files_batch_does_not_bind_and_data_may_lie_beside_it(main):
    x = np.random.RandomState(1).rand(3, 1, 12, 10).astype(F)
    np.save("x.npy", x)
    expected = softmax(np.concatenate([in_runtime(classifier(), row[None]) for row in x]))
    Path("a folder").mkdir()
    model = classifier(name="a folder/NET.ONNX", save_as_external_data=True, location="net.data", size_threshold=0)
    np.testing.assert_allclose(predictions(main("predict", model, "x.npy", "--json")), expected, atol=1e-5)
    assert main.json("bench", model, "--batch", 5, "--steps", 1)["parameters"] == 54 + 12 + 49
    assert "batchnorm" in main("info", model).stdout


def test_fine_tuning_replaces_the_head_keeps_frozen_layers_and_remembers_its_input(main):
    for split in ("train", "test"):
        write_pictures(f"pictures/{split}", ["cat", "dog"])
    model, input_options = classifier(), ["--size", "9x8", "--mean", 0.4, "--deviation", 0.2]
    main("train", model, "--data", "pictures", "--classes", "auto", "--freeze", "stem", *input_options, "--out", "run")
    before, after = initializers(model), load_file("run/model.safetensors")
    assert set(after) == set(before) - {"one_row", "rate"}
    assert (after["stem.weight"] == before["stem.weight"]).all() and (after["norm.bias"] != before["norm.bias"]).any()
    assert after["head.weight"].shape == (2, 6)
    assert main.json("eval", "run", "--data", "pictures")["loss"] == pytest.approx(events("run", "test")[0]["loss"])
    assert set(main.json("predict", "run", "pictures/test/dog/001.png")["probabilities"]) == {"cat", "dog"}


def test_batch_norm_moves_by_the_files_momentum(main, digits):
    train = ["train", classifier(), "--data", digits, "--classes", "auto", "--input", "plain", "--batch", 60, "--lr", 0]
    for epochs in (1, 2):
        main(*train, "--epochs", epochs, "--out", epochs)
    one, two = (load_file(f"{run}/checkpoint.safetensors")["norm.running_mean"] for run in (1, 2))
    np.testing.assert_allclose(two - one, (one - initializers("model.onnx")["norm.running_mean"]) / 2, atol=1e-5)


def test_folded_batch_norm_trains_only_frozen(main, digits):
    train = ["train", classifier("onnx::Conv_12"), "--data", digits, "--classes", "auto", "--input", "plain"]
    assert "'scripts/export_onnx.py timm/NAME model.onnx --overwrite'" in main.error(*train)
    main(*train, "--freeze", "conv1", "--out", "run")
    assert (load_file("run/model.safetensors")["onnx::Conv_12"] == initializers("model.onnx")["onnx::Conv_12"]).all()


def test_shared_weights_are_not_pulled_apart(main):
    nodes = [node("MatMul", "x w", "a"), node("MatMul", "a w", "y")]
    data = write_arrays("data", np.eye(3) / 2, np.arange(3))
    assert "share weights (dense1, dense2)" in main.error(
        "train", write_onnx(nodes, (3,), {"w": (3, 3)}), "--data", data
    )


def test_both_directions_of_an_lstm_with_computed_weights_must_be_frozen(main):
    nodes = [
        node("Concat", "one.weight other.weight", "w", axis=0),
        node("LSTM", "x w r", "a", hidden_size=2, direction="bidirectional", layout=1),
        node("Flatten", "a", "y"),
    ]
    model = write_onnx(nodes, (5, 3), {"one.weight": (1, 8, 3), "other.weight": (1, 8, 3), "r": (2, 8, 2)})
    assert "from others (lstm1, lstm2)" in main.error("train", model, "--data=synthetic")


def test_a_trained_network_with_no_record_of_its_input_asks_for_it(main, digits):
    write_pictures("pictures", ["a"], 1)
    model, picture = classifier(), "pictures/a/000.png"
    for command in (["train", model, "--data", digits, "--classes", "auto"], ["predict", model, picture]):
        assert "--mean and --deviation, or --input imagenet, or --input plain" in main.error(*command)
    x = (np.asarray(Image.open(picture))[None, None] / 255).astype(F)
    for options, seen in ((["--input", "plain"], x), (["--mean", 0.5, "--deviation", 0.25], (x - 0.5) * 4)):
        found = predictions(main("predict", model, picture, "--json", *options))
        np.testing.assert_allclose(found, softmax(in_runtime(model, seen)), atol=1e-5)


def test_fresh_weights_need_no_record(main, digits):
    nodes = [node("Flatten", "x", "a"), node("Gemm", "a w b", "y", transB=1)]
    draws = np.random.RandomState(0).uniform(-1, 1, (10, 121)).astype(F) / 120**0.5
    for bias in (draws[:, 0], np.zeros(10, F)):
        main(
            "train", write_onnx(nodes, (1, 12, 10), {"w": draws[:, 1:], "b": bias}), "--data", digits, "--out", bias[0]
        )


def filter_that_passes(side):
    return write_onnx([node("Conv", "x w", "y")], (3, side, side), {"w": np.eye(3, dtype=F)[:, :, None, None]})


@pytest.mark.parametrize("size", [(90, 41), (23, 300), (11, 12), (64, 64)])
@pytest.mark.parametrize(
    ("kind", "options", "resize", "side"),
    [("bicubic", [], 19, 16), ("bicubic", ["--size", 32], 38, 32), ("bilinear", ["--input", "imagenet"], 18, 16)],
)
def test_pictures_are_prepared_as_torchvision_does(main, size, kind, options, resize, side):
    model = onnx.load(filter_that_passes(16))
    mean, deviation = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    record = {"preprocessing": json.dumps({"mean": mean, "deviation": deviation}), "resize": "19", "filter": "bicubic"}
    onnx.helper.set_model_props(model, {f"pragmanet.{key}": value for key, value in record.items()})
    onnx.save(model, "model.onnx")
    picture = Image.fromarray(np.random.RandomState(0).randint(0, 256, (*size, 3), np.uint8))
    picture.save("x.png")
    width, height = (resize * extent // min(size) for extent in picture.size)
    method = Image.Resampling[kind.upper()]
    resized = picture.resize((width, size[0]), method).resize((width, height), method)  # Versions differ in the order.
    left, top = (round((extent - side) / 2) for extent in resized.size)
    expected = np.asarray(resized.crop((left, top, left + side, top + side)))
    main("export", "model.onnx", "again.onnx", *options)
    for arguments in (["model.onnx", *options], ["again.onnx"]):
        found = predictions(main("predict", *arguments, "x.png", "--json")).reshape(side, side, 3)
        errors = np.abs((found * deviation + mean) * 255 - expected)
        assert errors.max() < 1.01 and errors.mean() < 0.1  # Versions round a few pixels the other way.


def from_keras(channels, rescaled=False):
    """As tf2onnx writes it, which moves a lone channel by reshaping."""
    to_first = node("Transpose", "a", "b", perm=[0, 3, 1, 2]) if channels > 1 else node("Reshape", "a first", "b")
    nodes = [
        node("Mul", "x factor", "a") if rescaled else node("Identity", "x", "a"),
        to_first,
        node("Conv", "b w", "c"),
        node("Transpose", "c", "d", perm=[0, 2, 3, 1]),
        node("Add", "d bias", "e"),
        node("Relu", "e", "f"),
        node("Reshape", "f flat", "g"),
        node("MatMul", "g kernel", "h"),
        node("Softmax", "h", "y"),
    ]
    constants = {"w": (5, channels, 3, 3), "bias": (5,), "kernel": (400, 10), "flat": [-1, 400], "factor": F(1 / 255)}
    return write_onnx(nodes, (12, 10, channels), constants | {"first": [-1, 1, 12, 10]}, batch="N")


@pytest.mark.parametrize("channels", [1, 3])
def test_a_keras_file_trains_and_keeps_its_layout(main, channels):
    x = np.random.RandomState(1).uniform(-0.1, 0.1, (20, 12, 10, channels)).astype(F)
    model, data = from_keras(channels), write_arrays("data", x, np.arange(20) % 10)
    found = predictions(main("predict", model, "data/x_test.npy", "--json"))
    np.testing.assert_allclose(found, in_runtime(model, x), atol=1e-5)
    main("train", model, "--data", data, "--epochs", 9, "--out", "run")
    assert events("run", "epoch")[-1]["loss"] < events("run", "epoch")[0]["loss"]
    main("export", "run", "trained.onnx")
    for weights in ("run", "trained.onnx"):
        found = predictions(main("predict", weights, "data/x_test.npy", "--json"))
        np.testing.assert_allclose(found, softmax(in_runtime("trained.onnx", x)), atol=1e-5)


def test_a_network_that_scales_its_own_input_gets_bytes(main):
    x = np.random.RandomState(1).randint(0, 256, (1, 12, 10, 3), np.uint8)
    Image.fromarray(x[0]).save("x.png")
    found = predictions(main("predict", from_keras(3, rescaled=True), "x.png", "--json"))
    np.testing.assert_allclose(found, in_runtime("model.onnx", x.astype(F)), atol=1e-4)


def test_one_message_names_every_unsupported_node_and_attribute(main):
    nodes = [
        node("Atan", "x", "a"),
        node("Relu", "a", "b"),
        node("Atan", "b", "c"),
        node("MaxPool", "x", "d", kernel_shape=[2, 2], novelty=1),
        node("Pad", "x pads", "y", mode="mirror"),
    ]
    message = main.error("info", write_onnx(nodes, SAMPLE, {"pads": [0, 0, 1, 1] * 2}))
    for words in ("Atan (no such operator here): 'the a' 'the c'", "'novelty'", "'the d'", "'mirror'", "'the y'"):
        assert words in message
    assert "the b" not in message


def test_a_file_cut_anywhere_is_refused(main):
    whole = Path(classifier()).read_bytes()
    for length in (0, 2, 100, len(whole) // 2, len(whole) - 6, len(whole) - 1):
        Path("cut.onnx").write_bytes(whole[:length])
        assert "cut.onnx is no ONNX model, or has been cut short" in main.error("info", "cut.onnx")


def test_a_tensor_whose_data_does_not_match_its_shape_is_named(main):
    model = onnx.load(classifier())
    model.graph.initializer[0].dims[0] = 2**30
    onnx.save(model, "model.onnx")
    assert "'stem.weight' is unusable: its data has 216 bytes" in main.error("info", "model.onnx")


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("gone", "is missing: put 'gone' beside"),
        ("short", "beyond the end of 'short'"),
        ("../data", "outside the model's folder"),
        ("link", "outside the model's folder"),
    ],
)
def test_external_data_must_lie_whole_in_the_models_folder(main, location, cause):
    model = onnx.load(
        classifier(save_as_external_data=True, location="data", size_threshold=0), load_external_data=False
    )
    model.graph.initializer[0].external_data[0].value = location
    Path("inner").mkdir()
    Path("inner/model.onnx").write_bytes(model.SerializeToString())
    Path("inner/short").write_bytes(bytes(10))
    Path("inner/link").symlink_to("../data")
    message = main.error("info", "inner/model.onnx")
    assert "'stem.weight'" in message and cause in message


def test_an_input_of_free_size_asks_for_one(main):
    model = write_onnx([node("Conv", "x w", "y")], (4, "H", "W"), {"w": (3, 4, 1, 1)})
    assert "--size" in main.error("info", model)
    assert "3 x 9 x 8" in main("info", model, "--size", "9x8").stdout


@pytest.mark.parametrize("kind", ["Identity", "CastLike", "Where", "LSTM", "Pad", "Expand", "Concat", "Add", "Gemm"])
def test_a_node_without_inputs_is_refused_by_name(main, kind):
    model = write_onnx([node(kind, "", "z"), node("Add", "x z", "y")], [3])
    assert "'the z'" in main.error("info", model)
