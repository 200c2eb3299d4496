"""Tiles are timed once, and then every device, rank and later run keeps to the choices."""

import json
import os
from pathlib import Path

import pytest

from runs import as_ranks
from support import TWIN, events, notices, weights_bytes, write_file

TRAIN = ["train", TWIN, "--batch", 30, "--timers", "off", "--precision", "tf32"]


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, in_empty_folder):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))


def cache():
    [file] = Path(os.environ["XDG_CACHE_HOME"]).glob("pragmanet/tiles-*.json")
    return file


def tiles(run):
    return events(run, "run")[0]["tiles"]


def plant(choice):
    planted = dict.fromkeys(json.loads(cache().read_text()), choice)
    cache().write_text(json.dumps(planted))
    return planted


def test_a_later_run_takes_the_cached_choices_and_a_resumed_one_its_own(gpu, digits):
    train = [*TRAIN, "--data", digits, "--epochs", 2]
    gpu(tune="on")(*train, "--out", "first")
    assert tiles("first") == json.loads(cache().read_text()) != {}

    planted = plant("128 x 32 / 1")
    gpu(tune="on")(*train, "--out", "whole")
    gpu(tune="on")(*train, "--out", "parts", "--max-time", 0.001)
    assert tiles("whole") == planted
    plant("128 x 128 / 1")
    gpu(tune="on")(*train, "--out", "parts", "--resume")
    assert events("parts", "resume")[0]["tiles"] == planted and weights_bytes("parts") == weights_bytes("whole")


@pytest.mark.slow
def test_ranks_take_the_roots_choices(gpu, digits):
    Path("model.yaml").write_text(
        "input: {channels: 1, height: 12, width: 10}\nclasses: 10\nlayers:\n"
        "  - {name: wide, type: dense, outputs: 2000}\n  - {name: scores, type: dense, outputs: 10}\n"
        "  - {name: loss, type: softmax}\n"
    )
    train = ["train", "model.yaml", "--data", digits, "--batch", 30, "--epochs", 1, "--timers", "off"]
    gpu(devices=2, tune="on")(*train, "--devices", 2, "--out", "timed")
    # Other chunks than the rule's add up in another order.
    choices = {name: "64 x 64 / 3" if "x 2000 " in name[-15:] else "64 x 64 / 1" for name in tiles("timed")}
    assert "64 x 64 / 3" in choices.values()
    cache().write_text(json.dumps(choices))
    gpu(devices=2, tune="on")(*train, "--devices", 2, "--out", "devices")
    as_ranks(2, gpu(devices=2, tune="on"))(*train, "--reduce", "mpi", "--out", "ranks")
    assert tiles("ranks") == choices and weights_bytes("ranks") == weights_bytes("devices")


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["{", '{"a": 1}', None])
def test_a_damaged_cache_is_timed_again(gpu, digits, damage):
    gpu(tune="on")(*TRAIN, "--data", digits, "--out", "first")
    cache().write_text(damage or json.dumps(plant("999 x 1 / 0")))
    gpu(tune="on")(*TRAIN, "--data", digits, "--out", "second")
    assert tiles("second").keys() == tiles("first").keys() and tiles("second") == json.loads(cache().read_text())


def test_a_rule_decides_where_choices_cannot_be_kept(gpu, digits):
    gpu(tune="on")(*TRAIN, "--data", digits, "--out", "asked", "--deterministic")
    write_file("cache", "a file, where a folder should be")
    done = gpu(tune="on")(*TRAIN, "--data", digits, "--out", "forced")
    assert notices(done, "a rule chooses") and tiles("forced") == tiles("asked")
