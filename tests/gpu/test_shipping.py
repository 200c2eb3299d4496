"""The bundle, the script that tries a new card, and GPUs of another make."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support import ROOT, TWIN, Program, probed, simulator

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("shipping")]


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
    Path("broken/main").write_text(
        f'#!/bin/sh\ncase "$*" in *--precision*--quick*) exit 3;; esac\nexec "{bundle}/main" "$@"\n'
    )
    Path("broken/main").chmod(0o755)
    status, results = gpu_check(simulated, Path("broken").resolve())
    assert status == 1 and "FAILED with status 3" in results and "## loops, fp32" in results


def test_loops_and_the_tiles_build_for_amd(gpu_build):
    bitcode = next(Path("/usr/lib").glob("*/amdgcn/bitcode"), None)
    if bitcode is None:
        pytest.skip("rocm-device-libs is not installed")
    # Debian 12's libraries end at gfx940, whose file holds only the number of the version.
    libraries = shutil.copytree(bitcode, Path("bitcode").resolve())
    if not (libraries / "oclc_isa_version_942.bc").exists():
        shutil.copy(libraries / "oclc_isa_version_940.bc", libraries / "oclc_isa_version_942.bc")
    flags = f"OFFLOAD_FLAGS=--offload-arch=gfx90a,gfx942 --rocm-device-lib-path={libraries}"
    printed = Program("make", "-C", ROOT)("BUILD=amd", flags, "kernels").stdout
    assert not probed("gpu", "GPU_NO_TILES", "amd"), printed
    for library in ("loops", "tiles", "fp32"):
        built = (ROOT / f"build/amd/libpragmanet_gpu_{library}.so").read_bytes()
        assert b"gfx90a" in built and b"gfx942" in built


def test_a_card_without_tensor_cores_gets_the_tiles_in_fp32(gpu_build):
    Program("make", "-C", ROOT)("-j2", "BUILD=volta", "GPU_ARCH=sm_60,sm_70")
    for sm in (60, 70):
        program = Program(simulator(), "--sm", sm, "--", ROOT / "build/volta/main")
        printed = program("check", "--on", "gpu", "--quick", "--backend", "tuned").stdout
        assert "tuned (128 x 128)" in printed and printed.endswith(" 0 failed\n")
        assert "tuned has no tf32 on GPU 0" in program.error("bench", TWIN, "--precision", "tf32")
