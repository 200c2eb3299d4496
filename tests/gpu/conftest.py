"""These tests run on the machine's GPUs or, if it has too few, on the simulator."""

import pytest

from support import ROOT, Program, probed, simulator


@pytest.fixture(scope="session")
def gpu_build():
    if problem := probed("gpu", "GPU_PROBLEM") + probed("gpu", "GPU_FALLBACK"):
        pytest.skip(problem)
    return Program(ROOT / "main")


def require_cudnn_for(program):
    if program != "main" and (problem := probed("cudnn", "CUDNN_PROBLEM")):
        pytest.skip(problem)


@pytest.fixture(scope="session")
def simulated(gpu_build):
    """simulated(program, devices) is a program with so many simulated cards."""
    targets = probed("gpu", "GPU_TARGETS").split(",")

    def on_simulator(program="main", devices=1, sm=None, counts=None, vendor=False, tune="off"):
        require_cudnn_for(program)
        vendor |= program != "main"
        sm = sm or (90 if "sm_90" in targets else 80)
        if f"sm_{sm}" not in targets:
            pytest.skip(f"the simulator's card is sm_{sm}, and the build is for {targets}")
        if vendor and not (ROOT / "build/gpusim/libgpusim_vendor.so").exists():
            pytest.skip("the simulator's libraries need cuDNN, cuBLAS and NCCL")
        options = ["--devices", devices, "--sm", sm, *["--vendor"] * vendor, *[f"--{counts}"] * bool(counts)]
        # The simulator's clock says nothing about tiles.
        return Program("env", f"PRAGMANET_GPU_TUNE={tune}", simulator(), *options, "--", ROOT / program)

    return on_simulator


@pytest.fixture(scope="session")
def gpu(gpu_build, simulated):
    """Likewise, with real cards if there are enough."""
    cards = gpu_build("info").stdout.count("device:     GPU")

    def on_cards(program="main", devices=1, **options):
        require_cudnn_for(program)
        return Program(ROOT / program) if cards >= devices else simulated(program, devices, **options)

    return on_cards
