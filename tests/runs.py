"""Runs that are launched as ranks, or disturbed while they train."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import DATA, Program, probed, weights_bytes, write_file, write_pictures

RESTLESS = DATA / "restless.yaml"
LAUNCHER_SETTINGS = ["OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"]
ON_THIS_HOST = ["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]


def mpirun(*options):
    if problem := probed("host", "MPI_PROBLEM"):
        pytest.skip(problem)
    return ["env", *LAUNCHER_SETTINGS, "mpirun", "--quiet", "--oversubscribe", *ON_THIS_HOST, *options]


def as_ranks(count, program):
    return Program(*mpirun("--bind-to", "none", "-np", count), *program.command)


@contextlib.contextmanager
def started(program, *arguments):
    command = [*program.command, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.terminate()


def wait_until(condition, child=None, patience=120):
    """False if the child ended first."""
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline
        if child and child.poll() is not None:
            return False
        time.sleep(0.0002)
    return True


def steps_logged(run):
    path = Path(run, "metrics.jsonl")
    return path.read_bytes().count(b'{"event":"step"') if path.exists() else 0


def history(run):
    """All that it logged, without the times and the starts."""
    lines = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    events = [{**line, "ms": 0} for line in lines if line["event"] not in ("run", "resume")]
    return events, [row.split(",")[:8] for row in Path(run, "timers.csv").read_text().splitlines()]


def assert_same_run(run, other):
    assert weights_bytes(run) == weights_bytes(other)
    assert history(run) == history(other)


def kill_and_resume(program, train, run, random, kills):
    """Returns how many kills fell in a save."""
    in_saves = 0
    for _ in range(kills):
        partial = Path(run, random.choice(["checkpoint.safetensors.partial", "model.safetensors.partial"]))
        moment, step, delay = random.randint(4), steps_logged(run) + random.randint(1, 12), random.uniform(0, 0.02)
        with started(program, *train, "--out", run, "--resume") as child:
            if moment > 0:
                wait_until(lambda step=step: steps_logged(run) >= step, child)
            if moment == 1:
                wait_until(partial.exists, child)
            else:
                time.sleep(delay if moment == 0 else delay / 10)
            child.kill()
            assert child.wait() in (0, -signal.SIGKILL), child.stderr.read()
        in_saves += any(Path(run).glob("*.partial"))
    program(*train, "--out", run, "--resume")
    return in_saves


def ranks_of(launcher):
    """Their process ids."""
    tasks = Path(f"/proc/{launcher.pid}/task").glob("*/children")
    children = [int(word) for task in tasks for word in task.read_text().split()]
    variable = b"OMPI_COMM_WORLD_RANK="
    return sorted(children, key=lambda pid: Path(f"/proc/{pid}/environ").read_bytes().split(variable)[1][:1])


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"


def with_own_data(program, *folders):
    """Rank r reads the r-th folder."""
    script = f'folders=({" ".join(folders)}); exec "$@" --data "${{folders[$OMPI_COMM_WORLD_RANK]}}"'
    return as_ranks(len(folders), Program("bash", "-c", script, "bash", *program.command))


def write_copies_with_a_late_fault():
    """Twenty pictures in "first", and in "second" with the tenth spoilt. Rank 0 alone reads that one before the run,
    and rank 1 alone trains on it if the batch is 10 and in order."""
    for folder in ("first", "second"):
        write_pictures(f"{folder}/train", "ab", 10)
        write_pictures(f"{folder}/test", "ab", 2)
    return write_file(sorted(Path("second/train/a").iterdir())[-1], b"not a picture")
