"""What the kernels ask of a GPU, as the simulator counts it."""

import json
import re
from collections import Counter

import pytest

from support import TWIN, write_digits, write_model


def kernel_rows(done):
    """(launches, share of sectors used, shared-memory cycles, name)"""
    return re.findall(r"(?m)^\w+: +(\d+) +\d+ +\d+ +(\S+) +(\S+)  (.*)$", done.stderr)


def totals(done):
    found = Counter(launches=sum(int(row[0]) for row in kernel_rows(done)))
    for name, calls, size in re.findall(r"(?m)^\w+: (device allocations|copies .*): (\d+), (\d+) bytes$", done.stderr):
        found[name], found[f"bytes of {name}"] = int(calls), int(size)
    return found


def one_more_step(program, *options):
    """The cost of the second step in an epoch."""
    one, two = (
        totals(
            program("train", "pmam23", "--data", "data", "--epochs", 1, "--batch", batch, "--timers", "off", *options)
        )
        for batch in (8, 4)
    )
    return {name: two[name] - one[name] for name in two}


def test_a_step_allocates_nothing_copies_little_and_launches_at_most_25_kernels(simulated, tmp_path):
    write_digits(tmp_path / "data", (28, 28), train=8, test=4)
    step = one_more_step(simulated(stats=True))
    assert step["device allocations"] == 0
    assert step["bytes of copies to a device"] + step["bytes of copies to the host"] < 1024
    assert 0 < step["launches"] <= 25


def test_gradients_travel_between_devices_and_not_through_the_host(simulated, tmp_path):
    write_digits(tmp_path / "data", (28, 28), train=8, test=4)
    step = one_more_step(simulated(devices=4, stats=True), "--devices", 4)
    assert step["bytes of copies to a device"] + step["bytes of copies to the host"] < 4 * 1024
    # Each device fetches a quarter of four gradients, and then three of the four sums.
    assert step["bytes of copies among devices"] == pytest.approx(7 * 4 * 4301094, rel=1e-3)


# A layer comes first so that the next has a data gradient, and pooling shrinks what is left. Neither is a tile.
LAYERS = {
    "conv2": ((1, 15, 15), 32, "type: conv, filters: 64, size: 3, padding: 1", ["name: rest, type: maxpool, size: 15"]),
    "connect1": ((1, 8, 8), 64, "type: dense, outputs: 1024", []),
}


@pytest.mark.parametrize("precision", ["fp32", "tf32"])
@pytest.mark.parametrize("layer", LAYERS)
def test_tiles_use_whole_sectors_and_avoid_bank_conflicts(simulated, tmp_path, layer, precision):
    shape, channels, description, rest = LAYERS[layer]
    first = f"name: first, type: conv, filters: {channels}, size: 1"
    model = write_model([first, f"name: {layer}, {description}, activation: relu", *rest], shape, classes=None)
    write_digits(tmp_path / "data", shape[1:], train=128, test=1, classes=2)
    done = simulated(stats=True)(
        "train", model, "--data", "data", "--batch", 128, "--timers", "off", "--fuse", "off", "--precision", precision
    )
    tiles = [row for row in kernel_rows(done) if "multiply_tiles" in row[3]]
    print(*tiles, sep="\n")
    assert len({re.search(r"ProductPass\)(\d)", name)[1] for *_, name in tiles}) == 3
    for _, sectors, cycles, name in tiles:
        assert float(sectors.rstrip("%")) >= 90 and float(cycles) <= 1.1, name


def test_every_kernel_launches_in_spmd_mode(simulated):
    done = simulated()("check", "--on", "gpu", "--quick", "--backend", "tuned", env={"LIBOMPTARGET_INFO": "16"})
    modes = dict(re.findall(r"Launching kernel (\S+) with .* in (\S+) mode", done.stderr))
    assert sum("multiply_tiles" in name for name in modes) == 36
    assert {mode for name, mode in modes.items() if "3gpu" in name} == {"SPMD"}


def test_the_bytes_that_bench_reports_are_those_that_the_driver_copies(simulated):
    few, many = (
        simulated(stats=True)("bench", TWIN, "--map", "per-kernel", "--timers", "off", "--json", "--steps", steps)
        for steps in (1, 2)
    )
    copied = sum(
        totals(many)[key] - totals(few)[key] for key in ("bytes of copies to a device", "bytes of copies to the host")
    )
    assert copied == json.loads(few.stdout)["bytes_moved"] - 512  # The losses are already on the host.


def test_bench_times_nothing_but_steady_steps(simulated):
    few, many = (totals(simulated(stats=True)("bench", TWIN, "--timers", "off", "--steps", steps)) for steps in (1, 3))
    assert few["device allocations"] == many["device allocations"]
