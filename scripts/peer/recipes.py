"""Whole recipes, on both sides: fine-tuning a pretrained network, and `cifar10-fast` on MNIST's kind of images."""

import json
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch import nn

from environment import ROOT
from peer import idx
from peer.program import output_of

SEEDS = (1, 2, 3)
PRETRAINED, SIDE, PICTURES = "resnet18.a1_in1k", 96, {"train": 1500, "test": 2000}
EPOCHS, BATCH, RATE = 2, 32, 0.03
WIDTH, MEAN, DEVIATION = 16, 0.286, 0.353


def our_run(arguments: Namespace, *options: object) -> tuple[float, float]:
    """The accuracy, and the whole process's seconds."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        output_of([*arguments.program, "train", *options, "--test-every=0", "--timers=off", "--out", f"{folder}/run"])
        last = json.loads(Path(folder, "run/metrics.jsonl").read_text().splitlines()[-1])
    return last["accuracy"], time.perf_counter() - start


def print_rows(title: str, rows: Iterable[tuple[float, ...]]) -> None:
    print(f"\n{title}\n{'':6}{'accuracy':>10}{'s':>8}{'PyTorch':>10}{'s':>8}")
    done = []
    for row in rows:
        print("{:6}{:10.2%}{:8.0f}{:10.2%}{:8.0f}".format("", *row), flush=True)
        done.append(row)
    print("{:6}{:10.2%}{:8.0f}{:10.2%}{:8.0f}".format("mean", *np.mean(done, axis=0)))


def write_pictures(data: Path, folder: Path) -> None:
    for (split, count), prefix in zip(PICTURES.items(), ("train", "t10k"), strict=True):
        images, labels = (idx.read(data, f"{prefix}-{part}")[:count] for part in ("images", "labels"))
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            (folder / split / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / split / str(label) / f"{number}.png")


def their_fine_tuning(folder: Path, seed: int) -> tuple[float, float]:
    start = time.perf_counter()
    torch.manual_seed(seed)
    module = timm.create_model(PRETRAINED, pretrained=True, num_classes=10).to(memory_format=torch.channels_last)
    prepare = timm.data.create_transform(
        **timm.data.resolve_model_data_config(module) | {"input_size": (3, SIDE, SIDE)}
    )

    def read(split: str) -> tuple[torch.Tensor, torch.Tensor]:
        files = sorted((folder / split).glob("*/*.png"))
        images = torch.stack([prepare(Image.open(file).convert("RGB")) for file in files])
        return images, torch.tensor([int(file.parent.name) for file in files])

    (x, y), (test_x, test_y) = read("train"), read("test")
    optimizer = torch.optim.SGD(module.parameters(), RATE, 0.9, weight_decay=1e-4)
    batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(x)).split(BATCH)]
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(x[batch]), y[batch]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        guesses = torch.cat([module.eval()(part).argmax(1) for part in test_x.split(100)])
    return (guesses == test_y).double().mean().item(), time.perf_counter() - start


def compare_fine_tuning(arguments: Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name, "pictures"), Path(name, "model.onnx")
        write_pictures(arguments.data, folder)
        output_of([sys.executable, ROOT / "scripts/export_onnx.py", f"timm/{PRETRAINED}", model])
        options = [model, "--data", folder, "--classes=auto", f"--size={SIDE}", f"--epochs={EPOCHS}"]
        options += [f"--batch={BATCH}", f"--lr={RATE}", "--schedule=cosine"]
        rows = ((*our_run(arguments, *options, f"--seed={seed}"), *their_fine_tuning(folder, seed)) for seed in SEEDS)
        print_rows(f"{PRETRAINED} on {PICTURES['train']} pictures from {arguments.data}, a row for each seed", rows)


def speed_run_network(images: torch.Tensor) -> nn.Sequential:
    """The twin of models/cifar10-fast.yaml, without its last factor."""
    patches = images[:1000].unfold(2, 2, 1).unfold(3, 2, 1).reshape(-1, 4)
    variances, directions = torch.linalg.eigh(patches.T @ patches / len(patches))
    filters = directions.T / (variances[:, None] + 5e-4).sqrt()
    whiten = nn.Conv2d(1, 8, 2, bias=False).requires_grad_(False)
    whiten.weight.copy_(torch.cat([filters, -filters]).reshape(8, 1, 2, 2))
    layers: list[nn.Module] = [whiten, nn.GELU()]
    for before, width in ((8, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, 4 * WIDTH)):
        for channels, pools in ((before, [nn.MaxPool2d(2)]), (width, [])):
            conv, norm = nn.Conv2d(channels, width, 3, padding=1, bias=False), nn.BatchNorm2d(width, 1e-12, 0.4)
            nn.init.dirac_(conv.weight.data[:channels])
            norm.weight.requires_grad_(False)
            layers += [conv, *pools, norm, nn.GELU()]
    head = nn.Linear(4 * WIDTH, 10, bias=False)
    nn.init.normal_(head.weight, std=0.28)
    return nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), head).to(memory_format=torch.channels_last)


def muon_step(filters: torch.Tensor, velocity: torch.Tensor, rate: float) -> None:
    x = filters.grad.add(velocity.mul_(0.6).add_(filters.grad), alpha=0.6).flatten(1)
    x = x / (x.norm() + 1e-7)
    for _ in range(3):
        gram = x @ x.T
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    filters.data.mul_(len(filters) ** 0.5 / filters.data.norm()).sub_(x.reshape(filters.shape), alpha=rate)
    filters.grad = None


def their_speed_run(data: Path, seed: int) -> tuple[float, float]:
    """Its clock starts with the images in memory."""
    epochs, size, factor = 8, 2000, 0.014
    (x, y), (test_x, test_y) = (
        (
            torch.tensor(idx.read(data, f"{split}-images"))[:, None] / 255,
            torch.tensor(idx.read(data, f"{split}-labels")),
        )
        for split in ("train", "t10k")
    )
    start = time.perf_counter()
    torch.manual_seed(seed)
    module = speed_run_network((x - MEAN) / DEVIATION)
    trained = [weight for weight in module.parameters() if weight.requires_grad]
    velocities = {weight: torch.zeros_like(weight) for weight in trained if weight.ndim == 4}
    optimizer = torch.optim.SGD([it for it in trained if it.ndim < 4], 106, 0.85, weight_decay=3.8e-5, nesterov=True)
    crops = ((nn.functional.pad(x[:, 0], [2] * 4) - MEAN) / DEVIATION).unfold(1, 28, 1).unfold(2, 28, 1)
    flipped, steps = torch.rand(len(x)) < 0.5, epochs * -(-len(x) // size)
    batches = [(epoch, batch) for epoch in range(epochs) for batch in torch.randperm(len(x)).split(size)]
    for step, (epoch, batch) in enumerate(batches):
        images = crops[batch, torch.randint(5, batch.shape), torch.randint(5, batch.shape)]
        images = torch.where((flipped[batch] ^ bool(epoch % 2))[:, None, None], images.flip(-1), images)[:, None]
        nn.functional.cross_entropy(factor * module(images), y[batch].long(), label_smoothing=0.2).backward()
        optimizer.param_groups[0]["lr"] = 106 * (1 - step / steps)
        optimizer.step()
        optimizer.zero_grad()
        for filters, velocity in velocities.items():
            muon_step(filters, velocity, 0.24 * (1 - step / steps))
    with torch.no_grad():
        parts = ((test_x - MEAN) / DEVIATION).split(size)
        chances = [sum((factor * module.eval()(view)).softmax(1) for view in (part, part.flip(-1))) for part in parts]
    return (torch.cat(chances).argmax(1) == test_y).double().mean().item(), time.perf_counter() - start


def compare_speed_run(arguments: Namespace) -> None:
    options = ["cifar10-fast", "--data", arguments.data, "--set=channels=1", "--size=28", f"--set=width={WIDTH}"]
    options += [f"--mean={MEAN}", f"--deviation={DEVIATION}"]
    seeds = range(1, 1 + arguments.rounds)
    rows = ((*our_run(arguments, *options, f"--seed={seed}"), *their_speed_run(arguments.data, seed)) for seed in seeds)
    print_rows(f"cifar10-fast at width {WIDTH} on {arguments.data}, a row for each seed", rows)
