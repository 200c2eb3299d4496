"""Running jobs, each in a folder of its own, and knowing which are done."""

import json
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from study import runs
from study.grid import Job, Program, last_line
from study.runs import Run


@dataclass
class Results:
    runs: list[tuple[Job, Run]]
    benches: list[tuple[Job, dict[str, Any]]]  # One for each back end of a job.
    absent: list[str]

    def runs_of(self, kind: str) -> list[tuple[Job, Run]]:
        return [(job, run) for job, run in self.runs if job.kind == kind]

    def benches_of(self, kind: str) -> list[tuple[Job, dict[str, Any]]]:
        return [(job, result) for job, result in self.benches if job.kind == kind]


class Workshop:
    def __init__(self, folder: Path, data: Path | None, model: str = "pmam23", settings: Sequence[str] = ()) -> None:
        self.folder = folder
        self.data = data
        self.model = model
        self.settings = [f"--set={setting}" for setting in settings]

    def command(self, job: Job) -> list[str]:
        words = [*job.launcher, job.program.path, *job.arguments, "--on", "gpu" if job.program.on_gpu else "cpu"]
        words += [self.model if job.is_bench else f"--model={self.model}", *self.settings]
        words += ["--data", self.data] if self.data else []
        words += ["--json"] if job.is_bench else ["--out", self.folder / job.name]
        return list(map(str, words))

    def stamp(self, job: Job) -> str:
        """Another command, model, build, machine or OpenMP variable makes a result stale."""
        files = [job.program.path, *filter(Path.is_file, [Path(self.model)])]
        return json.dumps([self.command(job), job.program.info, *(file.stat().st_mtime for file in files)])

    def is_done(self, job: Job) -> bool:
        try:
            self.read(job, Results([], [], []))
            return (self.folder / job.name / "stamp.json").read_text() == self.stamp(job)
        except (OSError, runs.Unfinished):
            return False

    def run(self, job: Job) -> str | None:
        """Returns why it failed, if it did."""
        folder = self.folder / job.name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        with (folder / "output.txt").open("w") as output:
            done = subprocess.run(
                self.command(job), stdout=output, stderr=subprocess.PIPE, errors="replace", check=False
            )
        for weights in folder.glob("*.safetensors"):
            weights.unlink()
        if done.returncode != 0:
            return last_line(done.stderr) if done.returncode > 0 else f"it was killed by signal {-done.returncode}"
        (folder / "stamp.json").write_text(self.stamp(job))
        return None

    def read(self, job: Job, results: Results) -> None:
        if job.is_bench:
            results.benches += [(job, result) for result in runs.read_bench(self.folder / job.name / "output.txt")]
        else:
            results.runs.append((job, runs.read(self.folder / job.name)))


def estimate_seconds(jobs: list[Job], workshop: Workshop) -> dict[str, float]:
    """For each series, from one timed step. More devices are assumed to be no faster."""

    def seconds_an_image(program: Program, backend: str) -> float:
        batch = min(20 if program.is_slow_on(backend) else 1000, *(job.images for job in jobs))
        command = [program.path, "bench", workshop.model, *workshop.settings, "--json", "--backend", backend]
        command += ["--batch", batch, "--steps", 1, "--fuse", "off", "--on", "gpu" if program.on_gpu else "cpu"]
        return float(json.loads(subprocess.check_output(list(map(str, command))))["ms_per_batch"]) / 1000 / batch

    pace: dict[str, float] = {}
    seconds: dict[str, float] = {}
    for job in jobs:
        if job.series not in pace:
            pace[job.series] = seconds_an_image(job.program, job.backend)
        seconds[job.series] = seconds.get(job.series, 0) + job.images * pace[job.series]
    return seconds
