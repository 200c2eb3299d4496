"""Gradients between the GPUs of several ranks."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from runs import as_ranks, with_own_data, write_copies_with_a_late_fault
from support import TWIN, assert_agrees_with_pytorch, events, notices, probed


@pytest.fixture
def ranks(gpu):
    """ranks(count, cards) all see so many cards, and have NCCL."""
    if problem := probed("nccl", "NCCL_PROBLEM"):
        pytest.skip(problem)
    return lambda count, cards, program="main": as_ranks(count, gpu(program, cards, vendor=True))


@pytest.mark.parametrize(("count", "devices", "program"), [(2, 1, "main"), (3, 1, "main-cudnn"), (2, 2, "main")])
def test_nccl_agrees_with_pytorch(ranks, count, devices, program):
    assert_agrees_with_pytorch(ranks(count, count * devices, program), "--on", "gpu", "--devices", devices)
    assert events("seed-1/run", "run")[0]["reduce"] == "nccl"


@pytest.mark.parametrize("link", ["nccl", "mpi"])
def test_buckets_wait_for_kernels_that_are_only_queued(ranks, main, mnist, link):
    experiment = [5, 10, 1, 1, 1, "--lr", 0.01, "--timers", "off"]
    main(*experiment, "--lr", 0, "--out", "first")
    main(*experiment, "--out", "cpu")
    assert f"2 ranks over {link}" in ranks(2, 2, "main-cudnn")(*experiment, "--reduce", link, "--out", "gpu").stdout
    first, on_cpu, on_gpu = (load_file(f"{run}/model.safetensors") for run in ("first", "cpu", "gpu"))
    for name in first:
        assert np.linalg.norm(on_gpu[name] - on_cpu[name]) <= 1e-3 * np.linalg.norm(on_cpu[name] - first[name]), name


def test_each_rank_takes_a_card_and_says_so(ranks, digits):
    done = ranks(2, 2)("train", TWIN, "--data", digits, "--timers", "off")
    assert "GPU 1 (" in notices(done, "rank 1 is on")[0] and notices(done, "NCCL sums")


def test_ranks_that_share_a_card_do_without_nccl(ranks, digits):
    program, one_card = ranks(2, 1), {"CUDA_VISIBLE_DEVICES": "0"}
    train = ["train", TWIN, "--data", digits, "--timers", "off"]
    assert (
        "through pinned host memory, since ranks share the GPU" in notices(program(*train, env=one_card), "MPI sums")[0]
    )
    assert "but ranks share the GPU" in program.error(*train, "--reduce", "nccl", env=one_card)


def test_a_failure_on_one_rank_ends_one_that_waits_in_nccl(ranks, gpu):
    spoilt = write_copies_with_a_late_fault()
    program = with_own_data(gpu("main", 2, vendor=True), "first", "second")
    error = program.error("train", TWIN, "--stream", "--no-shuffle", "--batch", 10, "--reduce", "nccl")
    assert error.startswith("error: rank 1 on ") and str(spoilt) in error
