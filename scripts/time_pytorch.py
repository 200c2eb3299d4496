"""Times a built-in model's twin in PyTorch, on noise: a whole step at its fastest, and perhaps each layer on its own.

suite.sh and gpu_check.sh read the lines that start with "step".
"""

import argparse
import itertools

import numpy as np
import torch

from peer import agreement, steps
from peer.networks import NETWORKS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", choices=list(NETWORKS))
    add("batches", type=int, nargs="+")
    add("--set", action="append", default=[], metavar="NAME=N")
    add("--steps", type=int, default=20)
    add("--device", default="cuda")
    add("--precisions", nargs="+", choices=["fp32", "tf32"], default=["fp32", "tf32"])
    add("--channels", nargs="+", choices=["first", "last", "compiled"], default=["first", "last"])
    add("--layers", action="store_true")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    count, device = arguments.steps, arguments.device
    settings = {name: int(value) for name, value in (text.split("=") for text in arguments.set)}
    network = NETWORKS[arguments.model](**settings, **({"built_in": True} if arguments.model == "lstm" else {}))
    for name, shape in network.shapes().items():  # One by one, so as not to add to its peak memory.
        network.state_dict()[name].copy_(torch.from_numpy(agreement.first_weights({name: shape}, seed=1)[name]))
    torch.backends.cudnn.benchmark = True
    print(f"PyTorch {torch.__version__} on {device}")
    for precision, batch in itertools.product(arguments.precisions, arguments.batches):
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        inputs, truth = network.data.draw(batch, np.random.RandomState(1))
        slices = [size for size in (125, 250) if 2 * size <= batch and device == "cpu" and not network.has_batch_norm()]
        ms, channels = min(
            (steps.time_step(network, inputs, truth, channels, size, count, device), channels)
            for channels, size in itertools.product(arguments.channels, [batch, *slices])
        )
        print(f"step {precision} {batch} {ms:.3f} ms, channels {channels}")
        if arguments.layers:
            for name, times in steps.time_layers(network, inputs, channels != "first", count, device).items():
                print(f"  {name:12} forward {times[0]:8.3f}  backward {times[1]:8.3f}")


if __name__ == "__main__":
    main()
