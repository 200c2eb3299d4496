"""Every back end gives the right answer on GPUs."""

import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from peer.catalogue import FOR_TESTS
from support import TWIN, assert_agrees_with_pytorch, events, quick_if, weights_bytes, write_arrays, write_file


@pytest.mark.parametrize(
    ("sm", "precision"),
    [
        quick_if((sm, precision) in ((80, "tf32"), (90, "fp32")), sm, precision)
        for sm in (80, 90)
        for precision in ("fp32", "tf32", "bf16")
    ],
)
def test_check_passes_with_every_tile(gpu, sm, precision):
    printed = gpu(sm=sm)("check", "--on", "gpu", "--quick", "--precision", precision).stdout
    assert printed.startswith("GPU 0 (") and printed.endswith(" 0 failed\n")
    assert len(re.findall(rf"ok +tuned \(\d+ x \d+\) +{precision} ", printed)) == (8 if precision == "fp32" else 12)


def test_random_networks_agree_with_double_precision(gpu):
    printed = gpu(devices=2)("check", "--on", "gpu", "--networks", 4, "--seed", 5001).stdout
    assert "GPU 0" in printed and printed.endswith("\n4 passed, 0 failed\n")


def test_check_passes_for_cudnn(gpu):
    printed = gpu("main-cudnn")("check", "--on", "gpu", "--quick", "--backend", "cudnn").stdout
    assert printed.endswith(" 0 failed\n")
    for kernel in (
        "conv",
        "maxpool",
        "avgpool",
        "dense",
        "activation",
        "lrn",
        "batchnorm",
        "lstm",
        "softmax",
        "channel_softmax",
        "gelu",
        "swish",
        "groupnorm",
    ):
        assert f"fp32 {kernel} " in printed


@pytest.mark.parametrize(
    ("backend", "devices", "fuse"),
    [
        ("loops", 2, "off"),
        ("tuned", 1, "on"),
        ("tuned", 2, "off"),
        ("tuned", 4, "on"),
        ("cudnn", 1, "off"),
        ("cudnn", 2, "on"),
        ("cudnn", 4, "on"),
    ],
)
def test_three_steps_agree_with_pytorch(gpu, backend, devices, fuse):
    program = gpu("main-cudnn" if backend == "cudnn" else "main", devices)
    assert_agrees_with_pytorch(
        program,
        "--on",
        "gpu",
        "--backend",
        backend,
        "--devices",
        devices,
        "--fuse",
        fuse,
        f"--timers={'on' if fuse == 'off' else 'off'}",
    )


@pytest.mark.parametrize(("program", "backend"), [("main", "tuned"), ("main-cudnn", "cudnn")])
@pytest.mark.parametrize("model", [name for name in FOR_TESTS if name != "twin"])
@pytest.mark.parametrize("timers", ["off", quick_if(False, "on")])
def test_a_twin_of_each_network_agrees_with_pytorch(gpu, model, program, backend, timers):
    assert_agrees_with_pytorch(gpu(program), "--on", "gpu", "--backend", backend, f"--timers={timers}", model=model)


@pytest.mark.slow
@pytest.mark.parametrize("devices", [1, 2, 4])
def test_two_steps_of_the_experiment_agree_with_the_cpu(gpu, main, mnist, devices):
    main(10, 10, 2, 1, 1, "--lr", 0, "--out", "first")
    main(10, 10, 2, 1, 1, "--lr", 0.01, "--out", "cpu")
    log = gpu(devices=devices)(10, 10, 2, 1, devices, "--lr", 0.01, "--out", "gpu", "--on", "gpu").stdout
    assert re.fullmatch(rf"device: (GPU \d \(.*?\)( \+ )?){{{devices}}}, back end: tuned, .*", log.splitlines()[-1])
    for ours, theirs in zip(events("gpu", "step"), events("cpu", "step"), strict=True):
        assert ours["loss"] == pytest.approx(theirs["loss"], abs=1e-4)
    first, on_cpu, on_gpu = (load_file(f"{run}/model.safetensors") for run in ("first", "cpu", "gpu"))
    for name in first:
        assert np.linalg.norm(on_gpu[name] - on_cpu[name]) <= 1e-3 * np.linalg.norm(on_cpu[name] - first[name]), name


@pytest.mark.parametrize(("program", "options"), [("main", []), ("main-cudnn", ["--deterministic"])])
def test_runs_repeat_with_timers_or_without(gpu, digits, program, options):
    for timers in ("on", "off"):
        gpu(program)("train", TWIN, "--data", digits, "--batch", 23, "--timers", timers, "--out", timers, *options)
    assert weights_bytes("on") == weights_bytes("off")


@pytest.mark.slow
@pytest.mark.parametrize("program", ["main", "main-cudnn"])
def test_operands_are_rounded_only_when_asked(gpu, main, digits, program):
    main("train", TWIN, "--data", digits, "--epochs", 3, "--out", "run")
    exact = events("run", "test")[0]["loss"]
    error = {
        precision: abs(gpu(program).json("eval", "run", "--data", digits, "--precision", precision)["loss"] - exact)
        for precision in ("fp32", "tf32", "bf16")
    }
    assert error["fp32"] < 1e-6 < error["tf32"] < 1e-3 and 1e-6 < error["bf16"] < 1e-2


def test_rows_name_who_ran_them(gpu):
    def rows(program, *options):
        result = gpu(program).json("bench", TWIN, "--steps", 1, *options)
        return {layer["name"]: layer["backend"] for layer in result["layers"]}

    assert rows("main").items() >= {"conv1+pool1": "tuned", "conv2+pool2": "tuned", "softmax": "tuned"}.items()
    assert rows("main-cudnn").items() >= {"conv2": "cudnn", "pool2": "cudnn", "(update)": "tuned"}.items()
    assert rows("main-cudnn", "--precision", "bf16").items() >= {"conv2": "cudnn", "connect1": "cudnn"}.items()


@pytest.mark.parametrize(("program", "options"), [("main", []), ("main-cudnn", ["--deterministic"])])
def test_mapping_at_every_kernel_gives_the_same_bits(gpu, digits, program, options):
    for mapping in ("resident", "per-kernel"):
        train = ["train", TWIN, "--data", digits, "--batch", 31, "--devices", 2, "--timers", "off", *options]
        gpu(program, 2)(*train, "--map", mapping, "--out", mapping)
    assert weights_bytes("per-kernel") == weights_bytes("resident")


def test_three_back_ends_stand_side_by_side_under_a_gpus_own_ceilings(gpu):
    printed = gpu("main-cudnn")(
        "bench", TWIN, "--backend", "loops,tuned,cudnn", "--steps", 1, "--trace", "trace.json"
    ).stdout
    assert re.search(r"\nconv2\+pool2 +backward( +[\d.]+){3}( +[\d.]+x){2}\n", printed)
    assert re.search(r"GFLOP/s in fp32, \d+ in tf32, \d+ in bf16, ", printed)
    assert "copy to the host" in Path("trace.json").read_text()


TRANSFORMER = """input: {channels: 4, height: 2, width: 3}
layers:
  - {name: stem, type: conv, filters: 8, size: 1}
  - {name: each, type: instancenorm}
  - {name: silu, type: silu}
  - {name: larger, type: resize, size: [2, 5], method: linear}
  - {name: norm, type: layernorm}
  - {name: qkv, type: linear, outputs: 24}
  - {name: table, type: parameter, shape: [5, 5], deviation: 1}
  - {name: mixed, type: attention, heads: 2, from: [qkv, table]}
  - {name: gelu, type: gelu}
  - {name: responses, type: grn}
  - {name: scale, type: parameter, shape: [8], value: 0.5}
  - {name: scaled, type: multiply, from: [responses, scale]}
  - {name: sum, type: add, from: [scaled, larger]}
  - {name: shuffled, type: view, shape: [8, 2, 5], sizes: [10, 4, 2], strides: [8, 1, 4]}
  - {name: scores, type: dense, outputs: 3}
  - {name: loss, type: softmax}
"""


@pytest.mark.parametrize(("program", "backend"), [("main", "tuned"), ("main-cudnn", "cudnn")])
def test_a_transformer_trains_as_on_the_host_with_no_row_on_loops(main, gpu, program, backend):
    """The epoch ends in a short batch, and its second is replayed."""
    x = np.random.RandomState(0).randn(13, 4, 2, 3).astype("f")
    model, data = write_file("model.yaml", TRANSFORMER), write_arrays("data", x, np.arange(13) % 3)
    train = ["train", model, "--data", data, "--batch=5", "--epochs=2", "--lr=0.05"]
    main(*train, "--out", "host")
    gpu(program)(*train, "--on=gpu", "--timers=off", "--out", "gpu")
    losses = [[event["loss"] for event in events(run, "step") + events(run, "test")] for run in ("gpu", "host")]
    np.testing.assert_allclose(*losses, rtol=1e-4)
    rows = {
        row["name"]: row["backend"] for row in gpu(program).json("bench", model, "--batch=2", "--steps=1")["layers"]
    }
    assert [rows[name] for name in ("each", "silu", "norm", "gelu")] == [backend] * 4
    assert not [name for name, ran_on in rows.items() if ran_on == "loops" and not name.startswith("(")]


@pytest.mark.parametrize(("program", "devices"), [("main", 1), ("main-cudnn", 2)])
@pytest.mark.parametrize(
    "recipe",
    [
        "cifar10-fast --size=9 --set=width=2 --lr=1 --mixup=0.5 --jitter=0.2 --average=0.5 --class-weights=balanced",
        "lstm --set=width=5 --set=length=6 --set=vocabulary=2 --set=embedding=3 --set=padding=skip --optimizer=sgd",
        "unet --size=32 --set=width=2 --pad=3 --zoom=0.5 --flip --optimizer=sgd --lr=0.01",
    ],
)
def test_a_recipes_own_kernels_give_the_hosts_losses(main, gpu, program, devices, recipe):
    random = np.random.RandomState(0)
    x = random.randint(2, size=(12, 6)) if "lstm" in recipe else random.randint(256, size=(12, 3, 9, 9), dtype="u1")
    y = np.arange(12) % 2
    if "unet" in recipe:
        x = random.randint(256, size=(4, 3, 32, 32), dtype="u1")
        y = x[:, 0] // 128
    train = ["train", *recipe.split(), "--data", write_arrays("data", x, y), f"--batch={len(x) // 2}", "--epochs=2"]
    main(*train, "--devices", devices, "--out", "host")
    gpu(program, devices)(*train, "--on=gpu", "--timers=off", "--devices", devices, "--out", "gpu")
    losses = [[event["loss"] for event in events(run, "step") + events(run, "test")] for run in ("gpu", "host")]
    np.testing.assert_allclose(*losses, rtol=1e-3)
