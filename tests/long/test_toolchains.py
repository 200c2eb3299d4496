"""Each pair of Clang and CUDA in docs/building.md is installed and built with, and passes `check` in simulation."""

import os
import re
import shutil

import pytest

from support import ROOT, Program, simulator

SUITES = {"12": "bookworm", "13": "trixie", "unstable": "sid"}
PAIRS = re.findall(r"(?m)^\| Clang (\d+), Debian (\w+) \| (\d+)\.\d \|", (ROOT / "docs/building.md").read_text())


@pytest.mark.parametrize(("clang", "debian", "cuda"), PAIRS)
def test_a_pair_builds_the_tiles_queues_them_and_passes_check(clang, debian, cuda):
    if os.geteuid() != 0 or not shutil.which("debootstrap") or not shutil.which("micromamba"):
        pytest.skip("needs root, debootstrap and micromamba")
    inside = Program(ROOT / "tests/long/toolchain.sh", SUITES[debian], clang, cuda)
    build = f"clang-{clang}"
    inside("make", f"-j{os.cpu_count()}", f"BUILD={build}", "SMOKE=1", "GPU_ARCH=sm_80", timeout=3600)
    assert (
        f"cuda{cuda}," in (ROOT / f"build/{build}/gpu.mk").read_text().split("GPU_TOOLKIT_VERSION")[1].splitlines()[0]
    )

    program = Program(*inside.command, simulator(), "--sm", 80, "--", f"build/{build}/main")
    assert "back ends: loops, tuned\n            launches: queued" in program("info").stdout
    for precision in ("fp32", "tf32", "bf16"):
        assert program("check", "--on", "gpu", "--quick", "--precision", precision).stdout.endswith(" 0 failed\n")
