#!/usr/bin/env python3
"""Converts the PaddlePaddle benchmark's imdb.pkl into the token files that `train lstm --data DIR` reads."""

import argparse
import pickle
from pathlib import Path
from typing import Any, NoReturn

from environment import count, run_script

UNKNOWN = 1  # The token of every word beyond the vocabulary.


class PlainUnpickler(pickle.Unpickler):
    """Lists of numbers need no classes, and a pickle that may name one can run any code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


def lines_of(split: Any, vocabulary: int) -> str:
    reviews, labels = split
    return "".join(
        f"{label:d}\t{' '.join(f'{token if token < vocabulary else UNKNOWN:d}' for token in review)}\n"
        for review, label in zip(reviews, labels, strict=True)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pickle", type=Path)
    parser.add_argument("folder", type=Path, help="for train.tokens and test.tokens")
    parser.add_argument("--vocabulary", type=count, default=30000, help="(default: 30000)")
    arguments = parser.parse_args()
    with arguments.pickle.open("rb") as file:
        try:
            texts = {name: lines_of(PlainUnpickler(file).load(), arguments.vocabulary) for name in ("train", "test")}
        except (pickle.UnpicklingError, EOFError, TypeError, ValueError) as error:
            raise ValueError(f"{arguments.pickle} is not two pickles of reviews and labels: {error}") from error
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (arguments.folder / f"{name}.tokens").write_text(text)
    return 0


if __name__ == "__main__":
    run_script(main)
