"""Inference beside ONNX Runtime, which gets the file that `export` writes."""

import json
import statistics
import subprocess
import tempfile
import time
from argparse import Namespace

import numpy as np
import onnxruntime

from peer.program import output_of

MODEL = "resnet18"
STEPS_BY_BATCH = {1: 30, 64: 2}


def time_runtime(model: str, batch: int, steps: int, threads: int) -> float:
    """The median ms, after a run that warms up. The session ends here, so that its threads stop spinning."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    x = np.random.RandomState(1).standard_normal((batch, *session.get_inputs()[0].shape[1:])).astype(np.float32)
    times = []
    for _ in range(steps + 1):
        start = time.perf_counter()
        session.run(None, {"input": x})
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def compare_inference(arguments: Namespace) -> None:
    """Rounds alternate between the two sides. Each figure is the best of its rounds' medians."""
    print(f"\n{MODEL} in inference, {arguments.threads} threads, against ONNX Runtime {onnxruntime.__version__}")
    print(f"{'batch':>6}{'ms':>10}{'its ms':>10}{'speed':>8}")
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/model.onnx"
        output_of([*arguments.program, "export", MODEL, model])
        for batch, steps in STEPS_BY_BATCH.items():
            command = [*arguments.program, "bench", MODEL, "--inference", "--json", "--on=cpu", "--timers=off"]
            command += [f"--batch={batch}", f"--steps={steps}"]
            ours, theirs = [], []
            for _ in range(arguments.rounds):
                ours.append(json.loads(subprocess.check_output(command))["ms_per_batch"])
                theirs.append(time_runtime(model, batch, steps, arguments.threads))
            print(f"{batch:6}{min(ours):10.1f}{min(theirs):10.1f}{min(theirs) / min(ours):8.2f}", flush=True)
