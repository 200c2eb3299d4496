"""No run is lost, and a resumed one is the run that it would have been."""

import json
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from runs import RESTLESS, assert_same_run, history, kill_and_resume, started, steps_logged, wait_until
from support import (
    DATA,
    TWIN,
    events,
    make_digits,
    notices,
    weights_bytes,
    write_arrays,
    write_digits,
    write_file,
    write_model,
)

TRAIN = ["train", RESTLESS, "--data", "digits"]
ONE_STEP = ["--max-time", 0.001]
CHECKPOINT = Path("run/checkpoint.safetensors")

pytestmark = pytest.mark.usefixtures("digits")


@pytest.mark.parametrize("options", [[], ["--path-wise", "--devices", 2], ["--stream", "--validation", 0.2]])
def test_a_run_that_stops_after_every_step_ends_on_the_same_bits(main, options):
    train = [*TRAIN, "--batch", 25, "--epochs", 3, "--timers", "off", *options]
    main(*train, "--out", "whole")
    for step in range(steps_logged("whole")):
        done = main(*train, *ONE_STEP, "--out", "run", "--resume")
        assert notices(done, f"stopped by --max-time after {step + 1} step")
        assert bool(notices(done, "starts afresh")) == (step == 0)
    assert "test accuracy" in main(*train, "--out", "run", "--resume").stdout
    assert_same_run("run", "whole")


@pytest.mark.parametrize("seed", range(3))
def test_kills_at_random_moments_change_no_bit(main, seed):
    train = [*TRAIN, "--epochs", 8, "--checkpoint-every", 2, "--timers", "off"]
    main(*train, "--out", "whole")
    kill_and_resume(main, train, "run", np.random.RandomState(seed), kills=5)
    assert_same_run("run", "whole")


@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 1), ("SIGINT", 1), ("SIGUSR1", 0)])
def test_a_signal_saves_the_last_step_and_says_how_to_go_on(main, name, status):
    train = [*TRAIN, "--schedule", "constant", "--timers", "off"]
    with started(main, *train, "--epochs", 10**6, "--out", "run") as child:
        wait_until(lambda: steps_logged("run") > 2)
        child.send_signal(getattr(signal, name))
        assert child.wait(60) == status
        assert f"stopped by {name} after {steps_logged('run')} steps" in child.stderr.read().splitlines()[-1]
    steps = steps_logged("run")
    epochs = ["--epochs", steps // 9 + 2]
    assert notices(main(*train, *epochs, "--out", "run", "--resume"), f"resuming after {steps} steps")
    main(*train, *epochs, "--out", "whole")
    assert_same_run("run", "whole")


def test_the_experiment_resumes_with_its_log(main, mnist):
    main(20, 10, 2, 2, 1, "--out", "whole")
    assert "ratio" not in main(20, 10, 2, 2, 1, *ONE_STEP, "--out", "run").stdout
    log = main(20, 10, 2, 2, 1, "--out", "run", "--resume").stdout
    assert log.count("total_batch") == 3 and "ratio: " in log
    assert_same_run("run", "whole")


@pytest.mark.parametrize("options", [["--devices", 3], ["--backend", "loops"]])
def test_a_run_goes_on_with_other_devices_or_kernels(main, options):
    train = ["train", TWIN, "--data", "digits", "--batch", 25, "--epochs", 2]
    main(*train, "--out", "whole")
    main(*train, *ONE_STEP, "--out", "run")
    main(*train, *options, "--out", "run", "--resume")
    whole, resumed = (load_file(f"{run}/model.safetensors") for run in ("whole", "run"))
    assert all(np.allclose(resumed[name], whole[name], atol=1e-6) for name in whole)


def test_resuming_a_finished_run_only_tests_it_again(main):
    main(*TRAIN, "--out", "run")
    shutil.copytree("run", "before")
    Path("run/model.safetensors").unlink()
    assert "test accuracy" in main(*TRAIN, "--out", "run", "--resume").stdout
    assert_same_run("run", "before")


def test_a_checkpoint_serves_as_weights(main):
    main(*TRAIN, "--out", "run")
    last, kept = load_file(CHECKPOINT), load_file("run/model.safetensors")
    assert all(np.array_equal(last[name], kept[name]) != (".running_" in name) for name in kept)
    assert main.json("eval", CHECKPOINT, "--data", "digits")["images"] == 20


def other_pixels():
    x, y = make_digits(60, (12, 10))
    x[-1, 0, 0] += 1
    return ["--data", write_arrays("other", x, y)]


def other_model(old, new):
    return ["train", write_file("restless.yaml", RESTLESS.read_text().replace(old, new)), "--data", "digits"]


@pytest.mark.parametrize(
    ("command", "difference"),
    [
        (lambda: ["train", TWIN, "--data", "digits"], "the model is twin, not restless"),
        (lambda: other_model("outputs: 30", "outputs: 31"), "the layer 'wide' gives 31 x 1 x 1, not 30 x 1 x 1"),
        (lambda: other_model("rate: 0.2", "rate: 0.3"), "the layer 'drop' has other settings"),
        (lambda: other_model("width: 10", "width: 10, mean: 0.5"), "mean"),
        (lambda: [*TRAIN, "--data", write_digits(Path("other"), (12, 10), train=59)], "samples is 59, not 60"),
        (lambda: [*TRAIN, "--data", write_digits(Path("other"), (12, 10), classes=3)], "the classes are 0, 1, 2, not"),
        (lambda: [*TRAIN, *other_pixels()], "the training set's checksum is"),
        (lambda: [*TRAIN, "--seed", 2], "the seed is 2, not 1"),
        (lambda: [*TRAIN, "--target", 0.5], "the target is accuracy 0.5, not none"),
        (lambda: [*TRAIN, "--batch", 8], "the size of a batch is 8, not 7"),
        (lambda: [*TRAIN, "--optimizer", "sgd"], "the optimizer is sgd, not adam"),
        (lambda: [*TRAIN, "--epochs", 5], "cosine over 5 epochs, not cosine over 4 epochs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_run_is_not_resumed_and_nothing_changes(main, command, difference):
    main(*TRAIN, *ONE_STEP, "--out", "run")
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    assert difference in main.error(*command(), "--out", "run", "--resume")
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


def from_the_future(_):
    with safe_open(CHECKPOINT, "np") as file:
        save_file(load_file(CHECKPOINT), "future", {**file.metadata(), "checkpoint_version": "2"})
    return Path("future").read_bytes()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda whole: whole[:-1], "was cut short"),
        (lambda whole: b"", "not a safetensors file"),
        (lambda whole: whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:], "its checksum is wrong"),
        (lambda whole: whole.replace(b'\\"batch\\":1', b'\\"batch\\":2'), "its checksum is wrong"),
        (lambda whole: weights_bytes("run"), "no checkpoint"),
        (from_the_future, "checkpoint version '2'"),
    ],
    ids=["cut", "empty", "a bit of a weight", "the position", "only weights", "newer"],
)
def test_a_damaged_checkpoint_is_refused(main, spoil, cause):
    main(*TRAIN, *ONE_STEP, "--out", "run")
    CHECKPOINT.write_bytes(spoil(CHECKPOINT.read_bytes()))
    assert cause in main.error(*TRAIN, "--out", "run", "--resume")


def test_a_checkpoint_of_version_1_still_resumes(main):
    stored = DATA / "checkpoints/1"
    shutil.copytree(stored, "run")
    write_arrays("data", np.arange(12).reshape(6, 2) / 8, np.arange(6) % 2)
    assert notices(main("train", "run/model.yaml", "--data", "data", "--out", "run", "--resume"), "after 1 step")
    main("train", "run/model.yaml", "--data", "data", "--out", "whole")
    assert [step["loss"] for step in events("run", "step")] == pytest.approx(
        [step["loss"] for step in events("whole", "step")], abs=1e-5
    )


def test_a_full_disk_is_reported_and_keeps_the_previous_checkpoint(main):
    main(*TRAIN, *ONE_STEP, "--out", "run")
    before = CHECKPOINT.read_bytes()
    limit = (len(before) - 1000,) * 2
    error = main.error(
        *TRAIN, "--out", "run", "--resume", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert "cannot write run/checkpoint.safetensors" in error
    assert CHECKPOINT.read_bytes() == before and not any(Path("run").glob("*.partial"))
    main(*TRAIN, "--out", "run", "--resume")
    main(*TRAIN, "--out", "whole")
    assert_same_run("run", "whole")


def test_a_checkpoint_that_is_due_comes_before_a_test_that_fails(main):
    x, y = make_digits(20, (12, 10))
    write_arrays("data", x / 255, y)
    np.save("data/x_test.npy", np.full(x.shape, 3e38))
    train = ["train", TWIN, "--data", "data", "--batch", 10, "--checkpoint-every", 2, "--out", "run", "--resume"]
    train += ["--scale", 1]
    assert "not finite" in main.error(*train)
    np.save("data/x_test.npy", x / 255)
    assert notices(main(*train), "resuming after 2 steps")


def test_a_later_job_keeps_the_trace_of_steps_that_it_does_not_take(main):
    train = [*TRAIN, "--trace", "trace.json", "--profile-steps", "0:1", "--out", "run", "--resume"]
    main(*train, *ONE_STEP)
    trace = Path("trace.json").read_text()
    main(*train)
    assert "conv forward" in trace and Path("trace.json").read_text() == trace


def test_the_time_limit_allows_for_a_first_save_that_is_large(main):
    model = write_model(["name: a, type: dense, outputs: 100000", "name: b, type: dense, outputs: 10"])
    done = main("train", model, "--data", "digits", "--batch", 1, "--optimizer", "adam", "--max-time", 4)
    assert notices(done, "after 1 step")  # Its 208 MB are allowed twice 2 seconds.


def test_a_log_that_was_cut_keeps_its_whole_lines(main):
    main(*TRAIN, *ONE_STEP, "--out", "run")
    write_file("run/metrics.jsonl", Path("run/metrics.jsonl").read_bytes()[:-9])
    assert notices(main(*TRAIN, "--out", "run", "--resume"), "shorter than at the checkpoint")
    assert [event["step"] for event in history("run")[0] if "step" in event] == list(range(1, 36))


@pytest.mark.parametrize("option", ["--resume", "--overwrite"])
def test_two_live_runs_cannot_share_a_folder(main, option):
    with started(main, *TRAIN, "--epochs", 10**6, "--out", "run"):
        wait_until(lambda: steps_logged("run") > 0)
        assert "another live run" in main.error(*TRAIN, "--out", "run", option)


def test_weights_without_a_checkpoint_are_not_overwritten_by_resuming(main):
    main(*TRAIN, "--out", "run")
    CHECKPOINT.unlink()
    assert "weights but no checkpoint" in main.error(*TRAIN, "--out", "run", "--resume")


def test_an_overwritten_runs_checkpoint_is_never_resumed(main):
    main(*TRAIN, "--out", "run")
    main.error(*TRAIN, "--lr", 1e30, "--out", "run", "--overwrite")
    assert notices(main(*TRAIN, "--seed", 2, "--out", "run", "--resume"), "starts afresh")
    assert Path("run/replaced-checkpoint.safetensors").exists()


@pytest.mark.parametrize("time", ["90", "1.5h", "20m", "1:30:00", "2-0:00:00"])
def test_a_generous_time_limit_changes_nothing(main, time):
    assert "test accuracy" in main(*TRAIN, "--epochs", 1, "--timers", "off", "--max-time", time).stdout


@pytest.mark.parametrize(
    "options",
    [
        ["--max-time", "1:30"],
        ["--max-time", 0],
        ["--resume"],
        ["--resume", "--overwrite", "--out", "a"],
        ["--batch", 2, "--batch-per-device", 2],
    ],
)
def test_contradictions_are_wrong_command_lines(main, options):
    assert options[0] in main.error(*TRAIN, *options, status=2)


def test_mlperf_lines_frame_the_run(main):
    small = ["--set=size=3", "--set=width=1", "--data", "synthetic", "--target", 10, "--batch-per-device", 64]
    printed = main("train", "cosmoflow", *small, "--devices", 2, "--mlperf-log").stdout
    lines = [json.loads(line.split(" ", 1)[1]) for line in printed.splitlines() if line.startswith(":::MLLOG ")]
    values = {line["key"]: line["value"] for line in lines}
    assert lines[0]["key"] == "init_start" and list(values)[-5:] == [
        "run_start",
        "epoch_start",
        "eval_error",
        "epoch_stop",
        "run_stop",
    ]
    assert (values["global_batch_size"], values["opt_base_learning_rate"]) == (128, 0.002)
    assert lines[-1]["metadata"] == {"status": "success"}
