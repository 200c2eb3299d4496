"""The host never stands in for a GPU in silence."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import ROOT, TWIN, Program, notices, probed, write_file

# It has so many CARDS of one SM, in a compute MODE.
DRIVER = """
#include <stdlib.h>
#include <string.h>
int cuInit(unsigned flags) { return 0; }
int cuDeviceGetCount(int* count) { *count = atoi(getenv("CARDS")); return 0; }
int cuDeviceGetName(char* name, int room, int card) { strcpy(name, "Elderly"); return 0; }
int cuDeviceGetAttribute(int* value, int which, int card) {
  int sm = atoi(getenv("SM"));
  *value = which == 75 ? sm / 10 : which == 76 ? sm % 10 : atoi(getenv("MODE"));
  return 0;
}
"""


def write_driver(*names):
    for name in names:
        subprocess.run(["gcc", "-shared", "-fPIC", "-xc", "-", "-o", name], input=DRIVER, text=True, check=True)


without_driver = pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="this machine has a driver")


@without_driver
def test_with_no_driver_it_says_so(gpu_build):
    assert "no NVIDIA driver" in gpu_build.error("bench", TWIN, "--on", "gpu")
    assert "no NVIDIA driver" in gpu_build.error("bench", TWIN, env={"OMP_TARGET_OFFLOAD": "MANDATORY"})
    done = gpu_build("bench", TWIN, "--steps", 1)
    assert len(notices(done, "running on the host")) == 1 and "device: host (" in done.stdout


@without_driver
@pytest.mark.parametrize(
    ("cards", "sm", "mode", "names", "cause"),
    [
        (0, 80, 0, ["libcuda.so"], "sees no card"),
        (1, 80, 0, [], "only libcuda.so.1 exists"),
        (1, 37, 0, ["libcuda.so"], "the card is Elderly, sm_37; rebuild with 'make GPU_ARCH=sm_37'"),
        (4, 80, 3, ["libcuda.so"], "takes one process at a time"),
    ],
)
def test_an_unusable_card_is_explained(gpu_build, cards, sm, mode, names, cause):
    write_driver("libcuda.so.1", *names)
    variables = {"LD_LIBRARY_PATH": ".", "CARDS": str(cards), "SM": str(sm), "MODE": str(mode)}
    assert cause in gpu_build.error("bench", TWIN, "--on", "gpu", env=variables)


def test_more_gpus_than_exist_is_an_error(gpu):
    assert "1000 devices were asked for" in gpu().error("bench", TWIN, "--batch", 1000, "--devices", 1000)


def test_teams_that_the_environment_shrinks_are_refused(gpu):
    assert "OMP_TEAMS_THREAD_LIMIT" in gpu().error("bench", TWIN, env={"OMP_TEAMS_THREAD_LIMIT": "64"})


def test_cudnn_on_the_host_is_announced_or_refused(gpu_build):
    if problem := probed("cudnn", "CUDNN_PROBLEM"):
        pytest.skip(problem)
    program = Program(ROOT / "main-cudnn")
    done = program("bench", TWIN, "--on", "cpu", "--steps", 1)
    assert notices(done, "no cudnn kernels") and "back end: tuned" in done.stdout
    assert "no cudnn kernels for host" in program.error("bench", TWIN, "--on", "cpu", "--backend", "cudnn")


def test_a_toolkit_whose_code_would_be_ignored_is_not_used(gpu_build):
    toolkit = Path("/usr/local/cuda")
    release = subprocess.getoutput(f"{toolkit}/bin/ptxas --version")
    if "release 13" not in release or "version 19" not in probed("host", "COMPILER_VERSION"):
        pytest.skip("needs CUDA 13 and LLVM 19, the pair that doesn't work")
    if any(path.resolve() != toolkit.resolve() for path in toolkit.parent.glob("cuda-*")):
        pytest.skip("this machine has other toolkits too, which the build would find")
    Path("mk").symlink_to(ROOT / "mk")
    for variables, verdict in (({}, "GPU_FALLBACK"), ({"GPU_ARCH": "sm_80"}, "GPU_PROBLEM")):
        found = subprocess.check_output(["mk/probe_gpu.sh"], env={"PATH": os.environ["PATH"], **variables}, text=True)
        assert verdict in found and "would ignore the code" in found and "make setup" in found


@without_driver
def test_a_card_is_found_with_a_driver_whose_nvidia_smi_knows_no_architecture(gpu_build):
    smi = '#!/bin/sh\n[ "$1" = -L ] && echo "GPU 0: Tesla V100"\n'
    Path(write_file("bin/nvidia-smi", smi)).chmod(0o755)
    write_driver("libcuda.so.1")
    variables = {"PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}", "LD_LIBRARY_PATH": str(Path.cwd())}
    variables |= {"CARDS": "2", "SM": "70", "TUNED_GPU": "0"}
    found = Program("mk/probe_gpu.sh")(cwd=ROOT, env=variables).stdout
    assert "GPU_TARGETS := sm_70\n" in found and "GPU_FALLBACK" not in found
