"""`train`, its files, and what goes wrong in a run."""

import contextlib
import csv
import json
import os
import pty
import re
import resource
from pathlib import Path
from subprocess import DEVNULL, Popen

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

from peer import idx
from support import (
    TWIN,
    assert_agrees_with_pytorch,
    events,
    make_digits,
    notices,
    weights_bytes,
    write_model,
    write_pictures,
)


@pytest.mark.parametrize("devices", [1, 2, 3, 4])
@pytest.mark.parametrize("backend", ["loops", "tuned"])
@pytest.mark.parametrize("fuse", ["on", "off"])
def test_three_steps_agree_with_pytorch(main, backend, devices, fuse):
    assert_agrees_with_pytorch(main, "--backend", backend, "--devices", devices, "--fuse", fuse)


def test_learns_and_ends_on_accuracy_and_the_layer_table(main, digits):
    done = main("train", TWIN, "--data", digits, "--epochs", 30, "--schedule", "one-cycle", "--lr", 0.03)
    assert re.search(r"test accuracy: 100.00% \(20 of 20\)(.|\n)*\nconv2 +tuned (.|\n)*\nsoftmax +tuned ", done.stdout)
    assert re.search(r"step 180/180 100%  loss \S+  \d+ images/s  0:00 left", done.stderr)
    assert "\r" not in done.stderr and "\x1b" not in done.stderr


def test_a_terminal_gets_a_progress_bar(main, digits):
    ours, theirs = pty.openpty()
    shown = b""
    with Popen([*main.command, "train", TWIN, "--data", digits], stdout=DEVNULL, stderr=theirs):
        os.close(theirs)
        with contextlib.suppress(OSError):  # How a terminal says that it has closed.
            while chunk := os.read(ours, 4096):
                shown += chunk
    assert re.search(rb"\repoch 1/1 \[#+ +\] +17%  loss \S+  \d+ images/s  \d+:\d\d left", shown)


@pytest.mark.parametrize("backend", ["loops", "tuned"])
def test_equal_runs_give_the_same_bits_on_any_number_of_threads(main, mnist, backend):
    for threads in "123":
        main(12, 10, 2, 1, 2, "--backend", backend, "--out", threads, env={"OMP_NUM_THREADS": threads})
    main(12, 10, 2, 1, 2, "--backend", backend, "--out", "other", "--seed", 2)
    assert weights_bytes("1") == weights_bytes("2") == weights_bytes("3") != weights_bytes("other")


def test_weights_have_pytorchs_names_and_shapes_and_describe_themselves(main, digits):
    main("train", TWIN, "--data", digits, "--out", "run")
    weights = load_file("run/model.safetensors")
    assert len(weights) == 10
    assert weights["conv2.weight"].shape == (12, 8, 3, 3)
    assert weights["connect1.weight"].shape == (20, 12 * 4 * 4)
    with safe_open("run/model.safetensors", "np") as file:
        metadata = file.metadata()
    assert metadata["format_version"] == "1"
    assert json.loads(metadata["classes"]) == list("0123456789")
    assert json.loads(metadata["preprocessing"])["deviation"] == 0.3081
    Path("stored.yaml").write_text(metadata["model"])
    main("train", "stored.yaml", "--data", digits, "--out", "again")
    assert weights_bytes("again") == weights_bytes("run")


def test_metrics_and_timers_cover_every_step_and_device(main, digits):
    main("train", TWIN, "--data", digits, "--out", "run", "--batch", 59, "--devices", 2, "--lr", 0.02)
    (run,) = events("run", "run")
    assert (run["format_version"], run["lr"], run["data"]) == (1, 0.02, "IDX files in digits")
    assert [step["images"] for step in events("run", "step")] == [59, 1]
    rows = list(csv.DictReader(Path("run/timers.csv").read_text().splitlines()))
    totals = [(row["batch"], row["device"], row["images"]) for row in rows if row["pass"] == "total"]
    assert totals == [("0", "0", "30"), ("0", "1", "29"), ("1", "0", "1"), ("1", "1", "0")]
    assert {row["backend"] for row in rows if row["layer"] == "conv2"} == {"tuned"}


def test_classes_in_file_order_are_shuffled_unless_asked_not_to(main):
    labels = np.repeat([0, 1], 200).astype(np.uint8)
    for split in ("train", "t10k"):
        idx.write_split(Path("sorted"), split, np.zeros((400, 12, 10), np.uint8), labels)

    def kinds_of_batch(*options):
        """With nothing learnt from blank images, a loss depends only on the batch's mix of classes."""
        main("train", TWIN, "--data", "sorted", "--batch", 20, "--lr", 0, "--out", "run", "--overwrite", *options)
        return len({round(step["loss"], 5) for step in events("run", "step")})

    assert kinds_of_batch("--no-shuffle") == 2
    assert kinds_of_batch() > 4


def test_a_loss_that_is_not_finite_stops_the_run_at_its_step(main, digits):
    assert "not finite at step 1 " in main.error("train", TWIN, "--data", digits, "--lr", 1e30, "--out", "run")
    assert len(events("run", "step")) == 1
    assert not Path("run/model.safetensors").exists()


def test_divergence_keeps_the_last_finite_weights(main, digits):
    assert "not finite" in main.error(
        "train", TWIN, "--data", digits, "--lr", 1e3, "--batch", 60, "--epochs", 50, "--out", "run"
    )
    assert all(np.isfinite(tensor).all() for tensor in load_file("run/model.safetensors").values())


def test_a_missing_output_folder_is_created(main, digits):
    main("train", TWIN, "--data", digits, "--out", "missing/folder with space")
    assert Path("missing/folder with space/model.safetensors").exists()


def test_an_impossible_output_folder_is_refused_before_the_first_step(main, digits):
    Path("file").touch()
    done = main.attempt("train", TWIN, "--data", digits, "--out", "file/run")
    assert (done.returncode, done.stdout) == (1, "")
    assert "cannot create the folder file/run" in done.stderr


def test_an_earlier_run_is_neither_resumed_nor_overwritten_unasked(main, digits):
    main("train", TWIN, "--data", digits, "--out", "run")
    before = weights_bytes("run")
    write_pictures("other", ["a", "b"])
    assert "--overwrite" in main.error("train", TWIN, "--data", "other", "--out", "run")
    assert weights_bytes("run") == before
    main("train", TWIN, "--data", "other", "--out", "run", "--overwrite")
    main("train", TWIN, "--data", "other", "--out", "fresh")
    assert weights_bytes("run") == weights_bytes("fresh")
    assert not Path("run/replaced.safetensors").exists()


def test_good_weights_outlast_any_number_of_failed_runs(main, digits):
    train = ["train", TWIN, "--data", digits, "--out", "run", "--overwrite", "--batch", 60, "--epochs", 9]
    main(*train)
    good = weights_bytes("run")
    for _ in range(3):
        main.error(*train, "--lr", 1e5)
        assert weights_bytes("run") != good  # It failed after a save.
        assert Path("run/replaced.safetensors").read_bytes() == good
    main(*train)
    assert not list(Path("run").glob("replaced*"))


def test_runs_in_the_same_second_get_folders_of_their_own(main, digits):
    for _ in range(3):
        main("train", TWIN, "--data", digits)
    assert len(list(Path("runs").glob("*-twin/model.safetensors"))) == 3


def test_a_failed_save_is_reported_and_keeps_the_old_weights(main, digits):
    arguments = ["train", TWIN, "--data", digits, "--out", "run", "--overwrite", "--batch", 60]
    main(*arguments)
    before = weights_bytes("run")
    error = main.error(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000)))
    assert "cannot write run/checkpoint.safetensors" in error
    assert Path("run/replaced.safetensors").read_bytes() == before
    assert {file.name for file in Path("run").iterdir()} == {
        "replaced.safetensors",
        "replaced-checkpoint.safetensors",
        "metrics.jsonl",
        "timers.csv",
    }


def test_a_full_standard_output_is_an_error(main):
    with Path("/dev/full").open("w") as full:
        assert "cannot write" in main.error("info", stdout=full)


def test_a_job_too_large_for_memory_is_refused_with_its_size(main, digits):
    assert re.search(r"needs 79.6 TB of memory, but only \S+ .B", main.error("bench", "pmam23", "--batch", 10**11))
    huge = write_model(
        [f"name: {name}, type: dense, outputs: {n}" for name, n in [("a", 10**6), ("b", 10**6), ("c", 10)]]
    )
    assert "needs 12.0 TB of memory" in main.error("train", huge, "--data", digits)


def test_init_keeps_its_width_when_the_data_lacks_a_class(main, digits):
    main("train", TWIN, "--data", digits, "--out", "first")
    for split in ("train", "t10k"):
        idx.write_split(Path("few"), split, *make_digits(12, (12, 10), classes=3))
    main("train", TWIN, "--data", "few", "--init", "first", "--lr", 0, "--out", "second")
    assert weights_bytes("second") == weights_bytes("first")


def test_init_brings_the_input_that_it_was_trained_on(main, digits):
    main("train", TWIN, "--data", digits, "--out", "first")
    assert not notices(main("train", TWIN, "--data", digits, "--init", "first"), "--init")
    Path("other.yaml").write_text(TWIN.read_text().replace("0.1307", "0.5"))
    done = main("train", "other.yaml", "--data", digits, "--init", "first", "--lr", 0, "--out", "second")
    assert notices(done, "keeps the mean 0.1307") and events("second", "test") == events("first", "test")
    assert "leave --model out" in main.error("eval", "first", "--data", digits, "--model", "other.yaml")


def test_a_closed_standard_output_spoils_no_file(main, digits):
    main("train", TWIN, "--data", digits, "--out", "run", preexec_fn=lambda: os.close(1))
    assert len(events("run", "step")) == 6


def test_a_run_that_blows_up_is_no_success(main, digits):
    layers = ["name: a, type: dense, outputs: 9, activation: relu", "name: b, type: dense, outputs: 10"]
    train = ["train", write_model(layers), "--data", digits, "--batch", 5, "--epochs", 4]
    main(*train, "--lr", 0.05, "--out", "run")
    good = weights_bytes("run")
    for options, cause in ((["--lr", 30], "--lr"), (["--lr", 0.05, "--scale", 0.1], "--scale")):
        for start in ("--overwrite", "--resume"):
            message = main.error(*train, *options, "--out", "run", start)
            assert "blew up" in message and cause in message
    assert Path("run/replaced.safetensors").read_bytes() == good
