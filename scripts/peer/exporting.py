"""What export_onnx.py does."""

import io
import json
import runpy
import sys
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import onnx
import torch
from safetensors.torch import load_file


@dataclass
class Source:
    """A module, and the input that it expects."""

    module: torch.nn.Module
    shape: list[int] = field(default_factory=lambda: [3, 224, 224])
    mean: list[float] = field(default_factory=lambda: [0.0])
    deviation: list[float] = field(default_factory=lambda: [1.0])
    resize: int | None = None  # The side of a picture, before its middle is cut out.
    classes: list[str] | None = None


def from_timm(name: str, pretrained: bool) -> Source:
    import timm

    module = timm.create_model(name, pretrained=pretrained)
    facts = timm.data.resolve_model_data_config(module)
    shape = list(facts["input_size"])
    return Source(module, shape, list(facts["mean"]), list(facts["std"]), int(max(shape[1:]) / facts["crop_pct"]))


def from_torchvision(name: str, pretrained: bool) -> Source:
    from torchvision import models

    weights = models.get_model_weights(name).DEFAULT
    module, steps = models.get_model(name, weights=weights if pretrained else None), weights.transforms()
    side, classes = steps.crop_size[0], weights.meta["categories"] if pretrained else None
    if classes:  # Two of ImageNet's are called "crane".
        classes = [f"{word} {place}" if classes.count(word) > 1 else word for place, word in enumerate(classes)]
    return Source(module, [3, side, side], steps.mean, steps.std, max(steps.resize_size[0], side), classes)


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


def trace(source: Source) -> onnx.ModelProto:
    """In training, so that dropout shows. Batch norm rests, or the trace itself would move its statistics."""
    module = source.module.train()
    for part in module.modules():
        if hasattr(part, "running_mean") or type(part).__name__ in ("DropPath", "StochasticDepth"):
            part.training = False
    file = io.BytesIO()
    first_output = module.register_forward_hook(
        lambda _, __, result: result[0] if isinstance(result, tuple) else result
    )
    with first_output, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (torch.zeros(2, *source.shape),),
            file,
            dynamo=False,
            training=torch.onnx.TrainingMode.PRESERVE,
            do_constant_folding=False,
            opset_version=17,
            input_names=["input"],
            output_names=["output"],
            dynamic_axes={"input": {0: "batch"}, "output": {0: "batch"}},
        )
    return onnx.load_from_string(file.getvalue())


def export(source: Source, out: Path) -> list[str]:
    """Returns the names of the weights that the file lacks."""
    if {len(source.mean), len(source.deviation)} - {1, source.shape[0]}:
        raise RuntimeError(f"--mean and --deviation need one number, or one for each of {source.shape[0]} channels")
    model = trace(source)
    for node in model.graph.node:
        if node.op_type == "Dropout":
            del node.input[2:]  # Without its `training_mode`, other runtimes infer.
    preprocessing = {"mean": source.mean, "deviation": source.deviation, "transpose": False, "label_offset": 0}
    metadata = {"preprocessing": preprocessing, "resize": source.resize, "classes": source.classes}
    onnx.helper.set_model_props(
        model, {f"pragmanet.{key}": json.dumps(value) for key, value in metadata.items() if value}
    )
    onnx.save(model, out)
    read = {name for node in model.graph.node for name in node.input}
    return [name for name, _ in source.module.named_parameters() if name not in read]
