"""The guide to a kernel of your own, followed. The programs go into a folder of their own, and share build/."""

import re
import sys
from pathlib import Path

import pytest

from support import ROOT, TWIN, Program, assert_agrees_with_pytorch, probed

pytestmark = pytest.mark.xdist_group("they run make in the project")

EXAMPLE = ROOT / "examples/four_samples.cpp"


def build(variant, target="omp-cpu"):
    Program("make", "-C", ROOT)(f"BIN={Path.cwd()}/", f"VARIANTS={variant}", target)
    return Program(Path.cwd() / f"main-{target}")


def test_check_bench_and_backend_know_the_example():
    for target in ["omp-cpu"] + ["host-offload"] * (not probed("x86", "X86_PROBLEM")):
        program = build(EXAMPLE.relative_to(ROOT), target)
        checked = program("check", "--backend", "four-samples", "--devices", 1).stdout
        assert len(re.findall(r"ok +four-samples +fp32 dense", checked)) == (1 if target == "omp-cpu" else 2)
        rows = program.json("bench", TWIN, "--backend", "four-samples", "--fuse", "off", "--steps", 1)["kernels"]
        who = {row["name"]: row["backend"] for row in rows if row["pass"] == "forward"}
        assert (who["connect1"], who["conv2"]) == ("four-samples", "tuned")
    assert_agrees_with_pytorch(program, "--backend", "four-samples")


def test_a_wrong_kernel_is_not_timed_even_if_it_takes_only_the_models_own_shape():
    wrong = (
        EXAMPLE.read_text()
        .replace("i < I;", "i < I - 1;")
        .replace("return suits ?", "return suits && dense->outputs == 20 ?")
    )
    Path("wrong.cpp").write_text(wrong)
    error = build(Path("wrong.cpp").resolve()).error("bench", TWIN, "--backend", "tuned,four-samples")
    assert "the dense kernel of four-samples is wrong, so nothing was timed: case 'connect1'" in error


def test_a_convolution_of_ones_own_is_checked_timed_and_drawn():
    program = build("examples/channel_sums.cpp")
    assert re.search(r"ok +channel-sums +fp32 conv", program("check", "--backend", "channel-sums").stdout)
    assert_agrees_with_pytorch(program, "--backend", "channel-sums")
    timed = program("bench", TWIN, "--backend", "loops,channel-sums,tuned", "--fuse", "off", "--json").stdout
    Path("conv.json").write_text(timed)
    Program(sys.executable, ROOT / "scripts/plot.py")("conv.json", "--out", "conv.svg")
    assert "conv: channel-sums" in Path("conv.svg").read_text()
    study = ["--quick", "--bin", ".", "--model", TWIN, "--data=synthetic", "--images=600", "--batches=8", "--devices=1"]
    reproduce = Program(sys.executable, ROOT / "scripts/reproduce.py")
    reproduce(*study, "--backends", "channel-sums", "--out=out", "--work=work")
    assert "CPU channel-sums" in Path("out/layers.svg").read_text()
