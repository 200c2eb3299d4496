"""What the kernels ask of a GPU, as the simulator counts it."""

import json
import re

import pytest

from counts import kernel_rows, totals
from support import TWIN, write_digits, write_model


def second_step(program, batch, *options):
    write_digits("data", (28, 28), train=2 * batch, test=1)
    train = ["train", "pmam23", "--data", "data", "--epochs", 1, "--batch", batch, "--timers", "off"]
    return totals(program(*train, "--profile-steps", "1:2", *options))


def test_a_step_allocates_nothing_copies_little_and_launches_at_most_25_kernels(simulated):
    step = second_step(simulated(counts="profiled"), 4)
    assert step["device allocations"] == 0
    assert step["bytes of copies to a device"] + step["bytes of copies to the host"] < 1024
    assert 0 < step["launches"] <= 25


@pytest.mark.slow
def test_gradients_travel_between_devices_and_not_through_the_host(simulated):
    step = second_step(simulated(devices=4, counts="profiled"), 4, "--devices", 4)
    assert step["bytes of copies to a device"] + step["bytes of copies to the host"] < 4 * 1024
    # Each device fetches a quarter of four gradients, and then three of the four sums.
    assert step["bytes of copies among devices"] == pytest.approx(7 * 4 * 4301094, rel=1e-3)


def least_bytes(batch, size):
    """Of a step of pmam23 whose activations have that size, if each kernel reads and writes its tensors once, and
    neither a convolution's output nor its gradient is stored."""
    image, pool1, pool2, connect1, weights = 28 * 28, 15 * 15 * 32, 8 * 8 * 64, 1024, 4301094
    pooled1, pooled2 = (size + 1) * pool1, (size + 1) * pool2  # With a byte that names each window's largest.
    forward = 4 * image + pooled1 + size * pool1 + pooled2 + size * (pool2 + connect1)
    backward = 2 * size * (pool2 + connect1) + 2 * (pooled2 + size * pool1) + pooled1 + 4 * image
    narrowing = 4 + size if size < 4 else 0
    return batch * (forward + backward) + (narrowing + 2 * size + 4 + 5 * 4) * weights


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "size"), [("tf32", 4), ("bf16", 2)])
def test_a_step_of_the_papers_network_moves_little_more_than_it_must(simulated, precision, size):
    step = second_step(simulated(counts="profiled"), 1000, "--precision", precision)
    print(step["bytes"], least_bytes(1000, size))
    assert least_bytes(1000, size) <= step["bytes"] <= 1.3 * least_bytes(1000, size)


# A layer comes first so that the next has a data gradient, and pooling shrinks what is left. Neither is a tile.
LAYERS = {
    "conv2": ((1, 15, 15), 32, "type: conv, filters: 64, size: 3, padding: 1", ["name: rest, type: maxpool, size: 15"]),
    "connect1": ((1, 8, 8), 64, "type: dense, outputs: 1024", []),
}


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "tf32", "bf16"])
@pytest.mark.parametrize("layer", LAYERS)
def test_tiles_use_whole_sectors_and_avoid_bank_conflicts(simulated, tmp_path, layer, precision):
    shape, channels, description, rest = LAYERS[layer]
    first = f"name: first, type: conv, filters: {channels}, size: 1"
    model = write_model([first, f"name: {layer}, {description}, activation: relu", *rest], shape, classes=None)
    write_digits(tmp_path / "data", shape[1:], train=128, test=1, classes=2)
    done = simulated(counts="stats")(
        "train", model, "--data", "data", "--batch", 128, "--timers", "off", "--fuse", "off", "--precision", precision
    )
    tiles = [row for row in kernel_rows(done) if "multiply_tiles" in row.kernel]
    print(*tiles, sep="\n")
    assert len({re.search(r"ProductPass\)(\d)", name)[1] for *_, name in tiles}) == 3
    for row in tiles:
        assert float(row.sector_use.rstrip("%")) >= 90 and float(row.shared_cycles) <= 1.1, row.kernel


@pytest.mark.slow
def test_every_kernel_launches_in_spmd_mode(simulated):
    done = simulated()(
        "check",
        "--on",
        "gpu",
        "--quick",
        "--backend",
        "tuned",
        env={"LIBOMPTARGET_INFO": "16", "PRAGMANET_GPU_LAUNCH": "standard"},
    )
    modes = dict(re.findall(r"Launching kernel (\S+) with .* in (\S+) mode", done.stderr))
    assert sum("multiply_tiles" in name for name in modes) == 36
    assert {mode for name, mode in modes.items() if "3gpu" in name} == {"SPMD"}


def test_the_bytes_that_bench_reports_are_those_that_the_driver_copies(simulated):
    few, many = (
        simulated(counts="stats")("bench", TWIN, "--map", "per-kernel", "--timers", "off", "--json", "--steps", steps)
        for steps in (1, 2)
    )
    copied = sum(
        totals(many)[key] - totals(few)[key] for key in ("bytes of copies to a device", "bytes of copies to the host")
    )
    assert copied == json.loads(few.stdout)["bytes_moved"] - 512  # The losses are already on the host.


def test_bench_times_nothing_but_steady_steps(simulated):
    few, many = (
        totals(simulated(counts="stats")("bench", TWIN, "--timers", "off", "--steps", steps)) for steps in (1, 3)
    )
    assert few["device allocations"] == many["device allocations"]
