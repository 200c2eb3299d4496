"""Many random networks, a tensor that 32 bits can't index, many steps, and threads under ThreadSanitizer."""

import os
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from runs import RESTLESS, started, steps_logged, wait_until
from support import ROOT, TWIN, Program, events, probed, write_model, write_pictures


@pytest.mark.parametrize(("threads", "seed"), [(1, 10_000), (3, 20_000), (8, 30_000)])
def test_thousands_of_random_networks_agree_with_double_precision(main, threads, seed):
    settings = {"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "passive"}
    assert main("check", "--networks", 1700, "--seed", seed, env=settings).stdout.endswith("\n1700 passed, 0 failed\n")


@pytest.mark.skipif(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 22e9, reason="it needs 22 GB")
def test_a_tensor_of_over_2_to_the_31_elements_gives_the_step_of_its_thirds(main):
    """Batch norm keeps a device's share in one slice; frozen, it doesn't otherwise depend on the share."""
    layers = [
        "name: conv, type: conv, filters: 64, size: 1",
        "name: pool, type: maxpool, size: 16",
        "name: norm, type: batchnorm",
        "name: head, type: dense, outputs: classes",
    ]
    model, count = write_model(layers, (1, 512, 512), classes=2), 132
    assert count * 64 * 512 * 512 > 2**31
    random = np.random.RandomState(0)
    Path("data").mkdir()
    for split, samples in (("train", count), ("test", 2)):
        np.save(f"data/x_{split}.npy", (random.rand(samples, 512, 512) * random.rand(samples, 1, 1) * 255).astype("B"))
        np.save(f"data/y_{split}.npy", np.arange(samples) % 2)
    train = ["train", model, "--data", "data", "--batch", count, "--freeze", "norm", "--timers", "off", "--fuse", "off"]
    for devices in (1, 3):
        main(*train, "--devices", devices, "--out", devices)
    assert events("1", "run")[0]["slice"] == count
    assert events("1", "step")[0]["loss"] == pytest.approx(events("3", "step")[0]["loss"], abs=1e-4)
    whole, thirds = (load_file(f"{run}/checkpoint.safetensors") for run in "13")
    for name in ("optimizer/velocity/conv.weight", "optimizer/velocity/head.weight"):
        assert np.linalg.norm(whole[name] - thirds[name]) < 1e-3 * np.linalg.norm(thirds[name])


def test_memory_is_flat_over_ten_thousand_steps(main, digits):
    """It is read in mid-run, since the peak is that of measuring the ceilings afterwards."""
    kilobytes = []
    with started(
        main, "train", TWIN, "--data", digits, "--batch", 1, "--epochs", 1000, "--lr", 1e-4, "--out", "run"
    ) as child:
        for step in (3000, 13_000):
            assert wait_until(lambda step=step: steps_logged("run") >= step, child, patience=600)
            kilobytes.append(int(Path(f"/proc/{child.pid}/status").read_text().split("VmRSS:")[1].split()[0]))
    print(kilobytes)
    assert kilobytes[1] < kilobytes[0] + 500


def test_replicas_and_readers_have_no_data_race(digits):
    if problem := probed("x86", "X86_PROBLEM"):
        pytest.skip(problem)
    # A device's code is a shared object, and so needs the sanitizer as one too.
    runtime = Path(Program(probed("host", "COMPILER"))("-print-resource-dir").stdout.strip(), "lib/linux")
    flags = ["CXXFLAGS=-O0 -gline-tables-only -fsanitize=thread -shared-libsan", f"LDFLAGS=-Wl,-rpath,{runtime}"]
    build = ["BUILD=threads", "TUNED_GPU=0", "MPICXX=none", *flags]
    Program("make", "-C", ROOT)(f"-j{len(os.sched_getaffinity(0))}", *build, "host-offload", timeout=None)
    # LLVM's Archer tells ThreadSanitizer of OpenMP's own synchronisation. A report makes the status 66.
    settings = {"TSAN_OPTIONS": "ignore_noninstrumented_modules=1", "OMP_NUM_THREADS": "3"}
    program = Program(ROOT / "build/threads/main-host-offload")
    write_pictures("pictures", ["a", "b", "c"], count=20)
    for data in (digits, "pictures"):
        for options in (["--devices", 4], ["--devices", 3, "--stream"], ["--on", "cpu", "--devices", 2, "--stream"]):
            done = program("train", RESTLESS, "--data", data, "--epochs", 2, *options, env=settings)
            assert "test accuracy" in done.stdout and "ThreadSanitizer" not in done.stderr
