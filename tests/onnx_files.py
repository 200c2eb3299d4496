"""Making ONNX files, and running them here and in ONNX Runtime."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from support import probed

needs_onnx = pytest.mark.skipif(not probed("host", "WITH_ONNX"), reason="it needs protobuf and libonnx-dev")


def node(kind, inputs, output, **attributes):
    return helper.make_node(kind, inputs.split(), [output], name=f"the {output}", **attributes)


def write_onnx(nodes, sample, constants=None, *, batch=1, opset=17, name="model.onnx", **options):
    """It reads x and writes y. A constant that is given as a tuple is noise of that shape."""
    random = np.random.RandomState(0)
    tensors = [
        numpy_helper.from_array(random.uniform(-1, 1, it).astype("f") if isinstance(it, tuple) else np.asarray(it), key)
        for key, it in (constants or {}).items()
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [batch, *sample])
    graph = helper.make_graph(nodes, "graph", [x], [helper.make_empty_tensor_value_info("y")], tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8), name, **options)
    return name


def predictions(done):
    rows = map(json.loads, done.stdout.splitlines())
    return np.array([row["outputs"] if "outputs" in row else list(row["probabilities"].values()) for row in rows])


def channels_last(array):
    return np.moveaxis(array, 1, -1).reshape(len(array), -1)


def in_runtime(model, x):
    session = onnxruntime.InferenceSession(str(model))
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def softmax(logits):
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)
