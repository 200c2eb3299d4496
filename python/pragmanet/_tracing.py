"""A PyTorch module as ONNX that is fit for training: with its batch norm, its dropout and its weights' names."""

import io
import warnings
from collections.abc import Mapping
from typing import Any

import onnx
import torch

WHOLE_SAMPLES = "pragmanet: whole samples"


class DropSamples(torch.autograd.Function):
    """Stands in for stochastic depth in a trace, and becomes a Dropout node with a remark."""

    @staticmethod
    def forward(_: Any, x: torch.Tensor, __: float) -> torch.Tensor:
        return x.clone()

    @staticmethod
    def symbolic(graph: Any, x: Any, rate: float) -> Any:
        return graph.op("pragmanet::DropSamples", x, graph.op("Constant", value_t=torch.tensor(rate))).setType(x.type())


def drop_rate(part: torch.nn.Module) -> float | None:
    """Of timm's and torchvision's stochastic depth."""
    return getattr(part, {"DropPath": "drop_prob", "StochasticDepth": "p"}.get(type(part).__name__, ""), None)


def trace(module: torch.nn.Module, x: torch.Tensor) -> onnx.ModelProto:
    """It changes the module. Dropout shows if that is in training. Batch norm is put to rest, or the trace itself
    would move its statistics."""
    for part in module.modules():
        if part.training and (rate := drop_rate(part)):
            part.register_forward_hook(lambda _, __, result, rate=rate: DropSamples.apply(result, rate))
        if hasattr(part, "running_mean") or drop_rate(part) is not None:
            part.training = False
    file = io.BytesIO()
    forward = module.forward

    def first_output(x: torch.Tensor) -> torch.Tensor:
        """The exporter would make tensors of any further arguments."""
        result = forward(x)
        return result[0] if isinstance(result, tuple) else result

    module.forward = first_output
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (x,),
            file,
            dynamo=False,
            training=torch.onnx.TrainingMode.PRESERVE,
            do_constant_folding=False,
            opset_version=17,
            input_names=["input"],
            output_names=["output"],
            dynamic_axes={"input": {0: "batch"}, "output": {0: "batch"}},
        )
    model = onnx.load_from_string(file.getvalue())
    for node in model.graph.node:
        if node.op_type == "DropSamples":
            node.op_type, node.domain, node.doc_string = "Dropout", "", WHOLE_SAMPLES
        if node.op_type == "Dropout":
            del node.input[2:]  # Without its `training_mode`, other runtimes infer.
    del model.opset_import[1:]
    record(model, {"parameters": "\n".join(name for name, _ in module.named_parameters(remove_duplicate=False))})
    return model


def record(model: onnx.ModelProto, metadata: Mapping[str, object]) -> None:
    for key, value in metadata.items():
        if value:
            model.metadata_props.add(key=f"pragmanet.{key}", value=str(value))
