"""The table of docs/performance.md, from one run. Each row's sides take turns."""

import csv
import json
import re
import statistics
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file

import pragmanet
from peer import agreement, idx, race, steps, vision
from peer.networks import NETWORKS
from peer.program import output_of
from peer.steps import WAYS
from peer.vision import Timer

STEPS_BY_BATCH = {32: 20, 1000: 3, 7500: 1}
BUILT_IN = {"smallnet": 128, "alexnet": 64, "googlenet": 32, "lstm": 128, "resnet18": 32}
BUILT_IN |= {"crescendonet": 32, "cosmoflow": 1, "candle-autoencoder": 128}
FOR_BF16 = ["resnet50", "timm/vit_small_patch16_224"]
SHORT = ("smallnet", "candle-autoencoder")


@dataclass
class Contest:
    work: str
    model: str
    batch: int
    ours: Timer
    peers: dict[str, Timer]


def built_in_peers(name: str, samples: tuple[agreement.Array, agreement.Array], count: int) -> dict[str, Timer]:
    """Without batch norm, a large batch is quicker in slices."""
    network = NETWORKS[name](**({"built_in": True} if name == "lstm" else {}))
    steps.set_weights(network, agreement.first_weights(network.shapes(), seed=1))
    batch = len(samples[0])
    sizes = [125, 250] if batch > 250 and not network.has_batch_norm() else [batch]
    return {
        f"{WAYS[way]}{f', in slices of {size}' * (size < batch)}": partial(
            steps.time_step, network, *samples, way, size, count
        )
        for way in steps.ways_for(network)
        for size in sizes
    }


def papers_network(arguments: Namespace) -> Iterator[Contest]:
    """On real images, whose gradients are sparser than those of noise."""
    for batch, count in STEPS_BY_BATCH.items():
        images, labels = (idx.read(arguments.data, f"train-{part}")[:batch] for part in ("images", "labels"))
        with tempfile.TemporaryDirectory() as folder:
            idx.write_split(Path(folder), "train", images, labels)
            save_file(agreement.first_weights(NETWORKS["pmam23"]().shapes(), 1), first := f"{folder}/w.safetensors")
            ours = vision.our_timer(arguments, Path("pmam23"), batch, count, f"--data={folder}", f"--init={first}")
            peers = built_in_peers("pmam23", (images[..., None].copy(), labels.astype("int64")), count)
            yield Contest("training", "pmam23", batch, ours, peers)


def built_in_networks(arguments: Namespace) -> Iterator[Contest]:
    for name, batch in BUILT_IN.items():
        samples, count = NETWORKS[name]().data.draw(batch, np.random.RandomState(1)), 10 if name in SHORT else 1
        ours = vision.our_timer(arguments, Path(name), batch, count)
        yield Contest("training", name, batch, ours, built_in_peers(name, samples, count))


def imported_networks(arguments: Namespace) -> Iterator[Contest]:
    for name, source, path in vision.exported(vision.FOR_TRAINING):
        ways = [way for way in steps.ways_for(source.module) if way in vision.TRAINING_WAYS]
        peers = {WAYS[way]: vision.training_timer(source, 2, way) for way in ways}
        ours = vision.our_timer(arguments, path, vision.TRAINING_BATCH, 2)
        yield Contest("training", name.removeprefix("timm/"), vision.TRAINING_BATCH, ours, peers)


def in_bf16(arguments: Namespace) -> Iterator[Contest]:
    """Beside PyTorch's autocast, if the processor has a unit for it."""
    has_unit = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    for name, source, path in vision.exported(FOR_BF16 if has_unit else []):
        peers = {WAYS[way]: vision.training_timer(source, 2, way, bf16=True) for way in ("last", "compiled")}
        ours = vision.our_timer(arguments, path, vision.TRAINING_BATCH, 2, "--precision=bf16")
        yield Contest("training in bf16", name.removeprefix("timm/"), vision.TRAINING_BATCH, ours, peers)


def inference(arguments: Namespace) -> Iterator[Contest]:
    for name, source, path in vision.exported(vision.FOR_INFERENCE):
        for batch, count in vision.STEPS_BY_BATCH.items():
            x = np.random.RandomState(1).standard_normal((batch, *source.shape)).astype(np.float32)
            peers: dict[str, Timer] = {
                "ONNX Runtime": partial(vision.time_onnx_runtime, path, x, count, arguments.threads),
                "OpenVINO": partial(vision.time_openvino, path, x, count, arguments.threads),
            }
            yield Contest(
                "inference", name, batch, vision.our_timer(arguments, path, batch, count, "--inference"), peers
            )


def whole_run(arguments: Namespace) -> Iterator[Contest]:
    weights = agreement.first_weights(race.twin().shapes(), 1)

    def ms(result: tuple[float, float]) -> float:
        print(f"  mnist-fast reached {result[1]:.2%}")
        return 1000 * result[0]

    peers: dict[str, Timer] = {
        WAYS["first"]: lambda: ms(race.theirs(arguments, weights, 1, False)),
        WAYS["last"]: lambda: ms(race.theirs(arguments, weights, 1, True)),
    }
    yield Contest("an epoch and a test", "mnist-fast", race.BATCH, lambda: ms(race.ours(arguments, weights, 1)), peers)


def loop_timer(module: torch.nn.Module, x: torch.Tensor, y: torch.Tensor, count: int) -> Timer:
    optimizer = torch.optim.SGD(module.parameters(), 0.0, 0.9, weight_decay=agreement.DECAY)

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module(x), y).backward()
        optimizer.step()

    return lambda: vision.median_ms(step, count)


def from_python(arguments: Namespace) -> Iterator[Contest]:
    """`accelerate` beside the same loop without it, and `fit` beside the command."""
    images, labels = (idx.read(arguments.data, f"train-{part}") for part in ("images", "labels"))
    for name, batch, count in (("pmam23", 32, 20), ("pmam23", 1000, 3), ("resnet18", 32, 1)):
        make = NETWORKS[name] if name == "pmam23" else lambda: vision.source_of("resnet18").module
        x = (
            (torch.tensor(images[:batch, None]) / 255 - 0.1307) / 0.3081
            if name == "pmam23"
            else torch.randn(batch, 3, 224, 224)
        )
        y, peers = torch.tensor(labels[:batch]).long(), {}
        for way, layout in (("first", torch.contiguous_format), ("last", torch.channels_last)):
            peers[WAYS[way]] = loop_timer(make().to(memory_format=layout), x.clone(memory_format=layout), y, count)
        yield Contest("accelerate", name, batch, loop_timer(pragmanet.torch.accelerate(make(), x), x, y, count), peers)

    def fit() -> float:
        net, start = pragmanet.load("pmam23"), time.perf_counter()
        net.fit(images, labels, epochs=1, progress=False)
        return 1000 * (time.perf_counter() - start)

    def command() -> float:
        with tempfile.TemporaryDirectory() as folder:
            for split, count in (("train", None), ("t10k", 10)):
                idx.write_split(Path(folder), split, images[:count], labels[:count])
            output_of([*arguments.program, "train", "pmam23", "--epochs=1", "--data", folder, "--out", f"{folder}/run"])
            return float(json.loads(Path(folder, "run/metrics.jsonl").read_text().splitlines()[-2])["ms"])

    yield Contest("fit", "pmam23", 100, fit, {"the command's epoch": command})


PARTS = [papers_network, built_in_networks, imported_networks, in_bf16, inference, whole_run, from_python]


def row_for(contest: Contest, rounds: int) -> dict[str, object]:
    """Only the peer that wins the first round goes on."""
    ours, first = [contest.ours()], {name: timer() for name, timer in contest.peers.items()}
    peer = min(first, key=lambda name: first[name])
    theirs = [first[peer]]
    for _ in range(rounds - 1):
        ours.append(contest.ours())
        theirs.append(contest.peers[peer]())
    speeds = np.divide(theirs, ours)
    figures = {"ms": statistics.median(ours), "peer_ms": statistics.median(theirs), "speed": np.median(speeds)}
    figures |= {"least_speed": speeds.min(), "most_speed": speeds.max()}
    row = {"work": contest.work, "model": contest.model, "batch": contest.batch, "peer": peer}
    return row | {name: round(float(value), 2) for name, value in figures.items()}


def write_table(arguments: Namespace) -> None:
    """The file is whole after every row."""
    info = output_of([*arguments.program, "info"])
    facts = {key: "".join(re.findall(rf"(?m)^{key}: +(.*)$", info)[:1]) for key in ("hardware", "commit")}
    facts |= {"threads": arguments.threads, "rounds": arguments.rounds, "pytorch": torch.__version__}
    with arguments.out.open("w", newline="") as file:
        writers = [csv.writer(it, lineterminator="\n") for it in (file, sys.stdout)]
        for number, contest in enumerate(contest for part in PARTS for contest in part(arguments)):
            torch.compiler.reset()  # Or it would soon give up compiling, in silence.
            row = row_for(contest, arguments.rounds) | facts
            for writer in writers:
                writer.writerows([row.keys()] * (number == 0) + [row.values()])
            file.flush()
            sys.stdout.flush()
