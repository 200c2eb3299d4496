"""The speed of torchvision's networks, imported through ONNX: beside PyTorch in training, and beside ONNX Runtime and
OpenVINO in inference."""

import json
import statistics
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from environment import ROOT
from peer import exporting, launch, unet
from peer.agreement import DECAY, Array
from peer.program import output_of
from peer.steps import linear_layers

FOR_TRAINING = ["resnet50", "mobilenet_v2", "efficientnet_b0", "convnext_tiny", "timm/vit_small_patch16_224", "unet"]
TRAINING_BATCH, TRAINING_WAYS = 16, ["last", "compiled", "oneDNN", "compiled oneDNN"]
FOR_INFERENCE, STEPS_BY_BATCH = ["resnet18", "resnet50", "mobilenet_v2"], {1: 50, 64: 2}

Timer = Callable[[], float]


def median_ms(step: Callable[[], object], steps: int) -> float:
    """After a step that warms up."""
    times = []
    for _ in range(steps + 1):
        start = time.perf_counter()
        step()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def source_of(name: str) -> exporting.Source:
    """With random weights. PyTorch's U-Net is spared the Dice loss and the AdamW of the built-in one."""
    if name == "unet":
        return exporting.Source(unet.UNet(), [3, unet.SIDE, unet.SIDE])
    return exporting.load(name if "/" in name or ":" in name else f"torchvision/{name}", None, pretrained=False)


def exported(names: list[str]) -> Iterator[tuple[str, exporting.Source, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            source, path = source_of(name), Path(name) if name == "unet" else Path(folder) / "model.onnx"
            if name != "unet":
                exporting.export(source, path)
            yield name, source, path


def our_timer(arguments: Namespace, model: Path, batch: int, steps: int, *options: str) -> Timer:
    command = [*arguments.program, "bench", model, "--json", "--on=cpu", "--timers=off", *options]
    return lambda: float(json.loads(output_of([*command, f"--batch={batch}", f"--steps={steps}"]))["ms_per_batch"])


def training_timer(source: exporting.Source, steps: int, way: str, bf16: bool = False) -> Timer:
    module = source.module.train().to(memory_format=torch.channels_last)
    x = torch.randn(TRAINING_BATCH, *source.shape).to(memory_format=torch.channels_last)
    with torch.no_grad():
        labels = module(x).argmax(1)
    optimizer = torch.optim.SGD(module.parameters(), 0.0, 0.9, weight_decay=DECAY, fused=True)
    forward = torch.compile(module) if "compiled" in way else module

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            loss = torch.nn.functional.cross_entropy(forward(x), labels)
        loss.backward()
        optimizer.step()

    def time_steps() -> float:
        with linear_layers(way):
            return median_ms(step, steps)

    return time_steps


# A runtime ends with its turn, so that its threads stop spinning.
def time_onnx_runtime(model: Path, x: Array, steps: int, threads: int) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return median_ms(lambda: session.run(None, {"input": x}), steps)


def time_openvino(model: Path, x: Array, steps: int, threads: int) -> float:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Or the import would report home.
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape(list(x.shape))
    # Left to itself, it takes bf16 where the processor has that.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "ENABLE_HYPER_THREADING": True}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return median_ms(lambda: request.infer([x], share_inputs=True), steps)


def print_heading(title: str, peers: list[str]) -> None:
    print(f"\n{title}\n{'':28}{'batch':>6}{''.join(f'{name:>16}' for name in ['ms', *peers, 'speed'])}")


def print_row(name: str, batch: int, timers: list[Timer], rounds: int) -> None:
    """The sides take turns, ours first, and each counts at the best of its rounds."""
    best = np.min([[timer() for timer in timers] for _ in range(rounds)], axis=0)
    print(f"{name:28}{batch:6}{''.join(f'{x:16.2f}' for x in [*best, best[1:].min() / best[0]])}", flush=True)


def compare_training(arguments: Namespace) -> None:
    print_heading(f"a step on {arguments.threads} threads, and PyTorch {torch.__version__}", TRAINING_WAYS)
    for name, source, path in exported(arguments.imports or FOR_TRAINING):
        torch.compiler.reset()  # Or it would soon give up compiling, in silence.
        theirs = [training_timer(source, arguments.steps, way) for way in TRAINING_WAYS]
        ours = our_timer(arguments, path, TRAINING_BATCH, arguments.steps)
        print_row(name, TRAINING_BATCH, [ours, *theirs], arguments.rounds)


def peak_megabytes(*command: object) -> float:
    """Under a small parent, since a child's peak starts from its parent's. The allocator gives memory back."""
    parent = "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True)\n"
    parent += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    environment = [*(f"-u{name}" for name in launch.TUNED_ALLOCATOR), f"PYTHONPATH={ROOT / 'scripts'}"]
    return int(output_of(["env", *environment, sys.executable, "-c", parent, *command]).split()[-1]) * 1024 / 1e6


def compare_memory(arguments: Namespace) -> None:
    print(f"\npeak MB of a process that takes steps at batch {TRAINING_BATCH}\n{'':28}{'ours':>10}{'eager':>10}")
    for name, _, path in exported(arguments.imports or FOR_TRAINING):
        ours = peak_megabytes(*arguments.program, "bench", path, "--on=cpu", "--steps=1", f"--batch={TRAINING_BATCH}")
        script = f"from peer.vision import *; training_timer(source_of({name!r}), 1, 'last')()"
        print(f"{name:28}{ours:10.0f}{peak_megabytes(sys.executable, '-c', script):10.0f}", flush=True)


def compare_inference(arguments: Namespace) -> None:
    print_heading(f"inference on {arguments.threads} threads", ["ONNX Runtime", "OpenVINO"])
    for name, source, path in exported(arguments.imports or FOR_INFERENCE):
        for batch, steps in STEPS_BY_BATCH.items():
            x = np.random.RandomState(1).standard_normal((batch, *source.shape)).astype(np.float32)
            theirs = [partial(timer, path, x, steps, arguments.threads) for timer in (time_onnx_runtime, time_openvino)]
            print_row(name, batch, [our_timer(arguments, path, batch, steps, "--inference"), *theirs], arguments.rounds)
