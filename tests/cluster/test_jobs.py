"""The job scripts, with stand-ins for the schedulers' commands; and the script that measures scaling."""

import csv
import os
import shlex
import sys
from pathlib import Path

import pytest

from runs import RESTLESS, assert_same_run, mpirun
from support import ROOT, TWIN, Program, write_file

# Three steps. The time limit ends each job after one.
OPTIONS = [str(RESTLESS), "--data", "digits", "--epochs", "1", "--batch", "20", "--timers", "off"]


@pytest.fixture
def stand_ins(main, digits):
    commands = {
        "srun": 'while [[ $1 == --* ]]; do shift; done; exec "$@" --max-time 0.001',
        "scontrol": 'echo "$*" >> asked',
        "mpiexec": 'echo "$4" > limit; exec "$@" --max-time 0.001',
        "qstat": r"printf '    project = p7\n    Resource_List.place = scatter\n'; "
        r"printf '    Resource_List.select = 2:mpip\n\trocs=4\n    Resource_List.walltime = 01:08:09\n'",
        "qsub": 'echo "$*" >> asked; echo "$ARGS" > passed_on',
    }
    for name, script in commands.items():
        Path(write_file(f"bin/{name}", f"#!/bin/bash\n{script}\n")).chmod(0o755)
    main("train", *OPTIONS, "--out", "whole")
    return {"PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}", "PRAGMANET_PROGRAM": main.command[0]}


@pytest.mark.parametrize(
    ("options", "run"), [([], "runs/slurm-7"), (["--out", "my run"], "my run"), (["--out=a"], "a")]
)
def test_the_slurm_script_requeues_until_the_run_is_complete(stand_ins, options, run):
    for _ in range(4):
        Program(ROOT / "scripts/slurm.sh")(*OPTIONS, *options, env={**stand_ins, "SLURM_JOB_ID": "7"})
    assert Path("asked").read_text() == 3 * "requeue 7\n"
    assert_same_run(run, "whole")


def test_the_slurm_script_does_not_requeue_a_failure(stand_ins):
    assert "nothing" in Program(ROOT / "scripts/slurm.sh").error("nothing", env={**stand_ins, "SLURM_JOB_ID": "7"})
    assert not Path("asked").exists()


def test_the_pbs_script_submits_the_same_request_until_the_run_is_complete(stand_ins):
    write_file("passed_on", shlex.join(OPTIONS))
    for job in range(7, 11):
        variables = {
            "PBS_JOBID": f"{job}.server",
            "PBS_O_WORKDIR": str(Path.cwd()),
            "PBS_QUEUE": "short",
            "PBS_O_QUEUE": "prod",
        }
        Program(ROOT / "scripts/pbs.sh")(env={**stand_ins, **variables, "ARGS": Path("passed_on").read_text()})
    request = "-q prod -P p7 -l place=scatter -l select=2:mpiprocs=4 -l walltime=01:08:09 scripts/pbs.sh\n"
    assert Path("asked").read_text() == 3 * request
    assert int(Path("limit").read_text()) == 4089 - 120
    assert_same_run("runs/pbs-7", "whole")


@pytest.mark.parametrize(
    ("visible", "rank", "arguments", "own"),
    [
        ("4,5,6,7", "2", ["train"], "6"),
        ("4,5,6,7", "1", ["train", "--devices", "2"], "6,7"),
        ("4,5,6,7", "1", [60, 10, 8, 1, 2], "6,7"),
        ("5", "3", ["train"], "5"),
        ("", "0", ["train"], ""),
    ],
)
def test_a_rank_is_shown_only_its_own_cards(visible, rank, arguments, own):
    Path(write_file("program", '#!/bin/sh\necho "$CUDA_VISIBLE_DEVICES"\n')).chmod(0o755)
    variables = {"CUDA_VISIBLE_DEVICES": visible, "SLURM_LOCALID": rank}
    assert Program(ROOT / "scripts/own_cards.sh", "./program")(*arguments, env=variables).stdout == own + "\n"


def test_scaling_measures_and_draws_each_kind(main):
    scaling = Program(sys.executable, ROOT / "scripts/scaling.py", "--program", *main.command, "--model", TWIN)
    options = ["--batch", 6, "--rounds", 1, "--independent", "--steps", 2]
    scaling(*options, "--launcher", shlex.join(mpirun("-np")) + " {ranks}")
    rows = list(csv.DictReader(Path("scaling/scaling.csv").read_text().splitlines()))
    assert [(row["scaling"], row["ranks"]) for row in rows] == [
        (kind, ranks) for kind in ("strong", "weak", "independent") for ranks in "12"
    ]
    assert "samples a second" in Path("scaling/scaling.svg").read_text()
    assert "started 1 ranks, not 2" in scaling.error(*options, "--launcher", "env")
