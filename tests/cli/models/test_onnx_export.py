"""What `export` writes, in ONNX Runtime and back here."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnx_files import channels_last, in_runtime, needs_onnx, predictions, softmax
from peer.catalogue import FOR_TESTS, model_arguments
from support import ROOT, TWIN, write_file, write_model, write_pictures

pytestmark = needs_onnx

SMALL = FOR_TESTS | {"crescendonet-imagenet": {"width": 2, "head": 12, "size": 67}}
SMALL["cifar10-fast"] = {"width": 2, "size": 13}
BUILT_IN = sorted(path.stem for path in (ROOT / "models").glob("*.yaml") if "unet" not in path.stem)


def assert_runtime_agrees(program, weights):
    """Returns our predictions for x.npy. The file takes preprocessed input, and its metadata says how to make it."""
    program("export", weights, "out.onnx")
    onnx.checker.check_model("out.onnx", full_check=True)
    model = onnx.load("out.onnx")
    facts = json.loads({entry.key: entry.value for entry in model.metadata_props}["pragmanet.preprocessing"])
    declared, random = model.graph.input[0].type.tensor_type, np.random.RandomState(0)
    shape = (3, *(axis.dim_value for axis in declared.shape.dim[1:]))
    if declared.elem_type == onnx.TensorProto.INT64:
        x = raw = random.randint(0, 20, shape)
    else:
        raw = random.rand(*shape).astype("f")
        if model.graph.name == "cifar10-fast":  # We take an image both ways, and the file only one.
            raw = (raw + raw[..., ::-1]) / 2
        mean, deviation = (np.reshape(facts[key], (-1, *[1] * (raw.ndim - 2))) for key in ("mean", "deviation"))
        x = (((np.log1p(raw) if facts["logarithm"] else raw) - mean) / deviation).astype("f")
    np.save("x.npy", raw)
    ours, theirs = predictions(program("predict", weights, "x.npy", "--json")), in_runtime("out.onnx", x)
    expected = softmax(theirs) if model.graph.output[0].name == "logits" else channels_last(theirs)
    np.testing.assert_allclose(ours, expected, atol=1e-5)
    return ours


def assert_comes_back(program, weights):
    ours = assert_runtime_agrees(program, weights)
    np.testing.assert_allclose(predictions(program("predict", "out.onnx", "x.npy", "--json")), ours, atol=1e-6)


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.slow
def test_a_built_in_model_gives_our_outputs_in_onnx_runtime_and_here_again(main, name):
    arguments = model_arguments(name, {key: value for key, value in SMALL.get(name, {}).items() if "drop" not in key})
    main("train", *arguments, "--data=synthetic", "--epochs=1", "--lr=1e-3", "--timers=off", "--out", "run")
    assert_comes_back(main, "run")


def test_the_layers_that_no_built_in_model_has(main):
    text = """input: {channels: 3, width: 11}
layers:
  - {name: a, type: pad, padding: 1, padding_after: 2, value: 0.5}
  - {name: b, type: conv, filters: 6, size: 3, dilation: 2, groups: 3, activation: selu}
  - {name: c, type: avgpool, size: all}
  - {name: d, type: rescale, scale: [1, 2, 3, 4, 5, 6], shift: 0.25, least: -1}
  - {name: e, type: multiply, from: [b, d]}
  - {name: f, type: lrn, size: 3, alpha: 0.5}
  - {name: g, type: avgpool, size: 3, stride: 2, padding: 1, round: up}
  - {name: h, type: lstm, width: 2}
  - {name: loss, type: absolute_error}
"""
    main("train", write_file("model.yaml", text), "--data=synthetic", "--out", "run")
    assert_comes_back(main, "run")


def test_the_layers_of_transformers_and_decoders(main):
    text = """input: {channels: 3, height: 6, width: 4}
layers:
  - {name: up, type: conv_transpose, filters: 6, size: 3, stride: 2, padding: 1, output_padding: [1, 0], groups: 3}
  - {name: groups, type: groupnorm, groups: 2}
  - {name: smaller, type: resize, size: [5, 4], method: linear}
  - {name: larger, type: resize, factor: [1, 1.5]}
  - {name: each, type: instancenorm, affine: false}
  - {name: mish, type: mish}
  - {name: responses, type: grn}
  - {name: shuffled, type: view, shape: [6, 5, 6], sizes: [30, 3, 2], strides: [6, 1, 3]}
  - {name: mirrored, type: view, shape: [6, 2, 15], sizes: [30, 6], strides: [-6, 1], offset: 174}
  - {name: places, type: parameter, shape: [15, 6], deviation: 1}
  - {name: placed, type: arithmetic, operator: add, from: [mirrored, places]}
  - {name: norm, type: layernorm}
  - {name: qkv, type: linear, outputs: 12}
  - {name: table, type: parameter, shape: [15, 15], deviation: 1}
  - {name: mixed, type: attention, heads: 2, from: [qkv, table]}
  - {name: tokens, type: reshape, shape: [4, 30]}
  - {name: turned, type: view, shape: [30, 4], sizes: [4, 30], strides: [1, 4]}
  - {name: gram, type: matmul, from: [turned, tokens]}
  - {name: shares, type: channel_softmax}
  - {name: slope, type: parameter, shape: [4], value: 0.25}
  - {name: logs, type: log, from: shares}
  - {name: prelu, type: arithmetic, operator: prelu, from: [logs, slope]}
  - {name: depth, type: dropout, rate: 0.1, per: sample}
  - {name: scores, type: dense, outputs: 5}
  - {name: loss, type: softmax}
"""
    main("train", write_file("model.yaml", text), "--data=synthetic", "--lr=0.01", "--out", "run")
    assert_comes_back(main, "run")
    assert {"attention", "grn"} <= set(main("info", "out.onnx").stdout.split())
    assert (
        main.json("bench", "out.onnx", "--steps=1")["parameters"]
        == main.json("bench", "model.yaml", "--steps=1")["parameters"]
    )


@pytest.mark.parametrize(
    "layer",
    [
        "maxpool, size: [2, 3], stride: [4, 1], dilation: [3, 2], padding: 1, round: up",
        "avgpool, size: [2, 3], stride: [4, 2], dilation: [3, 2], padding: 1, round: up",
        "avgpool, size: 2, dilation: 2, padding: 1, count_padding: false",
        "avgpool, size: [2, 2], dilation: [4, 1], stride: [4, 2], padding: 1, round: up",
        "resize, factor: [0.8, 1.6]",
        "resize, factor: [1.1, 1.5], method: linear",
        "resize, factor: [0.7, 1.6], method: cubic",
        "resize, factor: [0.7, 1.6], method: linear, align: corners",
        "resize, factor: [0.7, 1.6], method: linear, align: middle",
        "resize, size: [1, 4], method: linear, align: edges_or_start",
        "resize, size: [4, 3], method: cubic, antialias: true",
        "resize, size: [4, 3], method: linear, antialias: true, edge: repeat",
        "resize, size: [6, 6], fit: inside, method: linear",
        "resize, size: [5, 6], method: linear, region: [0.1, -0.3, 0.8, 0.9]",
        "lstm, width: 4",
        "lstm, width: 4, output: last",
        "lstm, width: 4, output: cell, peepholes: true",
    ],
)
def test_a_layers_rarer_keys_go_out_and_come_back(main, layer):
    text = f"""input: {{channels: 3, height: 9, width: 7}}
layers:
  - {{name: first, type: conv, filters: 2, size: 1}}
  - {{name: tried, type: {layer}}}
  - {{name: loss, type: squared_error}}
"""
    main("train", write_file("model.yaml", text), "--data=synthetic", "--lr=0.1", "--out", "run")
    assert_comes_back(main, "run")


def test_class_names_travel_with_the_file_and_an_earlier_one_is_kept(main):
    write_pictures("pictures", ["é, cat", "dog"], count=10)
    main("train", TWIN, "--data", "pictures", "--out", "run")
    Path("out.onnx").write_text("mine")
    assert "--overwrite" in main.error("export", "run", "out.onnx") and Path("out.onnx").read_text() == "mine"
    main("export", "run", "out.onnx", "--overwrite")
    assert main("predict", "out.onnx", "pictures").stdout == main("predict", "run", "pictures").stdout
    assert "must end in .onnx" in main.error("export", "run", "out.bin", status=2)


def test_an_untrained_model_is_exported_with_a_notice_and_a_free_batch(main):
    assert re.search("notice: .* untrained", main("export", "smallnet", "out.onnx").stderr)
    assert in_runtime("out.onnx", np.zeros((5, 3, 32, 32), "f")).shape == (5, 10)


@pytest.mark.parametrize("form", ["none", "tanh"])
def test_gelu_trains_and_goes_out_and_comes_back(main, form):
    convolution = "name: a, type: conv, filters: 5, size: 3"
    layers = [convolution, f"name: b, type: gelu, approximate: {form}", "name: c, type: dense, outputs: 10"]
    main("train", write_model(layers), "--data=synthetic", "--lr=0.1", "--out", "run")
    ours = assert_runtime_agrees(main, "run")
    (gelu,) = (node for node in onnx.load("out.onnx").graph.node if node.op_type == "Gelu")
    assert gelu.attribute[0].s.decode() == form
    np.testing.assert_allclose(predictions(main("predict", "out.onnx", "x.npy", "--json")), ours, atol=1e-6)


@pytest.mark.parametrize("gate", ["silu", "hard_swish"])
def test_a_swish_trains_and_goes_out_and_comes_back(main, gate):
    layers = ["name: a, type: conv, filters: 5, size: 3", f"name: b, type: {gate}", "name: c, type: dense, outputs: 10"]
    main("train", write_model(layers), "--data=synthetic", "--lr=0.1", "--out", "run")
    ours = assert_runtime_agrees(main, "run")
    np.testing.assert_allclose(predictions(main("predict", "out.onnx", "x.npy", "--json")), ours, atol=1e-6)
