"""A step is queued on one stream, replayed as a graph, and waited for once."""

import numpy as np
import pytest

from counts import totals
from peer import catalogue, recording
from runs import RESTLESS
from support import DATA, TWIN, events, quick_if, weights_bytes, write_arrays, write_digits

STANDARD = {"PRAGMANET_GPU_LAUNCH": "standard"}
BATCH, STEPS = 4, 4
MODELS = [*catalogue.FOR_TESTS, "pmam23", "mnist-fast", "crescendonet-imagenet"]


def model_with_data(model):
    """Its arguments at a small size, with its dropout and drop-path. The data is put in data/."""
    settings = {key: value for key, value in catalogue.FOR_TESTS.get(model, {}).items() if "drop" not in key}
    random = np.random.RandomState(1)
    if model in catalogue.FOR_TESTS:
        data = next(iter(recording.load(DATA / f"pytorch/{model}.safetensors"))).problem.data
        write_arrays("data", *data.draw(BATCH * STEPS, random))
    else:
        shape = (28, 28)
        if model == "crescendonet-imagenet":
            settings, shape = {"width": 2, "head": 12, "size": 35}, (40, 40, 3)
        write_arrays("data", random.randint(0, 256, (BATCH * STEPS, *shape), np.uint8), np.arange(BATCH * STEPS) % 2)
    return catalogue.model_arguments(model, settings)


def last_step(program, model, *options):
    train = ["train", *model_with_data(model), "--data", "data", "--epochs", 1, "--batch", BATCH, "--validation", 0]
    return totals(program(*train, "--lr", 1e-5, "--timers", "off", "--profile-steps", f"{STEPS - 1}:{STEPS}", *options))


@pytest.mark.parametrize(
    ("model", "program", "devices", "precision"),
    [
        quick_if(
            model in ("twin", "lstm", "resnet18") and devices == 2 and precision == "tf32",
            model,
            program,
            devices,
            precision,
        )
        for model in MODELS
        for program in ("main", "main-cudnn")
        for devices in (1, 2)
        for precision in ("fp32", "tf32", "bf16")
    ],
)
def test_a_step_waits_once_on_each_device_and_allocates_nothing(simulated, model, program, devices, precision):
    on_cards = simulated(program, devices, counts="profiled")
    step = last_step(on_cards, model, "--devices", devices, "--precision", precision)
    assert (step["waits"], step["device allocations"]) == (devices, 0)


@pytest.mark.parametrize("program", ["main", "main-cudnn"])
def test_all_but_the_gather_is_replayed(simulated, program):
    step = last_step(simulated(program, counts="profiled"), "twin")
    assert step["graphs launched"] == 1 and step["kernels launched one by one"] <= 2 < step["launches"]


@pytest.mark.parametrize(
    ("program", "model", "options"),
    [
        quick_if(True, "main", [RESTLESS], ["--devices", 2]),
        quick_if(True, "main-cudnn", [RESTLESS], ["--deterministic"]),
        quick_if(True, "main", [RESTLESS], ["--stream"]),
        quick_if(False, "main", [RESTLESS], ["--backend", "loops"]),
        quick_if(
            False, "main", ["crescendonet", "--set=width=2", "--set=head=12", "--set=size=12", "--set=channels=1"], []
        ),
    ],
)
def test_replayed_steps_give_the_bits_of_the_runtimes_own_launches(gpu, program, model, options):
    """Dropout, crops, drop-path, Adam and a schedule all change from step to step, and the last batch is smaller."""
    write_digits("data", (12, 10 if model == [RESTLESS] else 12), train=26, test=4)
    train = ["train", *model, "--data", "data", "--epochs", 2, "--batch", 6, "--lr", 0.001, "--timers", "off", *options]
    gpu(program, 2)(*train, "--out", "queued")
    gpu(program, 2)(*train, "--out", "standard", env=STANDARD)
    assert [events(run, "run")[0]["launch"] for run in ("queued", "standard")] == ["queued", "standard"]
    assert weights_bytes("queued") == weights_bytes("standard")


def test_info_says_who_launches_and_why(gpu):
    assert "launches: queued\n" in gpu()("info").stdout
    assert "launches: standard, since PRAGMANET_GPU_LAUNCH" in gpu()("info", env=STANDARD).stdout
    assert "launches: standard, since OMP_NUM_TEAMS" in gpu()("info", env={"OMP_NUM_TEAMS": "7"}).stdout
    assert "must be queued or standard" in gpu().error("info", env={"PRAGMANET_GPU_LAUNCH": "fast"})


def test_each_row_has_the_cards_time_within_the_hosts(gpu):
    kernels = gpu().json("bench", TWIN, "--steps", 1)["kernels"]
    assert kernels and all(0 < kernel["device_ms"] <= kernel["ms"] for kernel in kernels)
