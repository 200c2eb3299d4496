"""Several processes under mpirun."""

import csv
import json
import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from runs import (
    RESTLESS,
    as_ranks,
    assert_same_run,
    is_gone,
    mpirun,
    ranks_of,
    started,
    steps_logged,
    wait_until,
    with_own_data,
    write_copies_with_a_late_fault,
)
from support import (
    ROOT,
    TWIN,
    Program,
    assert_agrees_with_pytorch,
    events,
    make_digits,
    notices,
    probed,
    write_arrays,
    write_digits,
)

TRAIN = ["train", TWIN, "--data", "digits", "--timers", "off"]

pytestmark = pytest.mark.usefixtures("digits")


def assert_close(run, other):
    ours, theirs = (load_file(f"{folder}/model.safetensors") for folder in (run, other))
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], atol=2e-6, err_msg=name)
    for kind in ("step", "test"):
        losses = [[event["loss"] for event in events(folder, kind)] for folder in (run, other)]
        assert losses[0] == pytest.approx(losses[1], abs=1e-5)


@pytest.mark.parametrize(("ranks", "devices"), [(2, 1), (3, 1), (4, 1), (2, 2)])
def test_ranks_agree_with_pytorch_on_uneven_shares(main, ranks, devices):
    assert_agrees_with_pytorch(as_ranks(ranks, main), "--devices", devices)


def test_ranks_with_offload_devices_take_their_own_and_agree(main):
    if problem := probed("x86", "X86_PROBLEM"):
        pytest.skip(problem)
    program = as_ranks(2, Program(ROOT / "main-host-offload"))
    assert_agrees_with_pytorch(program, "--devices", 2)
    assert re.search(
        r"offload device 2 .*offload device 3 ", notices(program(*TRAIN, "--devices", 2), "rank 1 is on")[0]
    )


def test_two_ranks_give_the_bits_of_two_devices_with_batch_norm_dropout_and_crops(main):
    train = ["train", RESTLESS, "--data", "digits", "--path-wise", "--timers", "off"]
    main(*train, "--devices", 2, "--out", "devices")
    as_ranks(2, main)(*train, "--stream", "--out", "ranks")
    assert_same_run("ranks", "devices")


def test_the_experiment_sums_several_buckets_and_logs_every_device_once(main, mnist):
    main(23, 10, 2, 1, 1, "--lr", 0.01, "--out", "alone")
    log = as_ranks(3, main)(23, 10, 2, 1, 1, "--lr", 0.01, "--out", "ranks").stdout
    assert_close("ranks", "alone")
    assert re.findall(r"total_batch epoch# 0 batch# 1 device# (\d)", log) == ["0", "1", "2"]
    assert log.count("ratio: ") == 1 and "number of devices:3" in log and "3 ranks over mpi" in log


def test_a_rank_with_no_share_of_the_last_batch_adds_zero(main):
    train = [*TRAIN, "--data", write_digits(Path("nine"), (12, 10), train=9, test=1, classes=3), "--epochs", 2]
    main(*train, "--batch", 8, "--out", "alone")
    as_ranks(2, main)(*train, "--batch-per-device", 4, "--out", "ranks")
    assert_close("ranks", "alone")


def test_evaluation_counts_each_sample_once(main):
    main(*TRAIN, "--out", "run")
    write_arrays("seven", *make_digits(7, (12, 10)))
    results = [as_ranks(ranks, main).json("eval", "run", "--data", "seven") for ranks in (1, 2, 3)]
    assert len({json.dumps([result[key] for key in ("images", "loss", "confusion")]) for result in results}) == 1
    assert results[0]["images"] == np.sum(results[0]["confusion"]) == 7
    assert (
        as_ranks(3, main)("predict", "run", "seven/x_test.npy").stdout
        == main("predict", "run", "seven/x_test.npy").stdout
    )


def test_the_rate_follows_a_batch_that_follows_the_job(main):
    recipe = ["--batch-per-device", 3, "--lr", 0.01, "--lr-batch", 4, "--schedule", "constant"]
    as_ranks(2, main)(*TRAIN, "--devices", 2, *recipe, "--out", "run")
    assert events("run", "run")[0]["lr"] == pytest.approx(0.03)
    assert (events("run", "step")[0]["images"], events("run", "step")[0]["lr"]) == (12, pytest.approx(0.03))


def test_a_run_resumes_on_another_number_of_ranks_with_its_batch(main):
    train = [*TRAIN, "--epochs", 2, "--batch-per-device", 6]
    main(*train, "--devices", 2, "--out", "alone")
    as_ranks(2, main)(*train, "--max-time", 0.001, "--out", "run")
    assert notices(as_ranks(3, main)(*train, "--out", "run", "--resume"), "the batch stays at the checkpoint's 12")
    assert_close("run", "alone")


def test_timers_and_the_trace_cover_every_rank_and_bucket(main, mnist):
    printed = as_ranks(2, main)(
        "train", "pmam23", "--batch", 20, "--epochs", 1, "--out", "run", "--trace", "trace.json"
    ).stdout
    assert (
        sum(map(int, re.findall(r"(?m)^[01] +[\d.]+ +(\d)$", printed))) == 2
    )  # Somebody is slowest in each steady step.
    rows = list(csv.DictReader(Path("run/timers.csv").read_text().splitlines()))
    assert {(row["rank"], row["device"], row["backend"]) for row in rows if row["pass"] == "reduce"} == {
        ("0", "0", "mpi"),
        ("1", "1", "mpi"),
    }
    spans = [event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    for rank in (0, 1):
        names = [span["name"] for span in spans if span["pid"] == rank]
        assert [
            names.count(name) for name in ("conv1+pool1 weight_gradient", "wait for the ranks", "sum over the ranks")
        ] == [3, 3, 15]


def test_bench_prints_one_result_for_the_whole_job(main):
    result = as_ranks(2, main).json("bench", TWIN, "--batch-per-device", 3, "--backend", "tuned,loops")
    assert (result["batch"], result["ranks"], len(result["devices"]), len(result["waits"])) == (6, 2, 2, 2)


def test_ranks_share_out_the_hosts_processors(main, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert as_ranks(2, main).json("bench", TWIN, "--steps", 1)["threads"] == max(len(os.sched_getaffinity(0)) // 2, 1)


def test_threads_confined_by_mpirun_get_a_warning(main):
    bound = Program(*mpirun("--bind-to", "hwthread", "-np", 1), *main.command)
    assert notices(bound("info", env={"OMP_NUM_THREADS": "4"}), "--bind-to none")


def test_without_a_launcher_mpi_is_not_even_loaded(main):
    batch_script = {"LD_DEBUG": "files", "SLURM_PROCID": "0", "SLURM_NTASKS": "4"}
    assert "libmpi" not in main(*TRAIN, env=batch_script).stderr


@pytest.mark.other_build
def test_a_build_without_mpi_refuses_to_run_as_copies():
    program = as_ranks(2, Program(ROOT / "build/sanitize/main-omp-cpu"))
    assert "built without MPI" in program.error(*TRAIN, "--out", "run") and not Path("run").exists()


def test_an_error_on_all_ranks_is_printed_once(main):
    assert as_ranks(3, main).error(*TRAIN, "--data", "absent") == "error: the data folder absent does not exist"
    assert "3 devices cannot share" in as_ranks(3, main).error(*TRAIN, "--batch", 2, status=2)


def test_a_bad_file_on_some_ranks_ends_all_and_names_the_first(main):
    assert re.match(
        r"error: rank 1 on \S+: the data folder absent", with_own_data(main, "digits", "absent", "absent").error(*TRAIN)
    )


def test_ranks_with_different_data_are_refused(main):
    write_digits(Path("fewer"), (12, 10), train=59)
    assert re.search(
        r"rank 1 is not like rank 0: .*samples is 59, not 60", with_own_data(main, "digits", "fewer").error(*TRAIN)
    )


def test_ranks_whose_data_differs_in_one_pixel_are_refused(main):
    x, y = make_digits(20, (12, 10))
    write_arrays("fresh", x, y)
    x[-1, 0, 0] += 1
    write_arrays("stale", x, y)
    assert "the training set's checksum" in with_own_data(main, "fresh", "stale").error(*TRAIN)


def test_a_rank_streams_only_its_own_samples_and_a_bad_one_ends_all_in_mid_step(main):
    spoilt = write_copies_with_a_late_fault()
    train = [*TRAIN, "--stream", "--no-shuffle", "--batch", 10, "--schedule", "constant", "--out", "run", "--resume"]
    with_own_data(main, "first", "first")(*train, "--epochs", 1)
    before = Path("run/checkpoint.safetensors").read_bytes()
    error = with_own_data(main, "first", "second").error(*train, "--epochs", 2)
    assert re.match(rf"error: rank 1 on \S+: {spoilt}", error)
    assert Path("run/checkpoint.safetensors").read_bytes() == before


def test_a_loss_that_is_not_finite_names_its_rank(main):
    x, y = make_digits(20, (12, 10))
    x = x / 255
    x[-1] = 3e38
    error = as_ranks(2, main).error(
        *TRAIN, "--data", write_arrays("data", x, y), "--no-shuffle", "--batch", 10, "--scale", 1
    )
    assert "not finite on rank 1 at step 1" in error


@pytest.mark.parametrize("name", ["SIGKILL", "SIGUSR1"])
def test_a_signal_to_one_rank_ends_all_and_the_run_goes_on_exactly(main, name):
    train = ["train", RESTLESS, "--data", "digits", "--schedule", "constant", "--timers", "off"]
    with started(as_ranks(2, main), *train, "--epochs", 10**6, "--out", "run") as launcher:
        wait_until(lambda: steps_logged("run") > 12)
        ranks = ranks_of(launcher)
        os.kill(ranks[1], getattr(signal, name))
        assert (launcher.wait(60) == 0) == (name == "SIGUSR1")
        wait_until(lambda: is_gone(ranks[0]))
    train += ["--epochs", steps_logged("run") // 9 + 2]
    assert notices(as_ranks(2, main)(*train, "--out", "run", "--resume"), "resuming after")
    main(*train, "--devices", 2, "--out", "whole")
    assert_same_run("run", "whole")
