"""The bundle, the script that tries a new card, and GPUs of another make."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support import ROOT, TWIN, Program, probed


@pytest.fixture(scope="module")
def bundle(gpu_build, tmp_path_factory):
    printed = Program("make", "-C", ROOT)("bundle").stdout
    assert "the node needs GLIBC_2." in printed
    archive = ROOT / "build/default/bundle.tar.xz"
    assert archive.stat().st_size < 60 * 2**20
    folder = tmp_path_factory.mktemp("another node")
    subprocess.run(["tar", "-C", folder, "-xf", archive], check=True)
    return folder / "bundle"


def test_the_bundle_brings_all_but_the_systems_own_libraries(bundle):
    lines = subprocess.check_output(["ldd", bundle / "main"], text=True).splitlines()
    outside = {line.split()[0].split(".so")[0] for line in lines if "=>" in line and str(bundle) not in line}
    assert outside <= {"libc", "libm", "libstdc++", "libgcc_s"}
    assert "4301094 parameters" in Program(bundle / "main")("info", "pmam23").stdout


def gpu_check(simulated, bundle, *options, devices=1):
    program = simulated(bundle / "scripts/gpu_check.sh", devices)
    done = program.attempt("--quick", "--model", TWIN, "--batches", "6", "--out", "results.txt", *options)
    return done.returncode, Path("results.txt").read_text()


def test_gpu_check_runs_from_the_bundle_and_records_no_simulated_time(simulated, bundle):
    status, results = gpu_check(simulated, bundle, devices=2)
    assert status == 0, results
    assert all(
        key in results
        for key in ("card: ", "driver: ", "commit: ", "NDHWC data gradient: right", "1 card against 2", "--devices 2")
    )
    assert "ms per batch" not in results and "?.??x" in results


def test_gpu_check_carries_on_after_a_failure_and_stops_in_time(simulated, bundle):
    shutil.copytree(bundle, "broken", copy_function=lambda old, new: Path(new).hardlink_to(old))
    Path("broken/main-cudnn").unlink()
    status, results = gpu_check(simulated, Path("broken").resolve(), "--seconds", 0)
    assert status == 0 and "skipped: out of time" in results
    Path("broken/main").unlink()
    Path("broken/main").write_text(f'#!/bin/sh\ncase "$*" in *--quick*) exit 3;; esac\nexec "{bundle}/main" "$@"\n')
    Path("broken/main").chmod(0o755)
    status, results = gpu_check(simulated, Path("broken").resolve())
    assert status == 1 and "FAILED with status 3" in results and "## loops, fp32" in results


def test_loops_builds_for_amd_and_the_tiles_are_left_out(gpu_build):
    bitcode = next(Path("/usr/lib").glob("*/amdgcn/bitcode"), None)
    if bitcode is None:
        pytest.skip("rocm-device-libs is not installed")
    flags = f"OFFLOAD_FLAGS=--offload-arch=gfx90a --rocm-device-lib-path={bitcode}"
    printed = Program("make", "-C", ROOT)("BUILD=amd", flags, "kernels").stdout
    assert b"gfx90a" in (ROOT / "build/amd/libpragmanet_gpu_loops.so").read_bytes()
    assert "cannot build the tiles" in probed("gpu", "GPU_NO_TILES", "amd"), printed
