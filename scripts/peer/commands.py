"""What compare_pytorch.py does."""

import functools
import json
import os
import subprocess
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.numpy import save_file

from peer import agreement, catalogue, idx, recording, steps
from peer.networks import NETWORKS
from peer.program import output_of


def record(arguments: Namespace) -> None:
    arguments.record.mkdir(parents=True, exist_ok=True)
    for name, settings in catalogue.FOR_TESTS.items():
        references = [steps.make_reference(NETWORKS[name](**settings), seed) for seed in agreement.SEEDS]
        recording.save(arguments.record / f"{name}.safetensors", references)


def check_agreement(arguments: Namespace, name: str) -> bool:
    settings = catalogue.FOR_AGREEMENT[name]
    network, model = NETWORKS[name](**settings), catalogue.model_arguments(name, settings)
    reference_for = functools.cache(functools.partial(steps.make_reference, network))
    print(f"\n{' '.join(model)}: {agreement.STEPS} steps against PyTorch {torch.__version__} in fp64")
    print(f"{'back end':10}{'devices':>7}{'seed':>6}{'loss':>10}{'outputs':>10}{'all weights':>13}{'worst tensor':>14}")

    def agrees(backend: str, devices: int, seed: int) -> bool:
        reference = reference_for(seed, devices if network.has_batch_norm() else 1)
        options = ["--backend", backend, "--devices", str(devices)]
        with tempfile.TemporaryDirectory() as folder:
            found = agreement.run_program(arguments.program, options, model, reference.problem, Path(folder))
        errors = agreement.errors(found, reference.exact)
        excesses = agreement.excesses(errors, reference.fp32_errors)
        loss, outputs, weights, *tensors = errors.values()
        figures = f"{loss:10.1e}{outputs:10.1e}{weights:13.1e}{max(tensors):14.1e}"
        print(f"{backend:10}{devices:7}{seed:6}{figures}  {'; '.join(excesses[:3]) or 'agrees'}", flush=True)
        return not excesses

    verdicts = [
        any(agrees(backend, devices, seed) for seed in agreement.SEEDS)
        for backend in arguments.backends
        for devices in arguments.devices
    ]
    return all(verdicts)


def compare_curves(arguments: Namespace) -> None:
    """The autoencoder learns real images for an epoch on both sides, from the same weights.

    The rate is a tenth of its recipe's, which is chaotic: there PyTorch's own fp32 and fp64 curves part by over 2%.
    """
    batch, rate, bound = 128, 0.001, 0.02
    images = idx.read(arguments.data, "train-images")
    images = images.reshape(len(images), -1)
    network = NETWORKS["candle-autoencoder"](features=images.shape[1])
    weights = agreement.first_weights(network.shapes(), seed=1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "train.npy", images)
        np.save(folder / "test.npy", images[:batch])
        save_file(weights, folder / "first.safetensors")
        command = [*arguments.program, "train", "candle-autoencoder", "--data", name, "--out", f"{name}/run"]
        command += ["--init", f"{name}/first.safetensors", "--epochs=1", "--validation=0", "--no-shuffle"]
        command += [f"--lr={rate}"]
        output_of(command)
        ours = agreement.losses_of(folder / "run")

    steps.set_weights(network, weights)
    optimizer = network.optimizer(network.parameters(), lr=rate)
    theirs = []
    for x in (torch.tensor(images) / 255).split(batch):
        optimizer.zero_grad()
        theirs.append(steps.add_gradients(network, x, x, devices=1))
        optimizer.step()
    apart = np.abs(ours / theirs - 1).max()
    print(f"\ncandle-autoencoder, {len(ours)} steps: the loss falls from {ours[0]:.4f} to {ours[-1]:.4f}")
    print(f"and is never more than {apart:.3%} from PyTorch's")
    if not apart <= bound:
        raise RuntimeError(f"the autoencoder's loss strays from PyTorch's by over {bound:.0%}")


def bench(arguments: Namespace, folder: Path, threads: int) -> dict[str, Any]:
    command = [*arguments.program, "bench", "pmam23", "--json", "--on", "cpu", "--fuse", arguments.fuse]
    command += ["--data", folder, "--init", folder / "first.safetensors"]
    command += ["--batch", arguments.batch, "--steps", arguments.steps]
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
    result: dict[str, Any] = json.loads(subprocess.check_output(list(map(str, command)), env=environment))
    return result


def compare_speed(arguments: Namespace) -> None:
    """Rounds alternate between the two sides. Each figure is the best of its rounds' medians. After one
    round, only PyTorch's two best settings go on."""
    batch, threads = arguments.batch, arguments.threads
    images, labels = (idx.read(arguments.data, f"train-{content}")[:batch] for content in ("images", "labels"))
    network = NETWORKS["pmam23"]()
    weights = agreement.first_weights(network.shapes(), seed=1)
    steps.set_weights(network, weights)
    samples = images[..., None].copy(), labels.astype("int64")
    slices = sorted({min(size, batch) for size in (125, 250, batch)})
    theirs: dict[tuple[str, int], list[float]] = {(way, size): [] for way in steps.WAYS for size in slices}
    ours: dict[int, list[dict[str, Any]]] = {1: [], threads: []}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        idx.write_split(folder, "train", images, labels)
        save_file(weights, folder / "first.safetensors")
        for turn in range(arguments.rounds):
            for count, results in ours.items():
                results.append(bench(arguments, folder, count))
            for way, size in sorted(theirs, key=lambda key: min(theirs[key], default=0))[: 2 if turn > 0 else None]:
                theirs[way, size].append(steps.time_step(network, *samples, way, size, arguments.steps))

    best = {count: min(results, key=lambda result: result["ms_per_batch"]) for count, results in ours.items()}
    peak = {count: max(result["peak_gflops"] for result in results) for count, results in ours.items()}
    ms = best[threads]["ms_per_batch"]
    print(
        f"\na step at batch {batch} on {best[threads]['devices'][0]}, {threads} threads, images from {arguments.data}"
    )
    print(f"PyTorch {torch.__version__} ({torch.backends.cpu.get_cpu_capability()})")
    for (way, size), times in theirs.items():
        print(f"  {steps.WAYS[way]:31}, slices of {size:5}: {min(times):8.1f} ms")
    print(f"PragmaNet {best[threads]['backend']}, --fuse {arguments.fuse}: {ms:.1f} ms")
    for layer in best[threads]["layers"]:
        share = f"{100 * layer['gflops'] / peak[threads]:5.0f}% of the FMA peak" if layer["gflops"] else ""
        print(f"  {layer['name']:14}{layer['ms']:8.2f} ms {share}")
    print(f"FMA peak: {peak[threads]:.0f} GFLOP/s (shares count dense arithmetic, even where zeros are skipped)")
    scaling, ideal = best[1]["ms_per_batch"] / ms, peak[threads] / peak[1]
    print(f"from 1 to {threads} threads: {scaling:.2f} times, {scaling / ideal:.0%} of the FMA loop's {ideal:.2f}")
    print(f"speed over tuned PyTorch: {min(min(times) for times in theirs.values()) / ms:.2f} times")
