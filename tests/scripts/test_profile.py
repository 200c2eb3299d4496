"""profile.sh: really with perf, and with stand-ins for a card and for NVIDIA's tools."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, TWIN, Program, notices

profile = Program(ROOT / "scripts/profile.sh")


def column(printed, heading):
    """By layer and pass. Headings are at least two spaces apart, and so are cells."""
    head, *rows = (re.split(r"  +", line) for line in printed[printed.index("layer and pass") :].splitlines()[:-1])
    return {row[0]: row[head.index(heading)] for row in rows if len(row) > head.index(heading)}


@pytest.fixture
def tools(monkeypatch):
    """tools(name=script, ...) puts stand-ins first on the PATH."""
    Path("bin").mkdir()
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")

    def install(**scripts):
        for name, script in scripts.items():
            path = Path("bin", name.replace("_", "-"))
            path.write_text(f"#!/bin/bash\n{script}\n")
            path.chmod(0o755)

    return install


def test_perfs_samples_are_summed_by_layer_and_come_only_from_the_chosen_steps(main):
    if subprocess.run("perf record -q -o /dev/null true", shell=True, capture_output=True, check=False).returncode:
        pytest.skip("perf is not installed, or may not record here")
    bench = [*main.command, "bench", "pmam23", "--batch", 100, "--steps", 12, "--fuse", "off"]
    printed = profile("perf", "--out", "a folder", "--profile-steps", "2:5", "--", *bench).stdout
    assert "sums over steps 2 to 4" in printed
    assert "multiply" in column(printed, "hottest function")["connect1 forward"]
    assert "loops::" not in Path("a folder/samples.txt").read_text().replace("loops::softmax", "").replace(
        "loops::gather", ""
    )
    assert Path("a folder/summary.txt").read_text() in printed


def test_with_no_profiler_our_own_timers_serve(main, tools):
    tools(perf="exit 1", nvidia_smi="exit 1")
    if (
        subprocess.run("command -v nsys || command -v ncu", shell=True, capture_output=True, check=False).returncode
        == 0
    ):
        pytest.skip("nsys is installed")
    done = profile("--", *main.command, "bench", TWIN, "--trace", "mine.json")
    assert notices(done, "our own timers") and "conv2 weight_gradient" in column(done.stdout, "our ms")
    assert "mine.json opens in Perfetto" in done.stdout


@pytest.fixture
def card(main, tools):
    """A program that passes for a GPU's, on a card of some compute capability."""

    def install(capability, **more):
        about = f"device:     GPU 0 (Some card, sm_{capability.replace('.', '')})"
        tools(main=f'[ "$1" = info ] || exec "{main.command[0]}" "$@"; echo "{about}"', **more)
        return ["--", "main", "bench", TWIN, "--steps", 1]

    return install


RUNS_THE_PROGRAM = 'while [ $# -gt 0 ] && [ "$1" != main ]; do shift; done; "$@"'


@pytest.mark.parametrize(
    ("ending", "file", "ranges", "kernels"),
    [
        ("--capture-range-end", "nsys-rep", "nvtx_sum", "nvtx_kern_sum"),
        ("--stop-on-range-end", "qdrep", "nvtxsum", "nvtxkernsum"),
    ],
)
def test_nvprof_gives_way_to_its_successor_on_an_a100(card, ending, file, ranges, kernels):
    nsys = f"""case $* in
        *--help*) echo {ending} {ranges} {kernels} ;;
        profile*{ending}*) while [ "$1" != -o ]; do shift; done; touch "$2.{file}"; {RUNS_THE_PROGRAM} ;;
        *{ranges}*.{file}) printf 'Total Time (ns),Range\\n2500000,:conv2 forward\\n' ;;
        *{kernels}*.{file}) printf 'NVTX Range,Total Time (ns)\\n:conv2 forward,1000000\\n:conv2 forward,250000\\n' ;;
        *) exit 9 ;;
    esac"""
    done = profile("nvprof", *card("8.0", nvprof="exit 9", nsys=nsys))
    assert notices(done, "nvprof refuses the A100")
    assert [column(done.stdout, title)["conv2 forward"] for title in ("nsys ms", "GPU ms")] == ["2.500", "1.250"]


def test_an_nsys_without_the_reports_is_refused_before_the_run(card):
    assert "too old" in profile.error("nsys", *card("8.0", nsys="echo gpukernsum"))


def test_nvprof_runs_on_an_older_card(card):
    done = profile("nvprof", *card("7.0", nvprof=f'echo "NVTX result:" > "$6"; {RUNS_THE_PROGRAM}'))
    assert "NVTX result:" in done.stdout and not notices(done, "nvprof")


def test_ncus_kernels_are_summed_in_their_own_unit(card):
    table = '"Kernel Name","gpu__time_duration.sum"\n"","us"\n"conv2 forward/a","1,500.0"\n"conv2 forward/b","500"'
    done = profile(
        "ncu", *card("9.0", ncu=f"""if [ "$1" = --import ]; then echo '{table}'; else {RUNS_THE_PROGRAM}; fi""")
    )
    assert column(done.stdout, "GPU ms") == {"conv2 forward": "2.000"}


def test_mistakes_get_one_line_and_a_failure_keeps_its_status(main, tools):
    tools(nvidia_smi="exit 1")
    Path("file").touch()
    bench = ["--", *main.command, "bench", TWIN]
    assert "after --" in profile.error(*main.command, status=2)
    assert "after --" in profile.error("perf", "--", status=2)
    assert "build it first" in profile.error("--", "./gone")
    assert "only GPU kernels" in profile.error("ncu", *bench)
    assert "cannot write to the folder file/out" in profile.error("timers", "--out", "file/out", *bench)
    assert "A:B" in profile.error("timers", "--profile-steps", "9", *bench, status=2)
    assert "leave out --timers off" in profile.error("timers", *bench, "--timers", "off")


def test_a_stored_trace_of_version_1_is_summed():
    summed = Program(sys.executable, ROOT / "scripts/sum_profile.py")(
        "timers", ROOT / "tests/data/formats/1/trace.json"
    )
    assert "sums over steps 1 to 1" in summed.stdout and " forward " in summed.stdout
