"""Times PyTorch on a GPU, for gpu_check.sh: a whole step at its fastest, and then each layer on its own."""

import argparse
from pathlib import Path

import numpy as np
import torch

from peer import agreement
from peer.torch_model import Network, time_layers, time_step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("batches", type=int, nargs="+")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    model, steps, device = arguments.model, arguments.steps, arguments.device

    network = Network(model)
    weights = agreement.first_weights(network.shapes(), seed=1)
    random = np.random.RandomState(1)
    torch.backends.cudnn.benchmark = True
    print(f"PyTorch {torch.__version__} on {device}")
    for precision in ("fp32", "tf32"):
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        for batch in arguments.batches:
            images = random.randint(0, 256, (batch, *network.image_shape)).astype(np.uint8)
            labels = random.randint(0, network.classes, batch).astype(np.uint8)
            times = {
                last: time_step(model, weights, images, labels, last, batch, steps, device) for last in (False, True)
            }
            last = times[True] < times[False]
            print(f"step {precision} {batch} {times[last]:.3f} ms, channels {'last' if last else 'first'}")
            for name, (forward, backward) in time_layers(model, weights, images, last, steps, device).items():
                print(f"  {name:12} forward {forward:8.3f}  backward {backward:8.3f}")


if __name__ == "__main__":
    main()
