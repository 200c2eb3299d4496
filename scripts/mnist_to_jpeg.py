"""Writes MNIST's unpacked IDX files as folders of JPEGs, for get_mnist.sh: mnist_to_jpeg.py FROM TO."""

import sys
from pathlib import Path

from PIL import Image

SIDE = 28
IMAGES_HEADER, LABELS_HEADER = 16, 8


def write_split(source: Path, split: str, target: Path) -> None:
    pixels = (source / f"{split}-images-idx3-ubyte").read_bytes()[IMAGES_HEADER:]
    labels = (source / f"{split}-labels-idx1-ubyte").read_bytes()[LABELS_HEADER:]
    for label in set(labels):
        (target / str(label)).mkdir(parents=True)
    for number, label in enumerate(labels):
        image = Image.frombytes("L", (SIDE, SIDE), pixels[number * SIDE**2 : (number + 1) * SIDE**2])
        image.save(target / f"{label}/{number:05}.jpg", quality=95)


if __name__ == "__main__":
    source_folder, target_folder = map(Path, sys.argv[1:])
    write_split(source_folder, "train", target_folder / "train")
    write_split(source_folder, "t10k", target_folder / "test")
