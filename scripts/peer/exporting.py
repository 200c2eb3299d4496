"""What export_onnx.py does."""

import copy
import json
import runpy
import sys
import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import onnx
import torch
from safetensors.torch import load_file

from pragmanet._tracing import record, trace


@dataclass
class Source:
    """A module, and the input that it expects."""

    module: torch.nn.Module
    shape: list[int] = field(default_factory=lambda: [3, 224, 224])
    mean: list[float] | None = None
    deviation: list[float] | None = None
    resize: int | None = None  # The side of a picture, before its middle is cut out.
    fit: str | None = None
    filter: str | None = None
    classes: list[str] | None = None


def distinct(names: list[str]) -> list[str]:
    """Two of ImageNet's classes are called "crane"."""
    counts = Counter(names)
    return [f"{name} {place}" if counts[name] > 1 else name for place, name in enumerate(names)]


def from_timm(name: str, pretrained: bool) -> Source:
    import timm

    module = timm.create_model(name, pretrained=pretrained)
    facts = timm.data.resolve_model_data_config(module)
    shape = list(facts["input_size"])
    classes = module.pretrained_cfg.get("label_names")
    if pretrained and not classes and (subset := timm.data.infer_imagenet_subset(module)):
        names = timm.data.ImageNetInfo(subset)
        classes = [names.index_to_description(place).partition(",")[0] for place in range(names.num_classes())]
    return Source(
        module,
        shape,
        list(facts["mean"]),
        list(facts["std"]),
        int(max(shape[1:]) / min(facts["crop_pct"], 1)),
        "stretch" if facts.get("crop_mode") == "squash" else "shorter_side",
        facts["interpolation"],
        distinct(classes) if pretrained and classes else None,
    )


def from_torchvision(name: str, pretrained: bool) -> Source:
    from torchvision import models

    weights = models.get_model_weights(name).DEFAULT
    module, steps = models.get_model(name, weights=weights if pretrained else None), weights.transforms()
    side, classes = steps.crop_size[0], distinct(weights.meta["categories"]) if pretrained else None
    resize, interpolation = max(steps.resize_size[0], side), steps.interpolation.value
    return Source(module, [3, side, side], steps.mean, steps.std, resize, "shorter_side", interpolation, classes)


def from_file(path: Path, name: str) -> Source:
    sys.path.insert(0, str(path.resolve().parent))
    names = runpy.run_path(str(path))
    if name not in names:
        raise RuntimeError(f"{path} defines no '{name}'")
    return Source(names[name]())


def load(model: str, weights: Path | None, pretrained: bool) -> Source:
    library, _, name = model.partition("/")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        if ".py:" in model:
            path, _, name = model.rpartition(":")
            source = from_file(Path(path), name)
        elif library in ("timm", "torchvision"):
            source = (from_timm if library == "timm" else from_torchvision)(name, pretrained)
        else:
            raise RuntimeError(f"the model must be timm/NAME, torchvision/NAME or FILE.py:NAME, not '{model}'")
    if weights:
        ours = weights.suffix == ".safetensors"
        source.module.load_state_dict(load_file(weights) if ours else torch.load(weights, "cpu", weights_only=True))
    return source


def export(source: Source, out: Path) -> list[str]:
    """Returns the names of the weights that the file lacks."""
    mean, deviation = source.mean or [0.0], source.deviation or [1.0]
    if {len(mean), len(deviation)} - {1, source.shape[0]}:
        raise RuntimeError(f"--mean and --deviation need one number, or one for each of {source.shape[0]} channels")
    model = trace(copy.deepcopy(source.module).train(), torch.zeros(2, *source.shape))
    metadata = {"resize": source.resize, "fit": source.fit, "filter": source.filter}
    if source.classes:
        metadata["classes"] = json.dumps(source.classes)
    if source.mean or source.deviation:  # Nothing is recorded that nobody has said.
        metadata["preprocessing"] = json.dumps({"mean": mean, "deviation": deviation, "scale": {"kind": "auto"}})
    record(model, metadata)
    onnx.save(model, out)
    read = {name for node in model.graph.node for name in node.input}
    return [name for name, _ in source.module.named_parameters() if name not in read]
