"""What a recipe does to its samples and its weights, beyond the optimizer's plain step."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from onnx_files import predictions, softmax
from support import TWIN, events, make_digits, weights_bytes, write_arrays, write_file

HEAD = "{name: fc, type: dense, outputs: classes, bias: false}"
EVERYTHING = ["--flip", "--pad=1", "--zoom=0.7", "--jitter=0.3", "--mixup=0.4", "--average=0.8"]
EVERYTHING += ["--class-weights=balanced", "--batch=7", "--lr=0.02", "--schedule=constant"]


def write_classifier(shape, classes, recipe="", loss="type: softmax", layers=HEAD):
    channels, height, width = shape
    return write_file(
        "model.yaml",
        f"input: {{channels: {channels}, height: {height}, width: {width}}}\nclasses: {classes}\n"
        f"layers: [{layers}, {{name: loss, {loss}}}]\ntrain: {{lr: 1, momentum: 0, decay: 0, {recipe}}}\n",
    )


def first_gradient(main, x, y, *options, recipe="", loss="type: softmax"):
    """Of one step on all samples, from weights of zero. x is [samples][channels][height][width]."""
    classes = y.max() + 1
    save_file({"fc.weight": np.zeros((classes, x[0].size), "f")}, "zero.safetensors")
    model = write_classifier(x.shape[1:], classes, recipe, loss)
    data = ["--data", write_arrays("data", x, y), "--no-shuffle", "--init", "zero.safetensors"]
    main("train", model, *data, "--out", "run", "--overwrite", *options)
    return -load_file("run/model.safetensors")["fc.weight"]


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize(("option", "weights"), [("0.5,2,7", [0.5, 2, 7]), ("balanced", [7 / 12, 7 / 6, 7 / 3])])
def test_class_weights_and_smoothing_are_pytorchs(main, option, weights, devices):
    x, y = np.random.RandomState(0).rand(7, 1, 3, 5).astype("f"), np.array([0, 0, 0, 1, 0, 2, 1])
    options = ["--class-weights", option, "--devices", devices, "--scale=1"]
    found = first_gradient(main, x, y, *options, loss="type: softmax, smoothing: 0.3")
    targets = (0.7 * np.eye(3)[y] + 0.1) * weights / np.take(weights, y).sum()
    np.testing.assert_allclose(found, (targets.sum(1, keepdims=True) / 3 - targets).T @ x.reshape(7, -1), atol=1e-6)
    assert events("run", "step")[0]["loss"] == pytest.approx(targets.sum() * np.log(3))


def test_mixup_blends_inputs_and_labels_by_the_same_share(main):
    """Each sample is one bright pixel and a class of its own, so the gradient shows both blends."""
    x, y = np.eye(4, dtype="f").reshape(4, 1, 1, 4), np.arange(4)
    products = []
    for seed in range(12):
        found = 1 / 4 - 4 * first_gradient(main, x, y, "--mixup=1", "--seed", seed, "--scale=1")
        own = found[0, 0]  # The sum of the two shares' squares.
        np.testing.assert_allclose(found, own * np.eye(4) + (1 - own) * np.eye(4)[::-1], atol=1e-6)
        products.append((1 - own) / 2)
    assert min(products) >= 0 and np.mean(products) == pytest.approx(1 / 6, abs=0.06) and np.ptp(products) > 0.1


def inputs_seen(main, x, *options, recipe=""):
    """Two classes, of which the second has a blank image, leave the first image in the gradient."""
    both = np.stack([x, np.zeros_like(x)])
    return (4 * first_gradient(main, both, np.arange(2), *options, recipe=recipe)[1] * 255).reshape(x.shape)


def test_jitter_scales_brightness_contrast_and_saturation_within_its_strength(main):
    x = np.random.RandomState(0).randint(100, 130, (3, 5, 4)).astype(np.uint8)
    grey = np.broadcast_to(np.tensordot([0.299, 0.587, 0.114], x, 1), x.shape)
    parts = np.stack([np.full(x.shape, grey.mean()), grey - grey.mean(), x - grey]).reshape(3, -1).T
    factors = []
    for seed in range(6):
        seen = inputs_seen(main, x, "--jitter=0.25", "--seed", seed).ravel()
        fit = np.linalg.lstsq(parts, seen, rcond=None)[0]
        np.testing.assert_allclose(parts @ fit, seen, atol=1e-2)
        factors.append([fit[0], fit[1] / fit[0], fit[2] / fit[1]])
    assert np.abs(np.subtract(factors, 1)).max() <= 0.251 and np.ptp(factors, axis=0).min() > 0.1


@pytest.mark.parametrize("stream", [[], ["--stream"]])
def test_alternating_flips_show_each_image_both_ways_in_two_epochs(main, stream):
    x = np.random.RandomState(0).randint(0, 255, (1, 3, 5)).astype(np.uint8)
    for seed in range(4):
        options = ["--epochs=2", "--lr=1e-4", "--seed", seed, *stream]
        seen = inputs_seen(main, x, *options, recipe="augment: {flip: alternate}") / 1e-4
        np.testing.assert_allclose(seen, x * 1.0 + x[..., ::-1], atol=0.5)


def test_a_prediction_with_test_flip_is_the_mean_of_both_views(main):
    x, y = make_digits(9, (12, 10), classes=3)
    main(
        "train", write_classifier((1, 12, 10), 3, "test_flip: true"), "--data", write_arrays("d", x, y), "--out", "run"
    )
    weights = load_file("run/model.safetensors")["fc.weight"]
    expected = sum(softmax(view.reshape(9, -1) / 255 @ weights.T) for view in (x, x[..., ::-1])) / 2
    np.testing.assert_allclose(predictions(main("predict", "run", "d/x_test.npy", "--json")), expected, atol=1e-6)
    assert events("run", "test")[0]["loss"] == pytest.approx(-np.log(expected[np.arange(9), y]).mean(), rel=1e-5)


def test_the_average_weighs_each_step_by_its_age_and_the_first_weights_not_at_all(main):
    train = ["train", write_classifier((1, 12, 10), 3), "--data", write_arrays("d", *make_digits(9, (12, 10), 0, 3))]
    steps = []
    for epochs in (1, 2, 3):
        main(*train, "--epochs", epochs, "--out", epochs)
        steps.append(load_file(f"{epochs}/model.safetensors")["fc.weight"])
    main(*train, "--epochs=3", "--average=0.5", "--out", "run")
    expected = np.average(steps, axis=0, weights=[1, 2, 4])
    np.testing.assert_allclose(load_file("run/model.safetensors")["fc.weight"], expected, atol=1e-6)
    assert main.json("eval", "run", "--data", "d")["loss"] == pytest.approx(events("run", "test")[0]["loss"])
    np.testing.assert_array_equal(load_file("run/checkpoint.safetensors")["fc.weight"], steps[-1])


def test_batch_norm_is_measured_for_the_average(main):
    layers = f"{{name: a, type: dense, outputs: 5, bias: false}}, {{name: bn, type: batchnorm}}, {HEAD}"
    x, y = make_digits(9, (12, 10), classes=3)
    model = write_classifier((1, 12, 10), 3, "average: 0.9, epochs: 4", layers=layers)
    main("train", model, "--data", write_arrays("d", x, y), "--out", "run")
    weights = load_file("run/model.safetensors")
    before = x.reshape(9, -1) / 255 @ weights["a.weight"].T
    np.testing.assert_allclose(weights["bn.running_mean"], before.mean(0), atol=1e-5)


def test_all_of_it_resumes_and_streams_to_the_same_bits_and_shares_out_over_devices(main, digits):
    train = ["train", TWIN, "--data", digits, *EVERYTHING]
    main(*train, "--epochs=3", "--out", "whole")
    main(*train, "--epochs=1", "--out", "parts")
    assert "average" in main.error(*train, "--epochs=3", "--out", "parts", "--resume", "--average=0")
    main(*train, "--epochs=3", "--out", "parts", "--resume", "--stream")
    assert weights_bytes("parts") == weights_bytes("whole")
    main(*train, "--epochs=1", "--out", "shared", "--devices=3", "--backend=loops")
    losses = [[step["loss"] for step in events(run, "step")[:9]] for run in ("shared", "whole")]
    np.testing.assert_allclose(*losses, rtol=1e-4)


@pytest.mark.parametrize("backend", ["loops", "tuned"])
@pytest.mark.parametrize(("outputs", "normalise"), [(3, False), (23, True)])
def test_muon_steps_along_the_orthogonalised_momentum(main, backend, outputs, normalise):
    random = np.random.RandomState(0)
    x, y, w = (random.standard_normal(shape).astype("f") for shape in ((31, 19), (31, outputs), (outputs, 19)))
    muon = f"{{layers: fc, lr: 0.1, momentum: 0.6, decay: 0.2, steps: 3, normalise: {json.dumps(normalise)}}}"
    text = f"""input: {{channels: 19}}
layers: [{{name: fc, type: dense, outputs: {outputs}}}, {{name: loss, type: squared_error}}]
train: {{epochs: 3, lr: 0.5, momentum: 0, decay: 0, schedule: linear, muon: {muon}, lr_factors: {{"*.bias": 0.25}}}}
"""
    save_file({"fc.weight": w, "fc.bias": np.zeros(outputs, "f")}, "first.safetensors")
    options = ["--init", "first.safetensors", "--backend", backend, "--out", "run"]
    main("train", write_file("model.yaml", text), "--data", write_arrays("data", x, y), *options)
    w, b, v = w.astype(float), 0, 0
    for share in (1, 2 / 3, 1 / 3):
        dy = 2 * (x @ w.T + b - y) / y.size
        v = 0.6 * v + dy.T @ x
        step = dy.T @ x + 0.6 * v
        step /= np.linalg.norm(step)
        for _ in range(3):
            gram = step @ step.T
            step = 3.4445 * step + (-4.775 * gram + 2.0315 * gram @ gram) @ step
        w = w * np.sqrt(outputs) / np.linalg.norm(w) if normalise else w
        w = w * (1 - 0.1 * share * 0.2) - 0.1 * share * np.sqrt(max(1, outputs / 19)) * step
        b = b - 0.125 * share * dy.sum(0)
    found = load_file("run/model.safetensors")
    np.testing.assert_allclose(found["fc.weight"], w, atol=2e-5)
    np.testing.assert_allclose(found["fc.bias"], b, atol=2e-6)


def test_cifar10_fast_starts_by_whitening_and_with_identities(main):
    x = (np.random.RandomState(0).randn(400, 3, 12, 12).cumsum(3) * 20 + 120).clip(0, 255).astype(np.uint8)
    data = write_arrays("data", x, np.arange(400) % 2)
    main("train", "cifar10-fast", "--size=12", "--set=width=27", "--data", data, "--epochs=1", "--lr=0", "--out", "run")
    weights = load_file("run/model.safetensors")
    patches = np.lib.stride_tricks.sliding_window_view((x / 255 - 0.473) / 0.252, (2, 2), (2, 3))
    y = np.einsum("nchwij,fcij->fnhw", patches, weights["whiten.weight"]).reshape(24, -1)
    np.testing.assert_allclose(y @ y.T / y.shape[1], np.kron([[1, -1], [-1, 1]], np.eye(12)), atol=0.06)
    filters = weights["group1.conv1.weight"]
    np.testing.assert_allclose(filters[:24, :, 1, 1] / filters[0, 0, 1, 1], np.eye(24))
    assert np.count_nonzero(filters[:24]) == 24 and filters[24:].all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lstm", "--flip"], "only images can be augmented"),
        (["unet", "--mixup=0.2"], "cannot be mixed"),
        (["unet", "--class-weights=balanced"], "ends in softmax"),
        (["unet", "--set=channels=2", "--jitter=0.2"], "1 or 3 channels"),
        (["cifar10-fast", "--optimizer=adagrad"], "Muon goes with"),
        (["smallnet", "--class-weights=1,0"], "above 0 for each class"),
    ],
)
def test_a_recipe_that_does_not_suit_the_model_is_refused(main, arguments, cause):
    assert cause in main.error("train", *arguments, "--data=synthetic", status=2)


def test_there_must_be_a_weight_for_each_class(main, digits):
    assert "2 class weights for 10 classes" in main.error("train", TWIN, "--data", digits, "--class-weights=1,2")
