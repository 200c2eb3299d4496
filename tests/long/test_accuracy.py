"""The networks learn."""

import gzip

import numpy as np
import pytest

from support import FASHION, events, needs_fashion, peak_megabytes, write_file
from tfrecord import record


@needs_fashion
def test_the_built_in_recipe_reaches_ninety_percent_on_fashion_mnist(main):
    main("train", "pmam23", "--data", FASHION, "--out", "run")
    assert events("run", "test")[0]["accuracy"] >= 0.9


@needs_fashion
@pytest.mark.parametrize(
    "model",
    ["resnet18 --set=width=32 --lr=0.1 --decay=0.0005 --epochs=6", "crescendonet --set=width=8 --lr=0.05 --epochs=5"],
)
def test_a_narrow_network_passes_ninety_percent_on_fashion_mnist(main, model):
    recipe = ["--batch", 128, "--schedule", "one-cycle", "--no-augment"]
    main("train", *model.split(), "--set=size=28", "--set=channels=1", *recipe, "--data", FASHION, "--out", "run")
    assert events("run", "test")[0]["accuracy"] > 0.9


def write_universes(folder, count, size, random):
    """Each of four channels has counts whose density follows one of the targets. Returns the last."""
    for number in range(count):
        targets = random.uniform(-1, 1, 4)
        counts = random.poisson(np.exp(targets), (size, size, size, 4)).astype("<i2")
        write_file(f"{folder}/{number:03}.tfrecord", gzip.compress(record(x=counts.tobytes(), y=targets), 1))
    return counts


def test_cosmoflow_learns_densities_from_gzip_records(main):
    random = np.random.RandomState(0)
    write_universes("data/train", 256, 32, random)
    write_universes("data/val", 32, 32, random)
    small = ["--set=size=32", "--set=width=8", "--set=dropout=0"]
    main("train", "cosmoflow", *small, "--data", "data", "--epochs", 30, "--lr", 0.01, "--target", 0.05, "--out", "run")
    assert events("run", "test")[0]["mae"] <= 0.05  # Guessing gives 0.5.


def test_cosmoflow_reads_its_real_layout_at_full_size_in_under_2_gb(main):
    random = np.random.RandomState(0)
    write_universes("data/train", 2, 128, random)
    np.save("same.npy", write_universes("data/validation", 1, 128, random)[None])
    train = ["train", "cosmoflow", "--data", "data", "--stream", "--epochs", 1, "--batch", 1, "--out", "run"]
    assert peak_megabytes(main, *train) < 2000
    from_record, from_array = (
        main.json("predict", "run", path) for path in ("data/validation/000.tfrecord", "same.npy")
    )
    assert from_record["outputs"] == from_array["outputs"]


def test_the_lstm_remembers_a_token_for_fifty_steps(main):
    random = np.random.RandomState(0)
    for split, count in (("train", 4000), ("test", 500)):
        rows = [(label, random.randint(2, 10, 50)) for label in random.randint(0, 2, count)]
        write_file(f"data/{split}.tokens", "".join(f"{a}\t{a} {' '.join(map(str, noise))}\n" for a, noise in rows))
    small = ["--set=width=32", "--set=length=51", "--set=vocabulary=10", "--set=embedding=8"]
    main(
        "train",
        "lstm",
        *small,
        "--data",
        "data",
        "--epochs",
        60,
        "--batch",
        32,
        "--decay",
        0,
        "--target",
        1,
        "--out",
        "run",
    )
    assert events("run", "test")[0]["accuracy"] == 1
