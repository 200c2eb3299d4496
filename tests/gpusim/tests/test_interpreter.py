"""Correct programs pass, and each planted mistake is caught."""

import functools
import re
import shlex
from pathlib import Path

import pytest

from support import ROOT, Program, probed, simulator

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("interpreter")]

PROGRAMS = Path(__file__).parent / "programs"
KEEP_PTX = ("-Xcuda-ptxas", "-lineinfo")
PRINTED = r"printf: 59 text 2\.50 1099511627776\|    x\|"
WHERE = r"kernel gemm_nt:\d+, device 0, team \d+, thread \d+, PTX line \d+.*"


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    if not probed("gpu", "GPU_FLAGS"):
        pytest.skip("this compiler cannot offload to a GPU")
    compiler = Program(*shlex.split(probed("host", "COMPILER")), "-std=c++20", "-fopenmp", "-O3")
    flags = shlex.split(f"{probed('gpu', 'GPU_FLAGS')} {probed('host', 'RUNTIME_LINK_FLAGS')}")
    flags = [re.sub(r"(?<=--cuda-path=).*", lambda path: str(ROOT / path[0]), flag) for flag in flags]

    @functools.cache
    def built(source, *options):
        folder = tmp_path_factory.mktemp("program")
        compiler(PROGRAMS / source, *flags, *options, "-o", "program", cwd=folder)
        return folder / "program"

    return built


def expect(status, pattern, *arguments):
    done = Program(simulator()).attempt(*arguments, env={"KMP_WARNINGS": "0"}, timeout=120)
    assert done.returncode == status and re.search(pattern, done.stdout + done.stderr, re.DOTALL), done


@pytest.mark.parametrize("sm", [80, 90])
def test_correct_programs_pass(build, sm):
    tiles = build("tile_gemm.cpp", *KEEP_PTX)
    expect(0, "device 1, 257 x 300 x 100, a team per tile: ok", "--sm", sm, "--devices", 2, tiles)
    expect(0, "math: ok", "--sm", sm, build("layers.cpp", *KEEP_PTX))
    expect(0, "F16 mma: ok", "--sm", sm, build("instructions.cpp", *KEEP_PTX))
    library = build("library.cpp", *KEEP_PTX, "-shared", "-fPIC")
    expect(0, PRINTED, "--sm", sm, "--devices", 4, build("runtime.cpp", *KEEP_PTX, library))


def test_a_build_for_debugging_runs(build):
    expect(0, PRINTED, "--devices", 4, build("runtime.cpp", "-O2", "-g", PROGRAMS / "library.cpp"))


@pytest.mark.parametrize(
    ("right", "wrong", "status", "pattern"),
    [
        (r"(the current stage is complete.*\n).*", r"\1", 70, WHERE + "shared-memory race"),
        (r"(next tile reuses the panels.*\n).*", r"\1", 70, WHERE + "shared-memory race"),
        (r"\n    finish_copies\(\);", "", 1, "WRONG"),
        (r"if \(row < m && column < n\)", "if (column < n)", 70, WHERE + "write of 4 bytes.*an overrun"),
        (r"row0 \+ r < rows && ", "", 70, WHERE + "read of 16 bytes.*an overrun"),
        (r"gemm_nt\(device, da,", "gemm_nt(device, a.data(),", 70, WHERE + "a host pointer"),
    ],
)
def test_a_mistake_in_a_tile_is_caught(build, tmp_path, right, wrong, status, pattern):
    text, edits = re.subn(right, wrong, (PROGRAMS / "tile_gemm.cpp").read_text())
    assert edits > 0
    Path("planted.cpp").write_text(text)
    expect(status, pattern, build(tmp_path / "planted.cpp", *KEEP_PTX))


@pytest.mark.parametrize(
    ("fault", "pattern"),
    [
        ("overrun", "an overrun at offset 256 of an allocation of 256 bytes"),
        ("underrun", "an underrun, 4 bytes before"),
        ("null", "a null pointer"),
        ("host-pointer", "a host pointer"),
        ("other-device", "memory of device 1, not of device 0"),
        ("freed", "freed memory"),
        ("long-copy", "a copy to the device of 256 bytes.*an overrun"),
        ("misaligned", "thread 1,.*misaligned write of 8 bytes"),
        ("shared-overrun", "thread 56,.*an overrun at offset 1024 of the shared variable"),
        ("write-race", "thread 32,.*overwrites what warp 0 wrote"),
        ("dynamic-schedule", "ThreadDST.*shared-memory race"),
        ("deadlock", "deadlock"),
        ("shuffle-deadlock", "shfl.*deadlock: thread 16 waits"),
        ("divergent-barrier", "divergent barrier"),
        ("partial-mma", "needs all 32 lanes"),
        ("trap", "thread 37,.*trapped"),
        ("assert", "thread != 37.*thread 37,.*trapped"),
        ("unknown", "pmevent.*not simulated"),
    ],
)
def test_a_fault_is_named(build, fault, pattern):
    expect(70, pattern, "--devices", 2, build("faults.cpp", *KEEP_PTX), fault)


def test_fresh_memory_is_nan_and_poor_accesses_are_counted(build):
    faults = build("faults.cpp", *KEEP_PTX)
    expect(0, r"^-?nan -?nan$", faults, "uninitialized")
    expect(0, r" 512 +50\.0% +4\.00  strides:.*device allocations: 1, 256 bytes", "--stats", faults, "strides")


def test_a_program_that_ran_on_the_host_has_not_passed(build):
    expect(70, "no kernel was launched", "--sm", 70, build("faults.cpp", *KEEP_PTX), "strides")


def test_ptx_may_come_from_a_file(build):
    bare = build("tile_gemm.cpp", "-save-temps")
    expect(70, "does not carry its PTX.*-lineinfo", bare)
    expect(0, "ok", "--ptx", bare.parent / "program.nvptx64-nvidia-cuda.sm_90.s", bare)


@pytest.mark.parametrize(
    ("mistake", "status", "pattern"),
    [([], 0, "got 12960, expected 12960"), (["no-sync"], 1, "got -?nan"), (["no-set-device"], 2, "to device 0")],
)
def test_regions_work_beside_the_libraries(build, mistake, status, pattern):
    if not (ROOT / "build/gpusim/libgpusim_vendor.so").exists():
        pytest.skip("needs cuDNN, cuBLAS and NCCL")
    libraries = shlex.split(" ".join([probed("cudnn", "CUDNN_FLAGS"), probed("cudnn", "CUDNN_LIBS"), "-lnccl"]))
    program = build("with_openmp.cpp", *KEEP_PTX, *libraries)
    expect(status, pattern, "--devices", 2, "--vendor", program, *mistake)
