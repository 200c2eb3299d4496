"""Runs the grid of the PMAM'23 paper, and writes CSV files and a report. Run it again to resume."""

import argparse
import fcntl
import os
import re
import tempfile
import time
from pathlib import Path

from environment import ROOT, count, require_matplotlib, run_script
from study import grid
from study.execution import Results, Workshop, estimate_seconds


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("reproduce.sh", description=__doc__)
    form = parser.add_mutually_exclusive_group(required=True)
    form.add_argument("--quick", action="store_true", help="a few steps of each run: under 10 minutes on two cores")
    form.add_argument("--full", action="store_true", help="the paper's 100 epochs, after an estimate")
    add = parser.add_argument
    add("--estimate", action="store_true", help="only say how long it would take")
    add("--programs", nargs="+", choices=list(grid.BACKENDS), default=list(grid.BACKENDS))
    add("--backends", nargs="+", metavar="NAME", default=grid.OWN_BACKENDS, help="a variant's name is one too")
    add("--model", default="pmam23", help="a built-in model, or a YAML or ONNX file, that classifies")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="change a parameter of the model")
    add("--images", type=count, metavar="N", default=grid.TRAIN, help="training images; all batches shrink with them")
    add("--batches", nargs="+", type=count, metavar="N", default=[8, 16, 40, 60, 80], help="steps in an epoch")
    add("--devices", nargs="+", type=count, metavar="N", default=[1, 2, 4])
    add("--data", type=Path, help="default: MNIST/, or else Fashion-MNIST; 'synthetic' is noise")
    add("--bin", type=Path, metavar="DIR", help="take the programs from here, and build nothing")
    add("--out", type=Path, metavar="DIR", help="for the report (default: results/<machine>-<form>)")
    add("--work", type=Path, metavar="DIR", help="for the runs themselves (default: runs/study-<machine>-<form>)")
    options = parser.parse_args()
    if max(options.batches) * max(options.devices) > options.images:
        parser.error("--batches and --devices must leave each device an image")
    for name in ("programs", "backends", "batches", "devices"):
        setattr(options, name, list(dict.fromkeys(getattr(options, name))))
    options.jobs = len(os.sched_getaffinity(0))
    return options


def writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise RuntimeError(f"cannot write to the folder {folder}: {error.strerror}") from error
    return folder


def machine_name(programs: list[grid.Program]) -> str:
    """Such as amd-epyc-2-threads, or 4-nvidia-a100-sm-80."""
    last = max(programs, key=lambda program: len(program.gpus))
    device = (last.gpus or last.says("device"))[0].partition("(")[2]
    name = f"{len(last.gpus)} {device}" if last.gpus else f"{device} {last.says('threads')[0]} threads"
    return "-".join(re.findall(r"[a-z0-9]+", re.sub(r"\((r|tm)\)", "", name.lower())))


def duration(seconds: float) -> str:
    unit, size = ("days", 86400) if seconds > 172800 else ("hours", 3600) if seconds > 7200 else ("minutes", 60)
    return f"{seconds / size:.1f} {unit}"


def print_estimate(jobs: list[grid.Job], workshop: Workshop) -> None:
    seconds = estimate_seconds(jobs, workshop)
    print(f"estimate: {duration(sum(seconds.values()))} for the {len(jobs)} runs still to do")
    for series, own in seconds.items():
        print(f"  {series}: {duration(own)}")
    print("--programs, --backends, --batches and --devices narrow the grid", flush=True)


def main() -> int:
    options = parse_arguments()
    for folder in filter(None, (options.out, options.work)):
        writable(folder)
    if options.data and str(options.data) != "synthetic" and not options.data.exists():
        raise RuntimeError(f"the data folder {options.data} does not exist")
    require_matplotlib()
    from study import report

    absent: list[str] = []
    programs = grid.find_programs(options, ROOT, absent)
    jobs = grid.plan(programs, options, absent)
    if not jobs:
        raise RuntimeError(f"this machine can make none of these runs. {'; '.join(absent)}")
    for line in absent:
        print(f"not run: {line}")
    name = f"{machine_name(programs)}-{'quick' if options.quick else 'full'}"
    name += "" if options.model == "pmam23" else f"-{Path(options.model).stem}"
    workshop = Workshop(options.work or ROOT / f"runs/study-{name}", options.data, options.model, options.set)
    left = [job for job in jobs if not workshop.is_done(job)]
    if options.full or options.estimate:
        print_estimate(left, workshop)
    if options.estimate:
        return 0

    out = writable(options.out or ROOT / "results" / name)
    lock = os.open(writable(workshop.folder), os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise RuntimeError(f"another study is running in {workshop.folder}") from error
    print(f"{len(jobs) - len(left)} of {len(jobs)} runs are done already, in {workshop.folder}")
    results, failures = Results([], [], absent), 0
    for job in jobs:
        if job in left:
            print(f"[{left.index(job) + 1}/{len(left)}] {job.name}: ", end="", flush=True)
            start = time.monotonic()
            failure = workshop.run(job)
            print(failure or f"{time.monotonic() - start:.1f} s")
            if failure:
                failures += 1
                absent.append(f"{job.name}: {failure}")
                continue
        workshop.read(job, results)
    if failures == len(jobs):
        raise RuntimeError("every run failed, so there is no report")

    files = report.files(results, options.quick)
    for file in report.possible_names():
        (out / file).unlink(missing_ok=True)
    for file, content in files.items():
        (out / file).write_text(content, "utf-8")
    print(f"wrote {out}/report.html")
    if failures:
        raise RuntimeError(f"{failures} of the runs failed, as the report says; run this again to retry them")
    return 0


if __name__ == "__main__":
    run_script(main)
