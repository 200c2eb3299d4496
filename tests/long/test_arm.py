"""The tiles for Arm, cross-compiled and run under qemu. It shows their results, never their speed."""

import os
import shutil

import pytest

from support import ROOT, Program


@pytest.fixture(scope="module")
def built():
    if os.geteuid() != 0 or not all(map(shutil.which, ["mmdebstrap", "qemu-aarch64", "aarch64-linux-gnu-ld"])):
        pytest.skip("needs root, mmdebstrap, qemu-user and binutils-aarch64-linux-gnu")
    Program(ROOT / "tests/long/arm.sh")(timeout=3600)
    return ROOT / "build/arm/main-omp-cpu"


@pytest.mark.parametrize(
    ("processor", "tiles"),
    [
        ("neoverse-n1", ["neon", "portable"]),
        ("max,sve-default-vector-length=16", ["neon", "portable"]),
        ("max,sve-default-vector-length=32", ["sve256", "neon", "portable"]),
    ],
)
def test_each_tile_that_a_processor_can_run_passes_check(built, processor, tiles):
    program = Program("qemu-aarch64", "-L", ROOT / ".deps/debian-arm64", "-cpu", processor, built)
    printed = program("check", "--backend", "tuned", *["--quick"] * (len(tiles) < 3), timeout=3600).stdout
    assert printed.endswith(" 0 failed\n")
    assert [name for name in ("sve256", "neon", "portable") if f"tuned ({name})" in printed] == tiles
