"""The built-in networks, and what their files are made of."""

import re

import numpy as np
import pytest
from safetensors.numpy import save_file

from onnx_files import predictions
from peer.catalogue import FOR_TESTS, model_arguments
from support import assert_agrees_with_pytorch, events, write_file

NETWORKS = [name for name in FOR_TESTS if name != "twin"]


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        ("smallnet", 149674),
        ("alexnet", 62378344),
        ("googlenet", 6998552),
        ("lstm", 4761602),
        ("lstm --set width=512", 7256066),
        ("lstm --set width=1280", 24176642),
        ("resnet18", 11689512),
        ("crescendonet", 27740362),
        ("crescendonet-imagenet", 28982888),
        ("cifar10-fast", 1972768),
        ("cosmoflow", 8907556),
        ("candle-autoencoder", 6198123),
    ],
)
def test_parameter_counts(main, arguments, count):
    printed = main("info", *arguments.split()).stdout
    assert f"\n{count} parameters;" in printed and re.search(rf"models:.* {arguments.split()[0]}\b", printed)


@pytest.mark.parametrize("backend", ["loops", "tuned"])
@pytest.mark.parametrize("model", NETWORKS)
def test_three_steps_agree_with_pytorch(main, model, backend):
    assert_agrees_with_pytorch(main, "--backend", backend, model=model)


@pytest.mark.parametrize("model", NETWORKS)
def test_each_trains_by_its_recipe_and_loads_again(main, model):
    arguments = model_arguments(model, {name: value for name, value in FOR_TESTS[model].items() if "drop" not in name})
    main("train", *arguments, "--data", "synthetic", "--epochs", 1, "--devices", 2, "--out", "run")
    loss = main.json("eval", "run", "--data", "synthetic")["loss"]
    assert loss == pytest.approx(events("run", "test")[0]["loss"], rel=1e-5)


def model_with(layers, blocks=""):
    text = f"parameters: {{width: 4}}\ninput: {{channels: 2, height: 7, width: 5}}\nblocks: {{{blocks}}}\nlayers:\n"
    tail = ["name: fc, type: dense, outputs: 3", "name: loss, type: softmax"]
    return write_file("model.yaml", text + "".join(f"  - {{{layer}}}\n" for layer in [*layers, *tail]))


def test_a_block_takes_arguments_defaults_and_parameters(main):
    conv = "{name: conv, type: conv, filters: 3*$filters/2, size: $size}"
    model = model_with(
        ["name: a, type: unit, filters: $width, repeat: 2", "name: b, type: unit, filters: 1, size: 3"],
        f"unit: {{arguments: [filters], defaults: {{size: 2}}, layers: [{conv}]}}",
    )
    rows = re.findall(r"(?m)^(\S+) +conv +(\d+ x \d+ x \d+)", main("info", model, "--set", "width=5").stdout)
    assert rows == [("a.0.conv", "8 x 6 x 4"), ("a.1.conv", "8 x 5 x 3"), ("b.conv", "2 x 3 x 1")]
    assert "no parameter 'depth'; it has width" in main.error("info", model, "--set", "depth=5", status=2)


CONV = "name: a, type: conv, filters: 4, size: 3"


@pytest.mark.parametrize(
    ("layers", "blocks", "cause"),
    [
        ([CONV + ", from: b", "name: b, type: relu"], "", ":5: 'a' reads 'b', which does not come before it"),
        ([CONV + ", from: a"], "", ":5: 'a' reads 'a'"),
        (
            ["name: a, type: one"],
            "one: {layers: [{name: b, type: two}]}, two: {layers: [{name: c, type: one}]}",
            ":3: in a.b, the block 'one' uses itself: one, two, one",
        ),
        ([CONV, "name: b, type: add, from: [a, input]"], "", "'a' gives 4 x 5 x 3, but 'input' gives 2 x 7 x 5"),
        ([CONV, "name: b, type: concat, from: [input, a]"], "", ":6: the branches do not match"),
        ([CONV, "name: b, type: relu, from: input"], "", ":5: no layer reads 'a'"),
        ([CONV, "name: b, type: relu, from: inptu"], "", "did you mean 'input'"),
        ([CONV + ", groups: 4"], "", "4 groups must divide both the 2 channels and the 4 filters"),
        ([CONV + ", stride: [1, 2, 3]"], "", "one for each of the input's 2 dimensions"),
        (["name: a, type: dense, outputs: $widht"], "", "did you mean '$width'"),
    ],
)
def test_a_faulty_graph_is_named_with_its_place(main, layers, blocks, cause):
    assert cause in main.error("info", model_with(layers, blocks))


@pytest.mark.parametrize("name", ["attention", "linear", "reshape", "grn"])
def test_a_block_keeps_its_meaning_when_a_type_of_layer_has_its_name(main, name):
    text = f"""input: {{channels: 5}}
blocks: {{{name}: {{layers: [{{name: inner, type: dense, outputs: 3}}]}}}}
layers: [{{name: used, type: {name}}}, {{name: loss, type: softmax}}]
"""
    assert re.search(r"used.inner +dense", main("info", write_file("model.yaml", text)).stdout)


def test_global_response_norm_is_that_of_convnext_v2(main):
    layers = "[{name: norm, type: grn}, {name: loss, type: squared_error}]"
    model = write_file("model.yaml", f"input: {{channels: 5, height: 3, width: 4, scale: 1}}\nlayers: {layers}\n")
    x, weight, bias = (np.random.RandomState(0).randn(*shape).astype("f") for shape in ((2, 3, 4, 5), [5], [5]))
    save_file({"norm.weight": weight, "norm.bias": bias[::-1].copy()}, "weights.safetensors")
    np.save("x.npy", x)
    lengths = np.linalg.norm(x, axis=(1, 2), keepdims=True)
    expected = x + weight * x * lengths / (lengths.mean(3, keepdims=True) + 1e-6) + bias[::-1]
    found = predictions(main("predict", "weights.safetensors", "x.npy", "--model", model, "--json"))
    np.testing.assert_allclose(found, expected.reshape(2, -1), atol=1e-5)
