"""The five-number command and its log."""

import re
from pathlib import Path

import pytest

from support import DATA, events, needs_fashion, notices, weights_bytes, write_pictures


def without_figures(log):
    return re.sub(r"(?m)(?<=[:=] )\d+\.\d{6}$", "T", log)


def times(log, label):
    return [float(time) for time in re.findall(rf"(?m)^{label} epoch# .*: (.*)$", log)]


def test_log_has_the_published_layout(main):
    write_pictures("MNIST/train", list("0123456789"), 2, (28, 28))
    write_pictures("MNIST/test", list("0123456789"), 1, (28, 28))
    *log, last = main(20, 10, 1, 1, 1).stdout.splitlines(keepends=True)
    assert without_figures("".join(log)) == without_figures((DATA / "experiment.log").read_text())
    assert "decay: 0.000100\n" in "".join(log)
    assert re.fullmatch(
        r"device: host \(.+\), back end: tuned \(\w+\), precision: fp32, threads: \d+, data: .*\n", last
    )


def test_totals_are_the_sums_of_their_layers_and_fit_in_the_step(main, mnist):
    log = main(60, 20, 3, 1, 1).stdout
    for phase in ("forward", "backward", "update"):
        assert sum(times(log, rf"\w+ +{phase}")) == pytest.approx(sum(times(log, phase)), abs=1e-4)
    for *phases, total in zip(*(times(log, x) for x in ("forward", "backward", "update", "total_batch")), strict=True):
        assert 0 < sum(phases) <= total
    assert re.findall(r"conv_bwd_data: (.*)\nconv1 ", log) == ["0.000000"] * 3


def test_makes_exactly_the_batches_asked_for(main, mnist):
    log = main(53, 11, 5, 2, 1, "--out", "run").stdout
    steps = events("run", "step")
    assert [step["images"] for step in steps] == [11, 11, 11, 10, 10] * 2
    mean = sum(step["loss"] * step["images"] for step in steps[:5]) / 53
    assert float(re.search(r"error = (.*)", log)[1]) == pytest.approx(mean, abs=1e-6)
    assert float(re.search(r"ratio: (.*)", log)[1]) == pytest.approx(events("run", "test")[0]["accuracy"], abs=1e-6)


def test_each_device_prints_its_whole_block_with_a_reduction(main, mnist):
    log = main(14, 10, 2, 1, 3, env={"OMP_NUM_THREADS": "2"}).stdout
    places = re.findall(r"batch# (\d) device# (\d)", log)
    assert places == [(batch, device) for batch in "01" for device in "012" for _ in range(26)]
    assert len(re.findall(r"(?m)^backward .*\nreduce epoch# .*\nconv1     update ", log)) == 6
    assert "as 3 replicas in turn" in log.splitlines()[-1]


@pytest.mark.parametrize("backend", ["tuned", "loops"])
def test_replicas_with_a_thread_each_run_at_once_and_give_the_same_bits(main, mnist, backend):
    for threads, how in [(1, "in turn"), (2, "at once"), (5, "at once")]:
        log = main(14, 10, 2, 1, 2, "--backend", backend, "--out", threads, env={"OMP_NUM_THREADS": str(threads)})
        assert f"as 2 replicas {how}" in log.stdout.splitlines()[-1]
    assert weights_bytes("1") == weights_bytes("2") == weights_bytes("5")


def test_replicas_run_in_turn_if_the_user_binds_the_threads(main, mnist):
    log = main(14, 10, 2, 1, 2, env={"OMP_NUM_THREADS": "2", "OMP_PROC_BIND": "close"}).stdout
    assert "as 2 replicas in turn" in log.splitlines()[-1]


def test_a_fused_update_is_on_the_update_line_alone(main, mnist):
    log = main(10, 10, 1, 1, 1, "--fuse", "on").stdout
    assert times(log, r"\w+ +update") == [0] * 5
    assert times(log, "update")[0] > 0


def test_without_timers_only_whole_steps_have_a_time(main, mnist):
    done = main(10, 10, 1, 1, 1, "--timers", "off")
    assert set(times(done.stdout, r"(?:\w+ +)?(?:forward|backward|update)")) == {0}
    assert times(done.stdout, "total_batch")[0] > 0
    assert notices(done, "--timers off")


@needs_fashion
def test_with_no_data_it_uses_fashion_mnist_and_says_so(main):
    Path("MNIST").mkdir()
    done = main(10, 10, 1, 1, 1)
    assert len(notices(done, "Fashion-MNIST")) == 1
    assert "data: Fashion-MNIST" in done.stdout.splitlines()[-1]
    assert re.search(r"training datasets: .*fashion-mnist", done.stdout)


def test_no_arguments_print_the_usage(main):
    done = main.attempt()
    assert done.returncode == 2
    assert "TRAIN TEST BATCHES EPOCHS DEVICES" in done.stderr


@pytest.mark.parametrize("bad", ["0", "-3", "1.5", "12abc", "0x10", "99999999999999999999"])
@pytest.mark.parametrize(("place", "name"), list(enumerate(["TRAIN", "TEST", "BATCHES", "EPOCHS", "DEVICES"])))
def test_a_bad_count_is_named(main, bad, place, name):
    counts = [10, 10, 1, 1, 1]
    counts[place] = bad
    assert re.search(f"{name} must be a whole number .* not '{bad}'", main.error(*counts, status=2))


def test_a_leading_zero_is_not_octal(main, mnist):
    assert "number of training images: 10," in main("010", 10, 1, 1, 1).stdout


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ((61, 10, 1, 1, 1), 1, "61 samples were asked for, but MNIST/train-images-idx3-ubyte holds only 60"),
        ((10, 21, 1, 1, 1), 1, "21 samples were asked for, but MNIST/t10k-images-idx3-ubyte holds only 20"),
        ((10, 10, 11, 1, 1), 2, "10 training images cannot fill 11 batches"),
        ((10, 10, 3, 1, 4), 2, "4 devices cannot share a batch of 3 images"),
        ((10, 10, 1, 1), 2, "DEVICES is required"),
        ((10, 10, 1, 1, 1, 1), 2, "not expected"),
        (("many", 10, 1, 1, 1), 2, "'many' is neither a number of training images nor a command"),
        (("trian", "pmam23"), 2, "did you mean 'train'?"),
        ((10, 10, 1, 1, 1, "--lr", "0,01"), 2, "--lr must be a number"),
        ((10, 10, 1, 1, 1, "--lr", "nan"), 2, "--lr must be a number"),
        ((10, 10, 1, 1, 1, "--sead", "3"), 2, "the nearest is --seed"),
        ((10, 10, 1, 1, 1, "--backend", "mkl"), 2, "one of loops, tuned, not 'mkl'"),
        ((10, 10, 1, 1, 1, "--precision", "tf32"), 1, "use --precision fp32"),
    ],
)
def test_an_impossible_run_is_refused_and_leaves_nothing(main, mnist, arguments, status, cause):
    assert cause in main.error(*arguments, status=status)
    assert not Path("runs").exists()
