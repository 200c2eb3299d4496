"""Model files: what they describe, and how they go wrong."""

import re
from pathlib import Path

import pytest

from support import ROOT, TWIN, weights_bytes, write_model


def test_the_papers_network_has_its_published_sizes(main):
    info = main("info", "pmam23").stdout
    assert "4301094 parameters" in info and "51.5 MFLOP an image" in info
    assert "32 x 15 x 15" in info and "64 x 8 x 8" in info


@pytest.mark.parametrize(
    "save",
    [
        lambda text: (text + "\n\n").replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("# caf\xe9\n---\n" + text + "...\n").encode("latin-1"),
        lambda text: text.replace("relu", "ReLU").replace("0.01", "1e-2").rstrip().encode(),
    ],
    ids=["CRLF", "CR", "BOM", "UTF-16", "Latin-1 comment", "other spellings"],
)
def test_a_file_saved_another_way_gives_the_same_run(main, digits, save):
    Path("copy.yaml").write_bytes(save(TWIN.read_text()))
    main("train", "copy.yaml", "--data", digits, "--out", "copy")
    main("train", TWIN, "--data", digits, "--out", "clean")
    assert main.json("eval", "copy", "--data", digits) == main.json("eval", "clean", "--data", digits)
    assert weights_bytes("copy")[-1000:] == weights_bytes("clean")[-1000:]


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("filters: 8", "filtres: 8", 7, "unknown key 'filtres'; did you mean 'filters'?"),
        ("layers:", "layer:", 6, "did you mean 'layers'?"),
        ("type: conv", "tpye: conv", 7, "did you mean 'type'?"),
        ("type: maxpool", "type: max_pool", 8, "unknown type 'max_pool'; did you mean 'maxpool'?"),
        ("activation: relu", "activation: rellu", 7, "did you mean 'relu'?"),
        ("filters: 8, ", "", 7, "needs the key 'filters'"),
        ("filters: 8", "filters: 0", 7, "'filters' must be a whole number from 1"),
        ("filters: 8", "filters: 8.5", 7, "not '8.5'"),
        ("filters: 8", "filters: [8, 9]", 7, "needs a single value"),
        ("filters: 8", "filters: 8, filters: 9", 7, "'filters' is given twice"),
        ("filters: 12, size: 3", "filters: 12, size: 9", 9, "size 9 does not fit the layer's input, which is 9 x 8"),
        ("stride: 2, padding: 1", "stride: 2, padding: 2", 8, "padding must be less than the size"),
        ("size: 3, padding: 1", "size: 3, padding: 1000000", 7, "over 2^30 elements"),
        ("name: conv2", "name: conv1", 9, "also named 'conv1'"),
        ("name: conv2", 'name: "conv\\n2"', 9, "one line of UTF-8"),
        ("name: twin", "name: ../twin", 3, "letters, digits"),
        ("  - {name: softmax, type: softmax}\n", "", 13, "the last layer, and no other, must have the type softmax"),
        ("outputs: classes", "outputs: 7", 5, "there are 10 classes, but the last layer has 7 outputs"),
        ("classes: 10\n", "", 12, "'classes: 10'"),
        ("deviation: 0.3081", "deviation: 0", 4, "'deviation' must be a number above 0"),
        ("lr: 0.01", "lr: '0,01'", 15, "not '0,01'"),
        ("version: 1", "version: 2", 2, "up to version 1"),
        ("name: twin", "name: twin: x", 3, "not valid YAML"),
        ("version: 1", "version:\u00a01", 3, "line 2 has a no-break space"),
    ],
)
def test_a_mistake_is_reported_with_file_and_line(main, old, new, line, cause):
    Path("bad.yaml").write_text(TWIN.read_text().replace(old, new, 1))
    error = main.error("info", "bad.yaml")
    assert error.startswith(f"error: bad.yaml:{line}: ") and cause in error


@pytest.mark.parametrize("model", sorted(ROOT.glob("models/*.yaml")), ids=lambda path: path.stem)
def test_every_built_in_model_survives_a_windows_editor(main, model):
    text = re.sub(
        r"(type|activation): (conv|dense|relu|softmax)\b", lambda it: f"{it[1]}: {it[2].upper()}", model.read_text()
    )
    Path(model.name).write_bytes(text.replace("\n", " \r\n\r\n").encode("utf-8-sig"))
    assert main("info", model.name).stdout == main("info", model.stem).stdout


def test_what_is_no_model_file_is_refused(main):
    assert "mnist-fast, pmam23, resnet18" in main.error("info", "pmam24")
    Path("empty.yaml").touch()
    assert "empty.yaml is empty" in main.error("info", "empty.yaml")
    assert "no layer has weights" in main.error("info", write_model(["name: a, type: maxpool, size: 10"], classes=0))
