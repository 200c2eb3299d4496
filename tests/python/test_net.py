"""The Python package, with NumPy alone."""

import gc
import os
import pickle
import signal
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import pragmanet
from onnx_files import in_runtime, needs_onnx, softmax
from support import TWIN, Program, make_digits, weights_bytes, write_arrays, write_model, write_pictures

X, Y = make_digits(60, (12, 10))
COLOUR = np.random.RandomState(0).randint(256, size=(9, 3, 4, 5))


def colour_net(**options):
    layers = ["name: c, type: conv, filters: 2, size: 3", "name: fc, type: dense, outputs: 3"]
    return pragmanet.load(write_model(layers, (3, 4, 5), classes=3), **options)


def assert_same(one, other, tolerance=0):
    assert set(one) == set(other)
    for name in one:
        np.testing.assert_allclose(one[name], other[name], rtol=0, atol=tolerance)


def test_fit_gives_the_commands_bits_from_a_path_and_from_arrays(main):
    options = {"epochs": 2, "lr": 0.02, "batch": 7}
    main(
        "train", TWIN, "--data", write_arrays("data", X, Y), *(f"--{k}={v}" for k, v in options.items()), "--out", "run"
    )
    from_path, from_arrays = pragmanet.load(TWIN), pragmanet.load(TWIN)
    history = from_path.fit(Path("data"), **options)
    from_path.save("model.safetensors")
    assert weights_bytes(".") == weights_bytes("run")
    assert [row["loss"] for row in from_arrays.fit(X, Y, **options).steps] == [row["loss"] for row in history.steps]
    assert_same(from_arrays.weights, load_file("run/model.safetensors"))
    assert history.epochs[-1]["val_loss"] == pragmanet.load("run").evaluate(X, Y)["loss"]
    assert {row["pass"] for row in from_arrays.timers()} >= {"forward", "weight_gradient", "update"}


FORMS = {
    "bytes, channels last": lambda x: np.moveaxis(x, 1, -1).astype(np.uint8),
    "big-endian doubles": lambda x: x.astype(">f8"),
    "Fortran's order": lambda x: np.asfortranarray(x, np.float16),
    "with gaps, backwards": lambda x: x.astype("f")[::-1].repeat(2, axis=3)[::-1, :, :, ::2],
    "unaligned": lambda x: np.frombuffer(b"." + np.moveaxis(x, 1, -1).astype("f").tobytes(), "f", offset=1).reshape(
        9, 4, 5, 3
    ),
    "lists": lambda x: x.tolist(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_array_gives_the_same_result(form):
    plain, other, labels = colour_net(), colour_net(), np.arange(9) % 3
    plain.fit(COLOUR, labels, lr=0.1)
    other.fit(FORMS[form](COLOUR), labels.astype(float)[:, None], lr=0.1)
    assert_same(plain.weights, other.weights)
    np.testing.assert_array_equal(plain.predict(COLOUR), other.predict(FORMS[form](COLOUR)))


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def test_an_array_that_suits_is_not_copied():
    x, net, sizes = np.ones((200_000, 1, 12, 10), "f"), pragmanet.load(TWIN), []
    before = resident_megabytes()
    net.fit(x, np.arange(len(x)) % 10, on_step=lambda _: bool(sizes.append(resident_megabytes())))
    assert len(sizes) == 1 and sizes[0] - before < x.nbytes / 4e6


def test_a_thousand_steps_take_no_more_memory():
    net = pragmanet.load(TWIN)
    tracemalloc.start()
    sizes = []
    for count in (200, 1000):
        for step in range(count):
            net.step(X[: 9 - step % 3], Y[: 9 - step % 3], lr=0.001 + step * 1e-6)
        gc.collect()
        sizes.append((resident_megabytes(), tracemalloc.get_traced_memory()[0] / 1e6))
    tracemalloc.stop()
    assert sizes[1][0] - sizes[0][0] < 0.5 and sizes[1][1] - sizes[0][1] < 0.05


@pytest.mark.parametrize("devices", [1, 3])
def test_steps_and_ready_batches_train_as_fit_does(devices):
    whole, stepped, loaded = (pragmanet.load(TWIN, devices=devices) for _ in range(3))
    batches, recipe = [(X[:30], Y[:30]), (X[30:], Y[30:])], {"epochs": 2, "lr": 0.01, "schedule": "cosine"}
    rows = whole.fit(X, Y, batch=30, shuffle=False, optimizer="adam", **recipe).steps
    losses = [
        stepped.step(*batch, lr=row["lr"], optimizer="adam") for batch, row in zip(batches * 2, rows, strict=True)
    ]
    history = loaded.fit(batches, validation=(X, Y), optimizer="adam", **recipe)
    assert losses == [row["loss"] for row in rows] == [row["loss"] for row in history.steps]
    assert_same(whole.weights, stepped.weights)
    assert history.epochs[-1]["val_loss"] == whole.evaluate(X, Y)["loss"]


def test_momentum_outlasts_a_larger_batch():
    net, first = colour_net(), colour_net().weights["fc.bias"]
    net.step(COLOUR[:2], [0, 1], lr=1e-3, decay=0)
    velocity = net.gradients["fc.bias"]
    net.step(COLOUR, np.arange(9) % 3, lr=1e-3, decay=0)
    np.testing.assert_allclose(
        net.weights["fc.bias"], first - 1e-3 * (1.9 * velocity + net.gradients["fc.bias"]), atol=1e-8
    )


def test_gradients_are_the_losss_and_can_be_changed_before_they_are_applied():
    net, batch = colour_net(devices=2), (COLOUR, np.arange(9) % 3)
    net.compute_gradients(*batch, momentum=0, decay=0)
    first, gradient, losses = net.weights["c.weight"], net.gradients["c.weight"], []
    direction = np.random.RandomState(1).randn(*first.shape) * 1e-2
    for moved in (first + direction, first - direction, first):
        net.weights["c.weight"] = moved
        losses.append(net.compute_gradients(*batch, momentum=0, decay=0))
        assert losses[-1] == pytest.approx(net.evaluate(*batch)["loss"])
    assert (losses[0] - losses[1]) / 2 == pytest.approx((gradient * direction).sum(), rel=1e-2)
    net.gradients["c.weight"] = direction
    net.apply_gradients(lr=2)
    np.testing.assert_allclose(net.weights["c.weight"], first - 2 * direction, atol=1e-6)
    assert net.compute_gradients(*batch, momentum=0, decay=0) == pytest.approx(net.evaluate(*batch)["loss"])


@pytest.mark.parametrize(
    ("attempt", "kind", "words"),
    [
        (
            lambda net: net.fit(X[:, :5], Y),
            ValueError,
            r"x has the shape \(60, 5, 10\), but the model takes \(N, 1, 12, 10\)",
        ),
        (lambda net: net.fit(X.transpose(0, 2, 1), Y), ValueError, "x has the shape"),
        (lambda net: net.fit(X, Y[:7]), ValueError, "x has 60 samples, but y has 7"),
        (lambda net: net.fit(X), TypeError, "y is missing"),
        (lambda net: net.fit(X, Y, validation=(X, Y + 50)), ValueError, "has the label 50"),
        (lambda net: net.fit(X, Y, label_offset=1), ValueError, "no option 'label_offset'"),
        (lambda net: net.fit(X, Y, lr=-1), ValueError, "'lr' must be"),
        (lambda net: net.fit(X, Y, lr=1e30, batch=5), ValueError, "not finite"),
        (lambda net: net.fit("nowhere\udcff"), ValueError, "does not exist"),
        (lambda net: net.fit([(X, Y)], batch=3), TypeError, "no batch"),
        (lambda net: net.step(X, Y + 5), ValueError, "has the label 10"),
        (lambda net: net.step(X, Y - 0.5), ValueError, "has the label -0.5"),
        (lambda net: net.step(X, Y.astype(str)), TypeError, "y must hold real numbers"),
        (lambda net: net.step(X * 1j, Y), TypeError, "x must hold real numbers"),
        (lambda net: net.step(X * 1e300, Y), ValueError, "sample 0"),
        (lambda net: net.step(X, Y, class_weights=[1, 2]), ValueError, "2 class weights"),
        (lambda net: net.predict(X[:0]), ValueError, "at least one sample"),
        (lambda net: net.predict(None), TypeError, "not NoneType"),
        (lambda net: net.apply_gradients(), ValueError, "no gradients"),
        (lambda net: net.weights["absent"], KeyError, "absent"),
        (lambda net: net.load_state_dict(dict.fromkeys(net.weights, np.ones(2))), ValueError, "of the shape"),
    ],
)
def test_a_mistake_is_an_exception_and_leaves_the_net_as_it_was(attempt, kind, words):
    net = pragmanet.load(TWIN)
    before = dict(net.weights)
    with pytest.raises(kind, match=words):
        attempt(net)
    assert_same(net.weights, before)
    assert np.isfinite(net.step(X, Y))


def test_ctrl_c_stops_after_the_step_and_keeps_what_was_learnt():
    interrupted, stopped, rows = pragmanet.load(TWIN), pragmanet.load(TWIN), []

    def interrupt(row):
        rows.append(row)
        if row["step"] == 4:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        interrupted.fit(X, Y, epochs=99, batch=7, on_step=interrupt)
    stopped.fit(X, Y, epochs=99, batch=7, on_step=lambda row: row["step"] < 4)
    assert len(rows) == 5 and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert_same(interrupted.weights, stopped.weights)


def test_other_threads_run_during_a_call():
    net, x, ticks, done = pragmanet.load("pmam23"), np.zeros((600, 28, 28), np.uint8), [], threading.Event()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # So that a thread gets the lock only when the other lets go of it.
    thread = threading.Thread(target=lambda: (net.predict(x), done.set()))
    try:
        thread.start()
        while not done.wait(0.001):
            ticks.append(1)
    finally:
        sys.setswitchinterval(interval)
    assert len(ticks) > 3


def test_a_pickle_has_the_latest_weights_and_the_classes():
    write_pictures("pictures", ["é", "b"], count=10)
    net = pragmanet.load(TWIN)
    net.fit("pictures")
    net.step(X[:2], [0, 1])
    twin = pickle.loads(pickle.dumps(net))
    assert twin.classes == ["b", "é"]
    np.testing.assert_array_equal(twin.predict(["pictures/b/001.png"]), net.predict("pictures/b/001.png"))


def test_masks_go_in_and_chances_come_out_with_their_channels_first():
    net, masks = pragmanet.load("unet", set={"size": 16, "width": 2}), np.zeros((2, 16, 16), int)
    x = np.random.RandomState(0).rand(2, 3, 16, 16)
    net.fit(x, masks)
    np.testing.assert_allclose(net.predict(x).sum(1), np.ones((2, 16, 16)), atol=1e-6)
    with pytest.raises(ValueError, match="has the target 7"):
        net.step(x, masks + 7)


def test_a_frozen_tensor_stays_while_its_layer_learns():
    net = colour_net()
    before = dict(net.weights)
    net.fit(COLOUR, np.arange(9) % 3, freeze=["c.weight", "fc.bias"])
    assert {name for name in before if (before[name] != net.weights[name]).any()} == {"c.bias", "fc.weight"}


def test_the_history_is_drawn_and_so_is_the_progress(capsys, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    history = pragmanet.load(TWIN).fit(X, Y, epochs=2, validation=0.2, progress=True)
    assert capsys.readouterr().err.count("val_accuracy") == 2
    curves = {line.get_label(): list(line.get_ydata()) for panel in history.plot().axes for line in panel.lines}
    assert curves["val_accuracy"] == [row["val_accuracy"] for row in history.epochs]
    assert curves["loss"] == [row["loss"] for row in history.steps]


@needs_onnx
def test_an_export_runs_elsewhere_and_keeps_its_classes_on_fewer_labels():
    net = colour_net(scale=1)
    net.export("net.onnx")
    x = (COLOUR / 255).astype("f")
    np.testing.assert_allclose(softmax(in_runtime("net.onnx", x)), net.predict(x), atol=1e-6)
    back = pragmanet.load("net.onnx")
    back.fit(x, np.arange(9) % 2, lr=0)
    np.testing.assert_allclose(back.predict(x), net.predict(x), atol=1e-6)


def test_the_package_holds_the_command():
    python = Program("env", f"PYTHONPATH={Path(pragmanet.__file__).parents[1]}", sys.executable)
    assert python("-m", "pragmanet", "--version").stdout == f"PragmaNet {pragmanet.__version__}\n"
    assert (
        python("-c", "import pragmanet, sys; pragmanet.load('pmam23'); print('torch' in sys.modules)").stdout
        == "False\n"
    )


def test_reading_weights_changes_no_training():
    read, unread = pragmanet.load(TWIN), pragmanet.load(TWIN)
    dict(read.weights)
    for net in (read, unread):
        net.fit(X, Y % 3, seed=7)
    assert_same(read.weights, unread.weights)


def test_first_gradients_belong_to_the_weights_that_are_shown():
    net = pragmanet.load(TWIN)
    assert net.compute_gradients(X, Y, seed=5) == pytest.approx(net.evaluate(X, Y)["loss"])


def test_two_fits_shuffle_and_augment_as_one_of_two_epochs_does():
    once, twice, recipe = (
        pragmanet.load(TWIN),
        pragmanet.load(TWIN),
        {"batch": 7, "momentum": 0, "pad": 2, "schedule": "constant"},
    )
    once.fit(X, Y, epochs=2, **recipe)
    for _ in range(2):
        twice.fit(X, Y, epochs=1, **recipe)
    assert_same(once.weights, twice.weights)


def test_a_first_step_whitens_as_fit_does():
    fitted, stepped = (pragmanet.load("cifar10-fast", set={"size": 9, "width": 2}) for _ in range(2))
    x = np.random.RandomState(0).randint(256, size=(10, 3, 9, 9))
    fitted.fit(x, np.arange(10), epochs=1)
    stepped.step(x, np.arange(10))
    np.testing.assert_array_equal(fitted.weights["whiten.weight"], stepped.weights["whiten.weight"])
