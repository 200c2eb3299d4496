"""The study's results as rows, which both the CSV files and the figures are made from."""

import csv
import io
import statistics
from collections import defaultdict
from typing import Any

from study.execution import Results
from study.grid import series_name

Rows = list[dict[str, Any]]


def grid(results: Results) -> Rows:
    return [
        {"series": job.series, "program": job.program.name, "backend": run.about["backend"], **job.facts}
        | {"batch": run.about["batch"], "steps": len(run.step_ms), "ms_per_batch": run.ms}
        | {"images_per_second": run.images_per_second}
        for job, run in results.runs_of("grid")
    ]


def kernels(results: Results) -> Rows:
    return [
        {"series": series_name(job.program, result["backend"]), "batch": result["batch"], **kernel}
        | {"peak_gflops": result["peak_gflops"], "memory_gbs": result["ceilings"]["memory_gbs"]}
        for job, result in results.benches_of("layers")
        for kernel in result["kernels"]
    ]


def ladder(results: Results) -> Rows:
    rounds = defaultdict(list)
    for job, result in results.benches_of("ladder"):
        rounds[job.series.split()[0], job.facts["rung"]].append(result)
    rows = []
    for (where, rung), found in rounds.items():
        times = [result["ms_per_batch"] for result in found]
        rows.append(
            {"device": where, "rung": rung, "batch": found[0]["batch"], "ms_per_batch": statistics.median(times)}
            | {"ms_min": min(times), "ms_max": max(times), "bytes_moved": found[0]["bytes_moved"]}
        )
    return rows


def curves(results: Results) -> Rows:
    """Each epoch's mean training loss, and the test accuracy after it."""
    rows = []
    for job, run in results.runs:
        if len(run.accuracy) < 2:
            continue
        steps = run.about["batches"]
        for epoch, accuracy in run.accuracy:
            losses = [loss for _, loss in run.loss[round(epoch - 1) * steps : round(epoch) * steps]]
            rows.append(
                {"series": job.series, "batch": run.about["batch"], "epoch": epoch}
                | {"loss": statistics.mean(losses), "test_accuracy": accuracy}
            )
    return rows


def cell(value: object) -> object:
    """Text that a spreadsheet would take for a formula goes behind an apostrophe."""
    if isinstance(value, float):
        return f"{value:.6g}"
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@'\t\r")) else value


def as_csv(rows: Rows) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows([map(cell, row.values()) for row in rows])
    return text.getvalue()
