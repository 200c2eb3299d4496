"""These tests run on the machine's GPUs or, if GPU_SIMULATOR names one, on a simulator (see docs/testing.md)."""

import os

import pytest

from support import ROOT, Program, probed

SIMULATOR = os.environ.get("GPU_SIMULATOR")


@pytest.fixture(scope="session")
def gpu_build():
    if problem := probed("gpu", "GPU_PROBLEM") + probed("gpu", "GPU_FALLBACK"):
        (pytest.fail if SIMULATOR else pytest.skip)(problem)
    return Program(ROOT / "main")


@pytest.fixture(scope="session")
def gpu(gpu_build):
    """gpu(program, devices) is a program with so many cards at hand."""
    if SIMULATOR:
        Program(SIMULATOR, "--vendor", "--").attempt("true")  # Its first run may build it, and say so.
    cards = 0 if SIMULATOR else gpu_build("info").stdout.count("device:     GPU")

    def on_cards(program="main", devices=1, sm=90, stats=False, vendor=False):
        vendor |= program != "main"
        if program != "main" and (problem := probed("cudnn", "CUDNN_PROBLEM")):
            pytest.skip(problem)
        if SIMULATOR:
            options = ["--devices", devices, "--sm", sm, *["--vendor"] * vendor, *["--stats"] * stats]
            return Program(SIMULATOR, *options, "--", ROOT / program)
        if cards < devices:
            pytest.skip(f"needs {devices} GPU(s) or GPU_SIMULATOR, and this machine has {cards}")
        return Program(ROOT / program)

    return on_cards


@pytest.fixture(scope="session")
def simulated(gpu):
    """Likewise, for what only a simulator can show."""
    if not SIMULATOR:
        pytest.skip("needs GPU_SIMULATOR")
    return gpu
