"""The sizes at which the built-in models are compared with PyTorch, as values for `--set`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

Settings = Mapping[str, Any]

# On smaller inputs, with nothing left to chance, and at full width but for CrescendoNet. Its batch norms follow ReLUs,
# and magnify one that rounding has tipped; at full width nearly every seed has some, in PyTorch's own fp32 too.
FOR_AGREEMENT: dict[str, Settings] = {
    "pmam23": {},
    "smallnet": {},
    "alexnet": {"size": 75, "dropout": 0},
    "googlenet": {"size": 53, "dropout": 0},
    "lstm": {"length": 20},
    "resnet18": {"size": 45},
    "crescendonet": {"size": 16, "width": 16, "dropout": 0, "drop_path": 0},
    "cosmoflow": {"size": 13, "dropout": 0},
    "candle-autoencoder": {},
}

# The same layers, narrow enough for a simulator and for a recording.
FOR_TESTS: dict[str, Settings] = {
    "twin": {},
    "smallnet": {"size": 14, "narrow": 6},
    "alexnet": {"size": 59, "narrow": 64, "dropout": 0, "classes": 7},
    "googlenet": {"size": 37, "narrow": 32, "dropout": 0, "classes": 7},
    "lstm": {"width": 9, "length": 6, "vocabulary": 23, "embedding": 5},
    "resnet18": {"width": 2, "size": 37, "classes": 7},
    "crescendonet": {"width": 2, "head": 12, "size": 17, "dropout": 0, "drop_path": 0},
    "cosmoflow": {"size": 9, "width": 1, "head": 12, "dropout": 0},
    "candle-autoencoder": {"features": 21, "narrow": 50, "activation": "selu"},
}


def model_arguments(name: str, settings: Settings) -> list[str]:
    twin = Path(__file__).resolve().parents[2] / "tests/data/twin.yaml"
    return [str(twin) if name == "twin" else name, *(f"--set={key}={value}" for key, value in settings.items())]
