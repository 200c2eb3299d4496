"""Files that are well formed as far as their checksums go, and yet must not be trusted."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from onnx_files import needs_onnx, node, write_onnx
from support import TWIN, write_file, write_model, write_pictures


def rewrite(path, key, change):
    """Changes the JSON of some metadata, and mends any checksum."""
    tensors = load_file(path)
    with safe_open(path, "np") as file:
        metadata = file.metadata()
    metadata[key] = json.dumps(json.loads(metadata[key]) | change)
    texts = [(name + text).encode() for name, text in sorted(metadata.items()) if name != "checksum"]
    values = [name.encode() + tensors[name].tobytes() for name in sorted(tensors)]
    save_file(tensors, path, {**metadata, "checksum": f"{zlib.crc32(b''.join(texts + values)):08x}"})


@pytest.mark.parametrize(
    "change",
    [{"epoch": -1}, {"batch": 1e300}, {"batch": 10**6}, {"updates": None}, {"log_bytes": {"timers.csv": -5}}],
    ids=str,
)
def test_a_checkpoint_with_an_impossible_position_is_refused(main, digits, change):
    train = ["train", TWIN, "--data", digits, "--out", "run", "--resume"]
    main(*train, "--max-time", 0.001)
    rewrite("run/checkpoint.safetensors", "progress", {})
    main(*train, "--max-time", 0.001)
    rewrite("run/checkpoint.safetensors", "progress", change)
    error = main.error(*train)
    assert "its progress is unreadable" in error or "an epoch has fewer steps" in error


@pytest.mark.parametrize(
    ("key", "change"),
    [("preprocessing", {"deviation": 0}), ("preprocessing", {"label_offset": 1e30}), ("data", {"seed": -1e30})],
    ids=str,
)
def test_weights_with_impossible_settings_are_refused(main, digits, key, change):
    main("train", TWIN, "--data", digits, "--out", "run")
    rewrite("run/model.safetensors", key, change)
    assert "run/model.safetensors is damaged" in main.error("eval", "run", "--data", digits)


def test_pixels_never_index_an_embedding(main, digits):
    layers = ["name: a, type: embedding, vocabulary: 5, width: 3", "name: b, type: dense, outputs: classes"]
    model = write_model(layers)
    write_pictures("pictures", ["a", "b"])
    main("train", model, "--data", "synthetic", "--out", "run")
    for arguments in (
        ["train", model, "--data", digits],
        ["train", model, "--data", "pictures"],
        ["predict", "run", "pictures"],
    ):
        assert "holds images, but the model reads tokens" in main.error(*arguments)


@pytest.mark.parametrize("text", [",", "a: 1\n---\n,", "[a], b"])
def test_a_stray_comma_is_no_endless_list_of_documents(main, text):
    assert "bad.yaml:" in main.error("info", write_file("bad.yaml", text))


def test_a_setting_does_not_leak_through_an_alias_into_the_saved_model(main, digits):
    layers = [
        "name: a, type: dense, outputs: $width",
        "name: b, type: dense, outputs: *w",
        "name: c, type: dense, outputs: 10",
    ]
    model = Path(write_model(layers))
    model.write_text("parameters: {width: &w 4}\n" + model.read_text())
    main("train", model, "--set", "width=7", "--data", digits, "--out", "run")
    assert load_file("run/model.safetensors")["b.weight"].shape == (4, 7)
    assert main.json("eval", "run", "--data", digits)["images"] == 20


@needs_onnx
def test_an_axis_that_is_sliced_again_and_again_cannot_overflow(main):
    constants = {"c": np.zeros(1, "f"), "zeros": [0] * 70, "twos": [2] * 70}
    model = write_onnx([node("Slice", "c zeros twos zeros twos", "d"), node("Add", "x d", "y")], [3], constants)
    assert "it names an axis twice" in main.error("info", model)
