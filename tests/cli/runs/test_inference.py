"""`eval` and `predict`, and the files of weights that they open."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from onnx_files import needs_onnx
from support import DATA, TWIN, events, make_digits, weights_bytes, write_pictures


@pytest.fixture
def run(main, digits):
    main("train", TWIN, "--data", digits, "--out", "run", "--epochs", 3)
    return Path("run")


@pytest.mark.parametrize("options", [[], ["--devices", 3], ["--batch", 7], ["--backend", "loops"]])
def test_eval_repeats_the_runs_own_test(main, run, options):
    result = main.json("eval", run / "model.safetensors", "--data", "digits", *options)
    (test,) = events(run, "test")
    assert result["accuracy"] == test["accuracy"] == np.trace(result["confusion"]) / 20
    assert result["loss"] == pytest.approx(test["loss"], abs=1e-6)
    assert np.sum(result["confusion"], axis=1).tolist() == [2] * 10


def test_eval_prints_loss_accuracy_and_the_matrix(main, run):
    printed = main("eval", run, "--data", "digits").stdout
    assert all(part in printed for part in ("data: IDX files in digits", "test accuracy", "test loss", "#9  9"))


def test_eval_refuses_other_classes(main, run):
    write_pictures("animals/test", ["cat"])
    assert "animals/test has pictures of 'cat', but the classes" in main.error("eval", run, "--data", "animals")


def test_predict_sees_what_eval_sees(main, run):
    images, labels = make_digits(20, (12, 10), seed=1)
    for number, image in enumerate(images):
        Image.fromarray(image).save(f"{number}.png")
    lines = main("predict", run, *(f"{number}.png" for number in range(20)), "--json").stdout.splitlines()
    chances = [json.loads(line)["probabilities"][str(label)] for line, label in zip(lines, labels, strict=True)]
    assert -np.log(chances).mean() == pytest.approx(events(run, "test")[0]["loss"], abs=1e-6)
    assert "missing.png does not exist" in main.error("predict", run, "missing.png")


def test_a_name_cannot_break_a_line_of_predictions(main, run):
    Image.new("L", (10, 12)).save("two\nlines\t.png")
    assert main("predict", run, "two\nlines\t.png").stdout.startswith("two\\x0alines\\x09.png\t")
    assert main.json("predict", run, "two\nlines\t.png")["path"] == "two\nlines\t.png"


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 0), (np.float64, 0), (np.float16, 1e-2)])
def test_bare_weights_open_once_the_model_is_named(main, run, dtype, tolerance):
    save_file({name: x.astype(dtype) for name, x in load_file(run / "model.safetensors").items()}, "bare.safetensors")
    assert "--model" in main.error("eval", "bare.safetensors", "--data", "digits")
    loss = main.json("eval", "bare.safetensors", "--data", "digits", "--model", TWIN)["loss"]
    assert loss == pytest.approx(events(run, "test")[0]["loss"], abs=tolerance + 1e-6)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda w: w.pop("conv2.bias"), "has no tensor 'conv2.bias'"),
        (lambda w: w.update(extra=w["conv2.bias"]), "'extra', which the model has no place for"),
        (
            lambda w: w.update({"connect1.weight": w["connect1.weight"].T.copy()}),
            "[192,20], but the model needs [20,192]",
        ),
        (lambda w: w.update({"conv1.bias": w["conv1.bias"] * np.nan}), "not finite"),
        (lambda w: w.update({"conv1.bias": w["conv1.bias"].astype(np.int32)}), "has the type I32"),
    ],
)
def test_weights_that_do_not_fit_are_refused(main, run, change, cause):
    weights = load_file(run / "model.safetensors")
    change(weights)
    save_file(weights, "odd.safetensors")
    assert cause in main.error("train", TWIN, "--data", "digits", "--init", "odd.safetensors")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda good: good[:-1], "was cut short"),
        (lambda good: good[:100], "was cut short"),
        (lambda good: struct.pack("<Q", 2**63) + good[8:], "was cut short or damaged"),
        (lambda good: good.replace(b'"shape":[8]', b'"shape":[9]'), "does not match its bytes"),
        (lambda good: good.replace(b'"dtype"', b'"dtypo"'), "damaged header"),
        (lambda good: good.replace(b'"format_version":"1"', b'"format_version":"9"'), "use a newer PragmaNet"),
        (lambda _: b"PK\x03\x04 a zip that torch.save wrote", "safetensors.torch.save_file"),
        (lambda _: b"", "is not a safetensors file"),
    ],
)
def test_a_damaged_file_of_weights_is_named(main, run, damage, cause):
    Path("bad.safetensors").write_bytes(damage(weights_bytes(run)))
    error = main.error("eval", "bad.safetensors", "--data", "digits")
    assert "bad.safetensors" in error and cause in error


@pytest.mark.parametrize("stored", sorted(DATA.glob("formats/*")), ids=lambda path: path.name)
def test_every_stored_format_still_opens_with_the_same_result(main, digits, stored):
    (test,) = events(stored, "test")
    assert main.json("eval", stored, "--data", digits)["loss"] == pytest.approx(test["loss"], abs=1e-6)

    main("train", stored / "model.yaml", "--data", digits, "--init", stored, "--out", "run")
    for kind in ("run", "step", "epoch", "test"):
        assert events(stored, kind)[0].keys() <= events("run", kind)[0].keys()
    old, new = ((Path(folder) / "timers.csv").read_text().splitlines()[0] for folder in (stored, "run"))
    assert new.startswith(old)


@needs_onnx
@pytest.mark.parametrize("stored", sorted(DATA.glob("formats/*")), ids=lambda path: path.name)
def test_a_stored_export_gives_the_stored_evaluation(main, digits, stored):
    old, new = (
        json.loads((stored / "eval.json").read_text()),
        main.json("eval", stored / "model.onnx", "--data", digits),
    )
    assert old.keys() <= new.keys()
    assert (new["loss"], new["confusion"]) == (pytest.approx(old["loss"], abs=1e-6), old["confusion"])
