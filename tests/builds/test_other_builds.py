"""Every build runs `check` and a smoke test."""

import re
import subprocess

import pytest

from support import (
    ROOT,
    TWIN,
    Program,
    assert_agrees_with_pytorch,
    events,
    notices,
    probed,
    weights_bytes,
    write_pictures,
)


@pytest.fixture
def offload():
    if problem := probed("x86", "X86_PROBLEM"):
        pytest.skip(problem)
    return Program(ROOT / "main-host-offload")


@pytest.mark.parametrize(
    "build",
    [
        "main-omp-cpu",
        pytest.param("build/gcc/main-omp-cpu", marks=pytest.mark.other_build),
        pytest.param("build/sanitize/main-omp-cpu", marks=pytest.mark.other_build),
    ],
)
def test_host_build_passes_check_and_trains(build, mnist):
    program = Program(ROOT / build)
    assert program("check").stdout.endswith(" 0 failed\n")
    assert program("check", "--networks", 20, "--seed", 3001).stdout.endswith("\n20 passed, 0 failed\n")
    assert_agrees_with_pytorch(program, "--devices", 2)
    assert "ratio: " in program(21, 10, 2, 1, 1).stdout
    write_pictures("pictures", ["a", "b"], shape=(9, 9))
    assert "test accuracy" in program("train", TWIN, "--data", "pictures").stdout


def test_offload_build_passes_check_on_all_four_devices(offload):
    printed = offload("check", "--quick", "--precision", "fp32").stdout
    assert printed.count("host as offload device") == 4 and printed.endswith(" 0 failed\n")


@pytest.mark.parametrize("precision", ["fp32", "tf32", "bf16"])
def test_gpu_tiles_pass_on_several_threads(offload, precision, request):
    """Each thread plays whole warps, so a missing barrier is a real race. Lanes are slow to emulate, so the short
    form has only the quick cases."""
    threads = {"OMP_NUM_THREADS": "4", "KMP_TEAMS_THREAD_LIMIT": "16", "KMP_WARNINGS": "0"}
    cases = [] if request.config.getoption("--full") else ["--quick"]
    printed = offload("check", "--backend=tuned", "--devices=1", "--precision", precision, *cases, env=threads).stdout
    assert "tuned (128 x 128)" in printed and f" {precision} conv " in printed and printed.endswith(" 0 failed\n")


def test_random_networks_agree_on_offload_devices(offload):
    assert offload("check", "--networks", 20, "--seed", 4001).stdout.endswith("\n20 passed, 0 failed\n")


def test_a_device_short_of_memory_gets_smaller_slices_or_a_message(offload, digits):
    source = """#include <stdlib.h>
        void* omp_target_alloc(size_t bytes, int device) { return bytes > atol(getenv("ROOM")) ? 0 : malloc(bytes); }
        void omp_target_free(void* memory, int device) { free(memory); }"""
    subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-", "-o", "small.so"], input=source, text=True, check=True)
    train = ["train", TWIN, "--data", digits, "--batch", 60, "--epochs", 2, "--out"]
    offload(*train, "whole")
    assert notices(offload(*train, "sliced", env={"LD_PRELOAD": "./small.so", "ROOM": "300000"}), "memory is short")
    assert events("sliced", "run")[0]["slice"] < 60
    assert events("sliced", "test")[0]["loss"] == pytest.approx(events("whole", "test")[0]["loss"], abs=1e-5)
    error = offload.error(*train, "none", env={"LD_PRELOAD": "./small.so", "ROOM": "50000"})
    assert re.search(r"has no room for another \d+\.\d kB", error)


@pytest.mark.parametrize("devices", [1, 2, 3, 4])
@pytest.mark.parametrize("backend", ["loops", "tuned"])
def test_offload_devices_agree_with_pytorch(offload, backend, devices):
    assert_agrees_with_pytorch(offload, "--backend", backend, "--devices", devices)


def test_offload_runs_repeat(offload, digits):
    for out in "ab":
        offload("train", TWIN, "--data", digits, "--devices", 3, "--out", out)
    assert weights_bytes("a") == weights_bytes("b")


def test_host_time_is_never_labelled_as_gpu_time(offload):
    devices = offload.json("bench", TWIN, "--devices", 4, "--steps", 1)["devices"]
    assert [device.split(" (")[0] for device in devices] == [f"host as offload device {n}" for n in range(4)]
    assert "the host's processor" in offload.error("bench", TWIN, "--on", "gpu")


def test_one_device_too_many_is_not_the_host(offload):
    assert "5 devices were asked for, but this machine has 4" in offload.error("bench", TWIN, "--devices", 5)


def test_disabled_offload_is_noticed(offload):
    disabled = {"OMP_TARGET_OFFLOAD": "DISABLED"}
    assert "DISABLED" in offload.error("bench", TWIN, "--on", "gpu", env=disabled)
    assert offload.json("bench", TWIN, env=disabled)["devices"][0].startswith("host (")
