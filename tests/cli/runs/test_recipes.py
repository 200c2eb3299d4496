"""Optimizers, freezing, stopping, and the metrics."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support import events, make_digits, write_arrays, write_file, write_model

RATE, DECAY, MOMENTUM = 0.1, 0.05, 0.8


def step(method, w, g, v, s, count):
    """As PyTorch's manual writes them."""
    if method == "adamw":
        w = w * (1 - RATE * DECAY)
    else:
        g = g + DECAY * w
    if method in ("sgd", "nesterov"):
        v = MOMENTUM * v + g
        return w - RATE * (v if method == "sgd" else g + MOMENTUM * v), v, s
    if method in ("adam", "adamw"):
        v, s = MOMENTUM * v + (1 - MOMENTUM) * g, 0.999 * s + 0.001 * g * g
        return w - RATE * v / (1 - MOMENTUM**count) / (np.sqrt(s / (1 - 0.999**count)) + 1e-8), v, s
    s = s + g * g if method == "adagrad" else 0.99 * s + 0.01 * g * g
    return w - RATE * g / (np.sqrt(s) + 1e-8), v, s


@pytest.mark.parametrize("backend", ["loops", "tuned"])
@pytest.mark.parametrize("method", ["sgd", "nesterov", "adam", "adamw", "adagrad", "rmsprop"])
def test_each_optimizer_takes_pytorchs_steps_on_clipped_gradients(main, method, backend):
    random = np.random.RandomState(0)
    x, y, w = (random.standard_normal(shape).astype(np.float32) for shape in ((7, 19), (7, 3), (3, 19)))
    layers = "[{name: fc, type: dense, outputs: 3, bias: false}, {name: loss, type: squared_error}]"
    recipe = f"{{epochs: 4, optimizer: {method}, lr: {RATE}, decay: {DECAY}, momentum: {MOMENTUM}, clip: 1}}"
    write_file("model.yaml", f"input: {{channels: 19}}\nlayers: {layers}\ntrain: {recipe}\n")
    save_file({"fc.weight": w}, "first.safetensors")
    write_arrays("data", x, y)
    main("train", "model.yaml", "--data", "data", "--init", "first.safetensors", "--out", "run", "--backend", backend)
    w, v, s = w.astype(np.float64), 0, 0
    for count in range(1, 5):
        w, v, s = step(method, w, np.clip(2 * (x @ w.T - y).T @ x / y.size, -1, 1), v, s, count)
    np.testing.assert_allclose(load_file("run/model.safetensors")["fc.weight"], w, atol=2e-5)
    assert main.json("eval", "run", "--data", "data")["mae"] == pytest.approx(np.abs(x @ w.T - y).mean(), abs=1e-4)


def test_an_autoencoder_reports_the_mean_of_its_samples_correlations(main):
    x = np.random.RandomState(0).rand(7, 19)
    main("train", "candle-autoencoder", "--set=narrow=50", "--data", write_arrays("data", x, x), "--out", "run")
    outputs = [
        json.loads(line)["outputs"] for line in main("predict", "run", "data/x_test.npy", "--json").stdout.splitlines()
    ]
    correlations = [np.corrcoef(*pair)[0, 1] for pair in zip(outputs, x, strict=True)]
    assert events("run", "test")[0]["pearson"] == pytest.approx(np.mean(correlations), abs=1e-5)


NARROW = ["crescendonet", "--set=width=2", "--set=head=32", "--set=size=8", "--set=drop_path=0", "--data=synthetic"]


def changed_by(main, *options):
    main("train", *NARROW, "--epochs", 1, "--lr", 0, "--freeze", "block*", "--out", "first")
    main("train", *NARROW, *options, "--out", "run")
    first, last = (load_file(f"{run}/model.safetensors") for run in ("first", "run"))
    return {name for name in first if (first[name] != last[name]).any()}, set(first)


def test_a_frozen_layer_keeps_its_weights_and_statistics(main):
    changed, names = changed_by(main, "--epochs", 1, "--freeze", "block2", "--freeze", "fc1")
    assert changed == {name for name in names if not name.startswith(("block2.", "fc1."))}


def test_path_wise_training_takes_one_path_an_epoch(main):
    changed, names = changed_by(main, "--epochs", 2, "--path-wise")
    assert changed == {name for name in names if ".path3." not in name and ".path4." not in name}


@pytest.mark.parametrize(("pattern", "cause"), [("*", "nothing to train"), ("conv9", "named like 'conv9'")])
def test_freezing_everything_or_nothing_is_refused(main, pattern, cause):
    assert cause in main.error("train", *NARROW, "--freeze", pattern, status=2)


@pytest.mark.parametrize("devices", [1, 2])
def test_a_last_batch_of_one_passes_batch_norm(main, devices):
    model = write_model(
        ["name: a, type: dense, outputs: 7", "name: bn, type: batchnorm", "name: b, type: dense, outputs: classes"]
    )
    write_arrays("data", *make_digits(5, (12, 10)))
    main("train", model, "--data", "data", "--batch", 2, "--epochs", 2, "--devices", devices, "--out", "run")
    assert [step["images"] for step in events("run", "step")] == [2, 2, 1] * 2
    weights = load_file("run/model.safetensors")
    assert all(np.isfinite(values).all() for values in weights.values()) and (weights["bn.running_var"] > 0).all()
    assert events("run", "test")[0]["images"] == 5


@pytest.mark.parametrize("devices", [1, 3])
def test_batch_norm_is_saved_with_the_statistics_of_the_final_weights(main, devices):
    layers = ["name: a, type: dense, outputs: 7", "name: bn, type: batchnorm", "name: b, type: dense, outputs: 10"]
    x, y = make_digits(66, (12, 10))
    options = ["--batch", 32, "--lr", 0.1, "--epochs", 2, "--devices", devices, "--out", "run"]
    main("train", write_model(layers), "--data", write_arrays("data", x, y), *options)
    assert [step["images"] for step in events("run", "step")] == [32, 17, 17] * 2
    weights = load_file("run/model.safetensors")
    before = x.reshape(66, -1) / 255 @ weights["a.weight"].T + weights["a.bias"]
    np.testing.assert_allclose(weights["bn.running_mean"], before.mean(0), atol=1e-5)
    np.testing.assert_allclose(weights["bn.running_var"], before.var(0), rtol=0.2)
    assert main.json("eval", "run", "--data", "data")["loss"] == pytest.approx(events("run", "test")[0]["loss"])


def test_training_stops_at_a_target_on_the_validation_split(main, digits):
    model = write_model(["name: fc, type: dense, outputs: 10"])
    main(
        "train",
        model,
        "--data",
        digits,
        "--epochs",
        99,
        "--lr",
        0.1,
        "--validation",
        0.34,
        "--target",
        0.9,
        "--out",
        "run",
    )
    *earlier, last = events("run", "epoch")
    assert all(epoch["validation_accuracy"] < 0.9 for epoch in earlier) and 0 < len(earlier) < 98
    assert last["validation_accuracy"] >= 0.9 and last["reached_target"] and last["images"] == 40


def test_top_5_counts_the_five_likeliest_classes(main):
    x, y = make_digits(40, (12, 10))
    main(
        "train",
        write_model(["name: fc, type: dense, outputs: 10"]),
        "--data",
        write_arrays("data", x, y),
        "--out",
        "run",
    )
    rows = map(json.loads, main("predict", "run", Path("data/x_test.npy"), "--json").stdout.splitlines())
    ranked = np.argsort([list(row["probabilities"].values()) for row in rows])
    assert main.json("eval", "run", "--data", "data")["top5"] == (ranked[:, -5:] == y[:, None]).any(1).mean()


def test_label_smoothing_raises_the_floor_of_the_training_loss_only(main):
    layers = "[{name: fc, type: dense, outputs: 2}, {name: loss, type: softmax, smoothing: 0.2}]"
    write_file("model.yaml", f"input: {{channels: 2}}\nlayers: {layers}\n")
    write_arrays("data", np.eye(2), np.arange(2))
    main(
        "train",
        "model.yaml",
        "--data",
        "data",
        "--epochs",
        200,
        "--lr",
        0.3,
        "--decay",
        0,
        "--test-every",
        0,
        "--out",
        "run",
    )
    assert events("run", "step")[-1]["loss"] == pytest.approx(-0.9 * np.log(0.9) - 0.1 * np.log(0.1), abs=1e-4)
    assert events("run", "test")[0]["loss"] == pytest.approx(-np.log(0.9), abs=1e-4)


@pytest.mark.parametrize(
    ("start", "variance"),
    [
        *((f"he-{form}", 2 / 301) for form in ("normal", "uniform")),
        *((f"lecun-{form}", 1 / 301) for form in ("normal", "uniform")),
        *((f"glorot-{form}", 2 / (301 + 97)) for form in ("normal", "uniform")),
        ("pmam23-uniform", 2 / 301 / 3),
        ("uniform", 1 / 3),
        ("0.05", 0.05**2),
    ],
)
def test_first_weights_have_the_variance_that_their_name_promises(main, start, variance):
    model = Path(write_model(["name: fc, type: dense, outputs: classes"], (301, 1, 1), classes=97))
    model.write_text(f"{model.read_text()}train: {{epochs: 1, init: {{dense: {start}}}}}\n")
    main("train", model, "--data", "synthetic", "--lr", 0, "--timers", "off", "--out", "run")
    weights = load_file("run/model.safetensors")["fc.weight"]
    assert np.mean(weights**2) == pytest.approx(variance, rel=0.03)
    assert (np.max(weights**2) < 3.001 * variance) == start.endswith("uniform")
