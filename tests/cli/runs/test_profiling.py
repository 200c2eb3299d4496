"""The roofline table, comparisons, traces, and mapping at every kernel. Nothing here asserts a speed."""

import csv
import json
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from support import AWKWARD_NAMES, ROOT, TWIN, awkward_model, events, weights_bytes, write_digits, write_model


def test_the_roofline_has_each_kernels_work_beside_its_ceiling(main):
    result = main.json("bench", TWIN, "--batch", 7, "--steps", 1, "--fuse", "off")
    kernels = {(kernel["name"], kernel["pass"]): kernel for kernel in result["kernels"]}
    ceilings, dense = result["ceilings"], kernels["connect1", "forward"]
    flops, moved = 2 * 7 * 192 * 20, 4 * (7 * (192 + 20) + 192 * 20 + 20)
    assert (dense["gflops"] * dense["ms"], dense["gbs"] * dense["ms"]) == pytest.approx((flops / 1e6, moved / 1e6))
    ms = {"compute": flops / ceilings["fma_gflops"] / 1e6, "memory": moved / ceilings["memory_gbs"] / 1e6}
    ms["launch"] = min(ceilings["launch_us"] / 1000, dense["ms"])
    assert dense["of_ceiling"] == pytest.approx(ms[dense["ceiling"]] / dense["ms"])
    assert ms[dense["ceiling"]] == max(least for least in ms.values() if least <= dense["ms"])
    assert sum(kernel["share"] for kernel in kernels.values()) == pytest.approx(1)
    assert ("conv1", "data_gradient") not in kernels and ceilings["tf32_gflops"] == 0
    assert [key for key, kernel in kernels.items() if kernel["shortcut"] == "sparse"] == [
        ("conv2", "weight_gradient"),
        ("conv2", "data_gradient"),
    ]


def train_with_ceilings(main, digits, **ceilings):
    """What it prints, once these have replaced the stored ones."""
    cache = {"XDG_CACHE_HOME": str(Path("cache").resolve())}
    main("bench", TWIN, "--steps", 1, env=cache)
    (stored,) = (path for path in Path("cache").rglob("*") if path.is_file())
    for name, value in ceilings.items():
        stored.write_text(re.sub(rf'("{name}": ?)[^,}}]+', rf"\g<1>{value}", stored.read_text()))
    return main("train", TWIN, "--data", digits, "--batch", 25, env=cache).stdout


def test_a_row_that_is_quicker_than_a_launch_leaves_the_ceiling_of_the_others(main, digits):
    printed = train_with_ceilings(main, digits, launch_us=1e9)
    assert set(re.findall(r"(\d+)% +(compute|memory|launch)", printed)) == {("100", "launch")}


def test_no_row_passes_its_ceiling_though_that_was_measured_on_a_busy_machine(main, digits):
    printed = train_with_ceilings(main, digits, fma_gflops=0.001, memory_gbs=0.001)
    assert max(map(int, re.findall(r"(\d+)% +(?:compute|memory|launch)", printed))) == 100
    assert "the machine was busy when its ceilings were measured" in printed


def test_train_ends_on_the_roofline_and_keeps_the_warm_up_apart(main, digits):
    printed = main("train", TWIN, "--data", digits, "--batch", 25, "--epochs", 2, "--out", "run").stdout
    first, second, _, *rest = (step["ms"] for step in events("run", "step"))
    assert re.search(r"\nconv2 +tuned +data_gradient .* sparse\n(.|\n)*\nsparse: it skips(.|\n)*\nceilings, ", printed)
    assert float(re.search(r"warm-up: (\S+) ms", printed)[1]) == pytest.approx(first, abs=1e-3)
    median = float(re.search(r"(\S+) ms per batch of 25, .*median of 3 steps", printed)[1])
    assert median == pytest.approx(sorted([second, *rest[:2]])[1], abs=1e-3)
    assert "this is the warm-up" in main("train", TWIN, "--data", digits, "--batch", 60).stdout


def test_the_test_images_are_scored_as_often_as_asked(main, digits):
    main("train", TWIN, "--data", digits, "--epochs", 5, "--test-every", 2, "--timers", "off", "--out", "run")
    tested = {epoch["epoch"]: epoch["test_loss"] for epoch in events("run", "epoch") if "test_loss" in epoch}
    assert list(tested) == [1, 3, 4] and tested[4] == events("run", "test")[0]["loss"] != tested[3]


def test_back_ends_take_each_step_in_turn_and_stand_side_by_side(main):
    printed = main("bench", TWIN, "--backend", "loops,tuned", "--steps", 2, "--trace", "trace.json").stdout
    loops, tuned, ratio = map(float, re.search(r"\nconv2 +backward +(\S+) +(\S+) +(\S+)x\n", printed).groups())
    assert ratio == pytest.approx(loops / tuned, rel=0.05) and "loops / tuned" in printed
    steps = sorted(spans("trace.json", "step"), key=lambda step: step["ts"])
    assert [step["tid"] for step in steps] == [1, 2] * 3
    result = main.json("bench", TWIN, "--backend", "tuned,loops", "--timers", "off")
    assert result["backend"].startswith("tuned") and [other["backend"] for other in result["others"]] == ["loops"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["bench", TWIN, "--backend", "loops,loops"], "twice"),
        (["bench", TWIN, "--backend", "loops,"], "must be one of loops, tuned"),
        (["train", TWIN, "--backend", "loops,tuned"], "only bench and check"),
        *((["bench", TWIN, "--profile-steps", steps], "A:B") for steps in ("3", "3:3", "-1:2", "1:2:3", "a:")),
    ],
)
def test_wrong_options_are_refused(main, arguments, cause):
    assert cause in main.error(*arguments, status=2)


def test_every_result_records_how_it_was_made(main, digits):
    variables = {"OMP_PROC_BIND": "false", "CUDA_VISIBLE_DEVICES": "3", "MY_PASSWORD": "x"}
    main("train", TWIN, "--data", digits, "--timers", "off", "--out", "run", env=variables)
    bench = main.json("bench", TWIN, "--timers", "off", env=variables)
    for result in (bench, events("run", "run")[0], main.json("eval", "run", "--data", digits, env=variables)):
        assert re.fullmatch(r"unknown|.*[0-9a-f]{7,}(-dirty)?", result["commit"])
        assert "-O3" in result["flags"] and "usable processor" in result["hardware"] and result["compiler"]
        assert variables.items() - result["environment"].items() == {("MY_PASSWORD", "x")}
    assert bench["commit"] in main("bench", TWIN, "--timers", "off").stdout


def test_a_baseline_names_what_differs_and_survives_an_editor(main):
    saved = main.json("bench", TWIN, "--backend", "loops,tuned", "--steps", 5)
    saved["others"][0]["compiler"] = "another compiler"
    Path("saved.json").write_text(json.dumps(saved, indent=2), "utf-8-sig", newline="\r\n")
    comparison = main.json("bench", TWIN, "--baseline", "saved.json", "--steps", 5)["baseline"]
    assert list(comparison["differences"]) == ["compiler"] and comparison["enough_steps"]
    assert [row["baseline_ms"] for row in comparison["rows"][:-1]] == [
        row["ms"] for row in saved["others"][0]["kernels"]
    ]
    printed = main("bench", TWIN, "--baseline", "saved.json", "--steps", 4).stdout
    assert "compiler: was another compiler, is " in printed and "no verdict" in printed


def test_a_baseline_that_cannot_serve_is_refused(main):
    saved = main("bench", TWIN, "--json", "--timers", "off").stdout
    for text, cause in [(saved[:-20], "not the whole output"), ("", "not the whole"), ("[1]", "not the whole")]:
        Path("saved.json").write_text(text)
        assert cause in main.error("bench", TWIN, "--baseline", "saved.json")
    Path("saved.json").write_text(saved)
    assert "at batch 10, and this is twin (5229) at batch 3" in main.error(
        "bench", TWIN, "--batch", 3, "--baseline", "saved.json"
    )
    assert "cannot read gone.json" in main.error("bench", TWIN, "--baseline", "gone.json")


def test_a_stored_baseline_of_version_1_opens(main):
    folder = ROOT / "tests/data/formats/1"
    rows = main.json("bench", folder / "model.yaml", "--baseline", folder / "bench.json")["baseline"]["rows"]
    assert [row["baseline_ms"] for row in rows[:-1]] == [
        row["ms"] for row in json.loads((folder / "bench.json").read_text())["kernels"]
    ]


def spans(path, category=None):
    found = json.loads(Path(path).read_text())["traceEvents"]
    return [event for event in found if event["ph"] == "X" and category in (None, event["cat"])]


def ancestries(track):
    """The categories round each span, outermost first. Fails if two spans overlap."""
    open_spans = []
    for span in track:
        start, end = round(1000 * span["ts"]), round(1000 * span["ts"]) + round(1000 * span["dur"])
        while open_spans and open_spans[-1][0] <= start:
            open_spans.pop()
        assert not open_spans or end <= open_spans[-1][0], span
        open_spans.append((end, span["cat"]))
        yield " ".join(category for _, category in open_spans)


def test_a_trace_nests_and_sums_to_the_timers(main, digits):
    main("train", TWIN, "--data", digits, "--devices", 2, "--out", "run", "--trace", "run/trace.json")
    everything = json.loads(Path("run/trace.json").read_text())["traceEvents"]
    names = [event["args"]["name"] for event in everything if event["ph"] == "M"]
    assert [name.split(":")[0] for name in names] == ["rank 0", "device 0", "device 1"]
    rows = list(csv.DictReader(Path("run/timers.csv").read_text().splitlines()))
    for device in (0, 1):
        track = [span for span in spans("run/trace.json") if span["tid"] == device + 1]
        assert set(ancestries(track)) == {"step", "step phase", "step phase kernel", "step phase kernel transfer"}
        traced, timed = Counter(), Counter()
        for span in track:
            traced[span["name"]] += span["dur"] / 1000
        for row in rows:
            if row["device"] == str(device) and row["pass"] != "total":
                timed[f"{row['layer']} {row['pass']}"] += float(row["ms"])
        assert "gradients reduce" in timed
        assert {name: traced[name] for name in timed} == pytest.approx(timed, abs=1e-3)


def test_profile_steps_limits_the_trace(main, digits):
    train = ["train", TWIN, "--data", digits, "--timers", "off", "--trace", "trace.json", "--profile-steps"]
    for steps, expected in [("2:4", [2, 3]), ("4:99", [4, 5])]:
        main(*train, steps)
        assert [span["args"]["step"] for span in spans("trace.json", "step")] == expected
    assert not spans("trace.json", "kernel")
    assert "only steps 0 to 5" in main.error(*train, "6:9")
    assert len(spans("trace.json", "step")) == 2


def test_a_killed_run_leaves_a_trace(main, digits):
    command = [
        *main.command,
        "train",
        TWIN,
        "--data",
        digits,
        "--epochs",
        "1000000",
        "--trace",
        "trace.json",
        "--out",
        "run",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not Path("run/model.safetensors").exists() and process.poll() is None:
            time.sleep(0.01)
        process.terminate()
    assert len(spans("trace.json", "step")) >= 6


def test_a_trace_that_cannot_be_written_is_refused_before_the_run_and_nothing_is_lost(main, digits):
    main("train", TWIN, "--data", digits, "--timers", "off", "--out", "run")
    before = {file: file.read_bytes() for file in Path("run").iterdir()}
    Path("notes.txt").write_text("mine")
    for path, cause in [
        ("gone/trace.json", "cannot write gone/trace.json"),
        ("digits", "cannot write digits"),
        ("/dev/full", "cannot write /dev/full"),
        ("notes.txt", "not one of our traces"),
        ("run/timers.csv", "the run's own files"),
    ]:
        done = main.attempt("train", TWIN, "--data", digits, "--out", "run", "--overwrite", "--trace", path)
        assert (done.returncode, done.stdout) == (1, "") and cause in done.stderr
    assert "cannot write" in main.error("bench", TWIN, "--trace", "gone/trace.json")
    assert {file: file.read_bytes() for file in Path("run").iterdir()} == before
    assert Path("notes.txt").read_text() == "mine"


def test_awkward_layer_names_stay_text(main, digits):
    main("train", awkward_model(), "--data", digits, "--out", "run", "--trace", "trace.json")
    with Path("run/timers.csv").open(newline="") as file:
        cells = {row["layer"] for row in csv.DictReader(file)}
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    assert {cell.removeprefix("'") for cell in cells} >= set(AWKWARD_NAMES)
    assert {span["name"] for span in spans("trace.json")} >= {f"{name} forward" for name in AWKWARD_NAMES}
    assert {layer["name"] for layer in main.json("bench", awkward_model())["layers"]} >= set(AWKWARD_NAMES)
    assert main.json("eval", "run", "--data", digits)["loss"] == events("run", "test")[0]["loss"]


@pytest.mark.parametrize(("backend", "fuse"), [("loops", "off"), ("tuned", "on")])
def test_mapping_at_every_kernel_gives_the_same_bits(main, backend, fuse):
    for mapping in ("resident", "per-kernel"):
        train = ["train", TWIN, "--data", "data", "--backend", backend, "--fuse", fuse, "--timers", "off"]
        write_digits(Path("data"), (12, 10), train=700)
        main(*train, "--batch", 600, "--devices", 2, "--map", mapping, "--out", mapping)
    assert weights_bytes("per-kernel") == weights_bytes("resident")


def test_the_bytes_that_mapping_moves_are_counted(main):
    model = write_model(["name: only, type: dense, outputs: classes"], (1, 8, 8), classes=64)
    bench = ["bench", model, "--backend", "loops", "--batch", 3, "--timers", "off"]
    resident, mapped = (main.json(*bench, "--map", mapping)["bytes_moved"] for mapping in ("resident", "per-kernel"))
    tensor, column, parameters = 4 * 3 * 64, 4 * 3, 4 * 65 * 64
    dense = (2 * tensor + parameters) + (3 * tensor + 2 * parameters)
    softmax = (4 * tensor + 2 * column) + (4 * tensor + 2 * column)
    assert (resident, mapped - resident) == (512, dense + softmax + 5 * parameters)


def test_ceilings_are_measured_once_and_never_past_the_time_limit(main, digits):
    def last_lines(*options, **env):
        return main("train", TWIN, "--data", digits, *options, env={"XDG_CACHE_HOME": "cache", **env}).stdout

    assert "ceilings: there was no time left" in last_lines("--max-time", 9)
    figures = re.search(r"ceilings, measured now(: .*)", last_lines())[1]
    assert f"ceilings, measured earlier{figures}" in last_lines("--max-time", 9)
    assert "measured now" in last_lines(OMP_NUM_THREADS="3")
    for file in Path("cache/pragmanet").iterdir():
        file.write_text("{")
    assert "measured now" in last_lines()
