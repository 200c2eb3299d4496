"""MNIST's IDX format, for arrays of bytes."""

import gzip
import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


def header(*extents: int) -> bytes:
    return struct.pack(f">HBB{len(extents)}I", 0, 8, len(extents), *extents)


def encode(array: Bytes) -> bytes:
    return header(*array.shape) + array.astype(np.uint8).tobytes()


def write_split(folder: Path, split: str, images: Bytes, labels: Bytes) -> None:
    """`split` is "train" or "t10k"."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{split}-images-idx3-ubyte").write_bytes(encode(images))
    (folder / f"{split}-labels-idx1-ubyte").write_bytes(encode(labels))


def read(folder: Path, name: str) -> Bytes:
    """`name` is the start of the file's, such as "train-images"."""
    paths = sorted(folder.glob(f"{name}[-.]idx?-ubyte*"))
    if not paths:
        raise FileNotFoundError(f"{folder} has no IDX file named {name}-...")
    content = paths[0].read_bytes()
    if content.startswith(b"\x1f\x8b"):
        content = gzip.decompress(content)
    shape = struct.unpack_from(f">{content[3]}I", content, 4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * len(shape)).reshape(shape)
