"""The time to 99% on MNIST, by the recipe of `mnist-fast` on both sides."""

import json
import statistics
import tempfile
import time
from argparse import Namespace
from pathlib import Path

import torch
from safetensors.numpy import save_file
from torch import nn

from peer import agreement, idx, steps
from peer.networks import Network, chain, pictures, relu
from peer.program import output_of

BATCH, RATE, SMOOTHING = 32, 0.06, 0.1
GOAL = 0.99
SEEDS = (1, 2, 3, 4, 5)


def twin() -> Network:
    layers = chain(
        conv1=relu(nn.Conv2d(1, 16, 5)),
        pool1=nn.MaxPool2d(2),
        conv2=relu(nn.Conv2d(16, 32, 3)),
        pool2=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        connect1=relu(nn.LazyLinear(128)),
        connect2=nn.LazyLinear(10),
    )
    return Network(pictures(28, 28, 1, 10), layers, (0.1307, 0.3081))


def ours(arguments: Namespace, weights: agreement.Tensors, seed: int) -> tuple[float, float]:
    """Seconds and accuracy. The seconds are the whole process's, with reading the data and saving."""
    with tempfile.TemporaryDirectory() as folder:
        save_file(weights, f"{folder}/first.safetensors")
        command = [*arguments.program, "train", "mnist-fast", f"--data={arguments.data}", f"--seed={seed}", "--on=cpu"]
        command += [f"--init={folder}/first.safetensors", f"--out={folder}/run", "--timers=off"]
        start = time.perf_counter()
        output_of(command)
        seconds = time.perf_counter() - start
        return seconds, json.loads(Path(folder, "run/metrics.jsonl").read_text().splitlines()[-1])["accuracy"]


def theirs(arguments: Namespace, weights: agreement.Tensors, seed: int, channels_last: bool) -> tuple[float, float]:
    """Its clock starts with the images in memory and normalised."""
    network = twin()
    steps.set_weights(network, weights)
    (x, y), (test_x, test_y) = (
        (
            steps.laid_out(
                network, idx.read(arguments.data, f"{split}-images")[..., None].copy(), channels_last, "cpu"
            ),
            torch.tensor(idx.read(arguments.data, f"{split}-labels")).long(),
        )
        for split in ("train", "t10k")
    )
    optimizer = network.optimizer(network.parameters(), lr=RATE, weight_decay=1e-4, nesterov=True)
    torch.manual_seed(seed)
    start = time.perf_counter()
    batches = torch.randperm(len(x)).split(BATCH)
    rise = len(batches) / 10
    for step, batch in enumerate(batches):
        optimizer.param_groups[0]["lr"] = RATE * min((step + 1) / rise, (len(batches) - step) / (len(batches) - rise))
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(x[batch]), y[batch], label_smoothing=SMOOTHING).backward()
        optimizer.step()
    with torch.no_grad():
        guesses = torch.cat([network(part).argmax(1) for part in test_x.split(250)])
    return time.perf_counter() - start, (guesses == test_y).double().mean().item()


def race(arguments: Namespace) -> None:
    """PyTorch keeps the layout that won on the first seed."""
    print(f"\nmnist-fast on {arguments.data}, {arguments.threads} threads, against PyTorch {torch.__version__}")
    print(f"{'seed':>6}{'s':>8}{'accuracy':>10}{'its s':>8}{'accuracy':>10}")
    rows, layouts = [], [False, True]
    for seed in SEEDS:
        weights = agreement.first_weights(twin().shapes(), seed)
        own = ours(arguments, weights, seed)
        other, layout = min((theirs(arguments, weights, seed, layout), layout) for layout in layouts)
        layouts = [layout]
        rows.append((*own, *other))
        print("{:6}{:8.2f}{:10.2%}{:8.2f}{:10.2%}".format(seed, *rows[-1]), flush=True)
    medians = [statistics.median(column) for column in zip(*rows, strict=True)]
    print("{:6}{:8.2f}{:10.2%}{:8.2f}{:10.2%}".format("median", *medians))
    missed = "" if medians[1] >= GOAL else f", but short of {GOAL:.0%}, which is a goal for MNIST itself"
    print(f"speed over tuned PyTorch: {medians[2] / medians[0]:.2f} times{missed}")
