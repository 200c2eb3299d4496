"""These tests run on the machine's GPUs or, if GPU_SIMULATOR names one, on a simulator (see docs/testing.md)."""

import os

import pytest

from support import ROOT, Program, probed

SIMULATOR = os.environ.get("GPU_SIMULATOR")


@pytest.fixture(scope="session")
def gpu():
    """gpu(devices) is the GPU build, with so many cards at hand."""
    if SIMULATOR:
        return lambda devices=1, sm=90: Program(SIMULATOR, "--devices", devices, "--sm", sm, "--", ROOT / "main")
    if problem := probed("gpu", "GPU_PROBLEM") + probed("gpu", "GPU_FALLBACK"):
        pytest.skip(problem)
    cards = Program(ROOT / "main")("info").stdout.count("device:     GPU")

    def on_cards(devices=1, sm=None):
        if cards < devices:
            pytest.skip(f"needs {devices} GPU(s) or GPU_SIMULATOR, and this machine has {cards}")
        return Program(ROOT / "main")

    return on_cards
