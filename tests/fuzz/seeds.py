"""Turns the files that the tests left in one folder into a corpus for each reader: seeds.py TESTS CORPORA."""

import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path

NEXT_FILE = b"\n--next file--\n"
LARGEST = 1 << 16
ROOT = Path(__file__).resolve().parents[2]

# Each reader's first file; the files beside it that go with it; and the choices to try, as readers.cpp takes them.
DATA_CHOICES = (0, 3, 5, 6, 12, 37, 75)
READERS: dict[str, tuple[list[str], list[str], tuple[int, ...]]] = {
    "idx": (["*train-images*"], ["*train-labels*"], DATA_CHOICES),
    "cifar": (["*.bin"], ["*.txt"], (0, 2, 144)),
    "npy": (["[xX]*.npy*"], ["[yY]*.npy*"], DATA_CHOICES),
    "tfrecord": (["*.tfrecord*"], [], DATA_CHOICES),
    "table": (["*.csv*", "*.tsv*", "*.tokens"], [], DATA_CHOICES),
    "picture": (["*.png", "*.jpg", "*.bmp", "*.tif*", "*.p?m", "*.webp"], [], (0,)),
    "safetensors": (["model.safetensors", "bad.safetensors"], [], (0,)),
    "checkpoint": (["checkpoint.safetensors"], [], (0, 7)),
    "model": (["*.yaml"], [], (0,)),
    "onnx": (["*.onnx"], [], (0,)),
    "lbann": (["model.prototext"], ["reader.prototext", "optimizer.prototext"], (0, 1)),
}


def inputs(folders: list[Path], patterns: list[str], companions: list[str]) -> Iterator[bytes]:
    for first in sorted(path for folder in folders for pattern in patterns for path in folder.rglob(pattern)):
        files = [first, *(path for pattern in companions for path in sorted(first.parent.glob(pattern))[:1])]
        if all(path.is_file() and path.stat().st_size < 10 * LARGEST for path in files):
            parts = [path.read_bytes() for path in files]
            if first.suffix == ".bin":
                parts[0] = parts[0][: 2 * (3073 if len(parts[0]) % 3073 == 0 else 3074)]
            yield NEXT_FILE.join(parts)


def main(tests: Path, corpora: Path) -> None:
    for reader, (patterns, companions, choices) in READERS.items():
        (corpora / reader).mkdir(parents=True, exist_ok=True)
        found = inputs([tests, ROOT / "models", ROOT / "tests/data"], patterns, companions)
        seeds = [
            bytes([choice]) + it for it in sorted(set(found), key=len)[:200] if len(it) < LARGEST for choice in choices
        ]
        if not seeds:
            sys.exit(f"the tests left no file for the {reader} reader")
        for seed in seeds:
            (corpora / reader / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
