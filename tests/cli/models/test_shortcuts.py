"""The CPU kernels that skip arithmetic or keep packed weights, inside whole runs."""

from pathlib import Path

import numpy as np
import pytest

from support import events, weights_bytes, write_digits, write_file, write_model

LAYERS = [
    "name: a, type: conv, filters: 17, size: 3, padding: 1, activation: relu",
    "name: b, type: maxpool, size: 2, padding: 1",
    "name: c, type: conv, filters: 19, size: 3, padding: 1, activation: relu",
    "name: d, type: conv, filters: 21, size: 3, padding: 1, activation: relu",
    "name: e, type: maxpool, size: 2",
    "name: f, type: dense, outputs: 270, activation: relu",
    "name: g, type: dense, outputs: 261, activation: relu",
    "name: h, type: dense, outputs: 10",
]


@pytest.fixture
def train(main):
    """Two epochs, with a test after each."""
    arguments = ["train", write_model(LAYERS, (1, 15, 14)), "--data", write_digits(Path("data"), (15, 14), train=530)]
    return lambda *options, **how: main(*arguments, "--batch=265", "--epochs=2", "--lr=0.02", *options, **how)


def test_each_shortcut_is_named_in_its_row(main):
    """A ReLU alone leaves about half, which is just what AVX-512 needs."""
    layers = [*LAYERS[:6], "name: thin, type: dropout, rate: 0.5", *LAYERS[6:]]
    rows = main.json("bench", write_model(layers, (1, 15, 14)), "--batch", 60, "--steps", 1)["kernels"]
    shortcuts = {(row["name"], row["pass"]): row["shortcut"] for row in rows}
    assert not shortcuts["a+b", "forward"]
    assert shortcuts["c", "weight_gradient"] == shortcuts["d+e", "forward"] == "Winograd"
    assert shortcuts["d+e", "data_gradient"] == shortcuts["g", "forward"] == "sparse"


def test_a_row_that_skips_arithmetic_is_held_to_what_it_does(main):
    model = write_model(["name: a, type: conv, filters: 19, size: 3, padding: 1", LAYERS[-1]], (17, 12, 8))
    rows = main.json("bench", model, "--batch", 6, "--steps", 1)["kernels"]
    forward = next(row for row in rows if row["name"] == "a")
    assert forward["share_done"] == pytest.approx(6 * 6 / (4 * 4 * 3 * 3))
    assert all(row["of_ceiling"] <= 1 + 1e-9 for row in rows)


def test_training_takes_the_cell_that_rounds_less_before_a_batch_norm(main):
    conv = "name: a, type: conv, filters: 19, size: 3, padding: 1"
    model = write_model([conv, "name: b, type: batchnorm", LAYERS[-1]], (17, 12, 8))
    rows = main.json("bench", model, "--batch", 6, "--steps", 1)["kernels"]
    shares = {row["pass"]: row["share_done"] for row in rows if row["name"] == "a"}
    assert shares == pytest.approx({"forward": 4 * 4 / (2 * 2 * 3 * 3), "weight_gradient": 6 * 6 / (4 * 4 * 3 * 3)})


BLOCK = [
    "name: a, type: conv, filters: 7, size: 3, padding: 1",
    "name: b, type: conv, filters: 7, size: 3, padding: 1, groups: 7, bias: false",
    "name: c, type: batchnorm",
    "name: d, type: sigmoid",
    "name: e, type: multiply, from: [c, d]",
    "name: f, type: conv, filters: 7, size: 1",
    "name: g, type: batchnorm",
    "name: h, type: add, from: [a, g], activation: relu",
    "name: i, type: dense, outputs: 10",
]


@pytest.mark.parametrize(
    ("options", "fused"), [([], ["b", "c+d+e", "f", "g+h"]), (["--inference"], ["b+c+d+e", "f+g+h"])]
)
def test_batch_norm_is_fused_with_a_gate_or_a_sum(main, options, fused):
    rows = main.json("bench", write_model(BLOCK, (1, 15, 14)), "--steps", 1, *options)["kernels"]
    assert set(fused) <= {row["name"] for row in rows}


@pytest.mark.parametrize("options", [[], ["--freeze=[abc]"], ["--map=per-kernel"]], ids=str)
def test_a_fused_block_trains_and_tests_as_loops_does(main, options):
    arguments = ["train", write_model(BLOCK, (1, 15, 14)), "--data", write_digits(Path("data"), (15, 14))]
    for backend in ("tuned", "loops"):
        main(*arguments, "--epochs=2", "--batch=23", "--backend", backend, "--out", backend, *options)
    tuned, loops = ([epoch["test_loss"] for epoch in events(run, "epoch")] for run in ("tuned", "loops"))
    np.testing.assert_allclose(tuned, loops, atol=1e-4)


def test_they_give_the_same_bits_on_any_number_of_threads(train):
    for threads in (1, 2, 19):
        train("--out", threads, "--timers=off", env={"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "passive"})
    assert weights_bytes("1") == weights_bytes("2") == weights_bytes("19")


@pytest.mark.parametrize("options", [[], ["--fuse=off"], ["--freeze=[ac]"]], ids=str)
@pytest.mark.slow
def test_every_test_sees_the_latest_weights_as_loops_does(train, options):
    for backend in ("tuned", "loops"):
        train("--backend", backend, "--out", backend, "--timers=off", *options)
    tuned, loops = ([epoch["test_loss"] for epoch in events(run, "epoch")] for run in ("tuned", "loops"))
    np.testing.assert_allclose(tuned, loops, atol=1e-4)
    assert tuned[0] - tuned[1] > 0.01


def test_inference_is_timed_without_a_backward_pass_and_never_against_training(main):
    model = write_model(LAYERS, (1, 15, 14))
    done = main("bench", model, "--inference", "--steps", 2, "--devices", 2, "--json")
    assert '"inference":true' in done.stdout and 'gradient"' not in done.stdout and '"update"' not in done.stdout
    assert "was timed with --inference" in main.error(
        "bench", model, "--baseline", write_file("saved.json", done.stdout)
    )
