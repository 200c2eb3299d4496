"""reproduce.sh on a corner of the grid, and plot.py."""

import csv
import html
import os
import re
import sys
from argparse import Namespace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from study import grid, runs, tables
from study.execution import Workshop
from support import AWKWARD_NAMES, ROOT, TWIN, Program, awkward_model, events, write_pictures

reproduce = Program(ROOT / "scripts/reproduce.sh")
plot = Program(sys.executable, ROOT / "scripts/plot.py")


@pytest.fixture(autouse=True)
def with_matplotlib(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


def svg_texts(path):
    return {"".join(node.itertext()) for node in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")}


def test_a_study_writes_its_report_and_reruns_only_what_was_cut_short(main):
    classes = ['=1+1,"a"', "<b>&"]
    write_pictures("data/train", classes, 1500, (2, 2))
    write_pictures("data/test", classes, 500, (2, 2))
    Path("bin").mkdir()
    for name in ("main-omp-cpu", "main"):  # The second finds no GPU.
        Path("bin", name).symlink_to(main.command[0])
    arguments = ["--quick", "--bin", "bin", "--data", "data", "--out", "out", "--work", "work", "--backends", "tuned"]
    arguments += ["--batches", 300, 600, "--devices", 1, 2]
    reproduce(*arguments)

    page = Path("out/report.html").read_text()
    assert page.count('src="data:image/svg+xml') == page.count("src=") == 6 and "href=" not in page
    assert "main: this program was built for the host only" in page and "main-cudnn: it is not in" in page
    assert all(html.escape(name) in page and name not in page for name in classes)
    rows = list(csv.DictReader(Path("out/grid.csv").read_text().splitlines()))
    assert [(row["series"], row["devices"], row["batch"]) for row in rows] == [
        ("CPU tuned", d, b) for d in "12" for b in ("200", "100")
    ]
    assert {"conv2", "CPU tuned"} <= svg_texts("out/layers.svg") and "512 B" in svg_texts("out/ladder.svg")

    cut = {
        "main-omp-cpu-tuned-300-batches-1-devices": "metrics.jsonl",
        "main-omp-cpu-tuned-600-batches-2-devices": "timers.csv",
        "main-omp-cpu-ladder-3-round-0": "output.txt",
    }
    for job, file in cut.items():
        os.truncate(f"work/{job}/{file}", Path("work", job, file).stat().st_size - 30)
    assert set(re.findall(r"(?m)^\[\d/3\] (\S+): ", reproduce(*arguments).stdout)) == set(cut)
    estimate = reproduce(*arguments, "--estimate", env={"OMP_PROC_BIND": "false"}).stdout
    assert re.search(r"estimate: \S+ minutes for the 15 runs", estimate)


def test_a_study_that_cannot_succeed_is_refused_at_once():
    Path("file").touch()
    assert "cannot write to the folder file/out" in reproduce.error("--full", "--bin", ".", "--out", "file/out")
    assert "none of these runs. main-omp-cpu: it is not in" in reproduce.error("--quick", "--bin", ".")


def planned(name, info, quick=False):
    options = Namespace(
        quick=quick, images=60000, backends=["loops", "tuned", "cudnn"], batches=[8, 16, 40, 60, 80], devices=[1, 2, 4]
    )
    absent = []
    return [job for job in grid.plan([grid.Program(Path(name), info)], options, absent) if job.kind == "grid"], absent


def test_the_full_grid_is_the_papers_as_far_as_there_are_cards():
    jobs, absent = planned("main", "device:     GPU 0 (A)\ndevice:     GPU 1 (A)\n")
    assert {(*job.arguments[:5], job.backend) for job in jobs} == {
        (60000, 10000, batches, 100, devices, backend)
        for batches in (8, 16, 40, 60, 80)
        for devices in (1, 2)
        for backend in ("loops", "tuned")
    }
    assert absent == ["main on 4 devices: this machine has 2"]
    assert all("--on gpu" in " ".join(Workshop(Path(), None).command(job)) for job in jobs)


def test_several_sockets_get_a_rank_each_or_the_reason_why_not(monkeypatch):
    machine = "hardware:   A, 2 sockets, 48 usable processors\n"
    assert planned("main-omp-cpu", machine)[1] == [
        "main-omp-cpu, a rank on each of 2 sockets: the program was built without MPI"
    ]
    monkeypatch.setattr("shutil.which", lambda name: name)
    jobs, absent = planned("main-omp-cpu", machine + "MPI:        on\n")
    assert [job.launcher[:3] for job in jobs if job.launcher] == [["mpirun", "-np", "2"]] * 5 and not absent


def test_text_stays_text_in_the_studys_tables():
    written = tables.as_csv([{"name": '=a,"b"', "ms": -1.5}])
    assert list(csv.reader(written.splitlines()))[1] == ['\'=a,"b"', "-1.5"]


@pytest.mark.parametrize("devices", [1, 2])
def test_the_log_and_the_folder_of_a_run_tell_the_same(main, mnist, devices):
    log = main(60, 20, 3, 2, devices, "--out", "run").stdout
    Path("log.txt").write_text(log, "utf-8-sig", newline="\r\n")
    logged, stored = runs.read(Path("log.txt")), runs.read(Path("run"))
    layers = {name: it.ms for name, it in stored.times().items() if name not in ("(gather)", "(loss)", runs.WHOLE)}
    assert {name: it.ms for name, it in logged.times().items() if name != runs.WHOLE} == pytest.approx(layers, abs=1e-3)
    assert logged.setting.endswith(stored.setting.split("\n")[1])
    assert dict(logged.accuracy) == pytest.approx(dict(stored.accuracy))
    assert logged.loss[1][1] == pytest.approx(sum(loss for _, loss in stored.loss[3:]) / 3, abs=1e-5)


def test_plot_draws_folders_and_logs_and_keeps_names_as_text(main, mnist, digits):
    Path("_$a$ <log>.txt").write_text(main(20, 10, 2, 2, 1).stdout)
    main("train", awkward_model(), "--data", digits, "--epochs", 3, "--out", "run")
    plot("run", "_$a$ <log>.txt", ROOT / "tests/data/formats/1", "--out", "plot.svg")
    assert {*AWKWARD_NAMES, "_$a$ <log>", "pool2", "Test accuracy"} <= svg_texts("plot.svg")


def test_plot_refuses_what_was_cut_short(main, mnist):
    log = main(20, 10, 2, 2, 1, "--out", "run").stdout
    for text, cause in [(log[: len(log) // 2], "cut short"), (log + log, "holds 2 runs"), ("", "neither")]:
        Path("log.txt").write_text(text)
        assert cause in plot.error("log.txt")
    metrics = Path("run/metrics.jsonl").read_text().splitlines(keepends=True)
    Path("run/metrics.jsonl").write_text("".join(metrics[:-1]))
    assert "did not finish" in plot.error("run")
    assert "does not exist" in plot.error("gone") and not Path("plot.png").exists()


def drawn(path, panel):
    return [row for row in csv.DictReader(Path(path).read_text().splitlines()) if row["panel"] == panel]


def test_devices_that_work_in_turn_add_up_in_the_figure(main, mnist):
    main(60, 20, 1, 2, 4, "--out", "run", env={"OMP_NUM_THREADS": "1"})
    plot("run", "--panels", "step", "layers", "--out", "plot.svg")
    rows = [row for row in csv.DictReader(Path("run/timers.csv").read_text().splitlines()) if row["epoch"] == "1"]
    bars = {row["x"]: float(row["value"]) for row in drawn("plot.svg.csv", "layers")}
    assert bars["conv2"] == pytest.approx(sum(float(row["ms"]) for row in rows if row["layer"] == "conv2"), rel=1e-4)
    assert float(drawn("plot.svg.csv", "step")[0]["value"]) == pytest.approx(events("run", "step")[1]["ms"], rel=1e-4)
    assert "batch 60 in 4 shares of 15, in turn" in svg_texts("plot.svg") and "Training loss" not in svg_texts(
        "plot.svg"
    )


def test_what_bench_measures_becomes_a_table_and_a_figure(main):
    bench = ["bench", awkward_model(), "--backend=loops,tuned", "--steps=3", "--fuse=off"]
    rows = list(csv.DictReader(main(*bench, "--csv").stdout.splitlines()))
    assert {row["layer"].removeprefix("'") for row in rows} >= {*AWKWARD_NAMES, "(step)"}
    assert [row["backend"].split()[0] for row in rows if row["layer"] == "(step)"] == ["loops", "tuned"]
    Path("times.json").write_text(main(*bench, "--json").stdout, "utf-16")
    plot("times.json")
    steps = {row["run"]: float(row["value"]) for row in drawn("plot.png.csv", "step")}
    assert steps["times: loops"] == pytest.approx(runs.read_bench(Path("times.json"))[0]["ms_per_batch"], rel=1e-4)
    assert "panel 'loss'" in plot.error("times.json", "--panels", "loss") and len(steps) == 2


def test_a_figure_names_the_back_ends_that_filled_in(main):
    Path("times.json").write_text(main("bench", "candle-autoencoder", "--batch=2", "--steps=1", "--json").stdout)
    plot("times.json", "--out", "plot.svg")
    assert "some rows on loops" in svg_texts("plot.svg")


def test_any_classifier_goes_through_the_study(main):
    arguments = ["--quick", "--bin", Path(main.command[0]).parent, "--programs", "main-omp-cpu", "--model", TWIN]
    arguments += ["--data=synthetic", "--images=600", "--batches=8", "--devices=1", "--out=out", "--work=work"]
    reproduce(*arguments, "--backends", "tuned")
    assert next(csv.DictReader(Path("out/settings.csv").read_text().splitlines()))["model"] == "twin"
    assert next(csv.DictReader(Path("out/grid.csv").read_text().splitlines()))["batch"] == "75"
    assert "no program has the back end mine" in reproduce.error(*arguments, "--backends", "mine")
