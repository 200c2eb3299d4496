"""ONNX's own test cases: each passes or is refused by name, and none gives a wrong answer."""

import copy
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from onnx_files import channels_last, needs_onnx, node, predictions

CASES = Path("/usr/share/libonnx-testdata/data")
pytestmark = [needs_onnx, pytest.mark.skipif(not CASES.is_dir(), reason="libonnx-testdata is not installed")]

FLOAT = onnx.TensorProto.FLOAT
OPERATORS = """Abs Add AveragePool BatchNormalization Clip Concat Conv ConvTranspose Div Dropout Elu Erf Exp Expand
    Flatten Gather Gemm GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish Identity
    InstanceNormalization LRN LSTM LayerNormalization LeakyRelu Log LogSoftmax MatMul Max MaxPool Mean
    Min Mul Neg PRelu Pad Pow Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum
    ReduceSumSquare Relu Reshape Resize Selu Sigmoid Slice Softmax Softplus Split Sqrt Squeeze Sub Sum
    Tanh Tile Transpose Unsqueeze"""
WINDOWS = "Conv ConvTranspose MaxPool AveragePool Resize"
# What docs/onnx.md lists as limits.
LIMITS = r"""lstm_|maxpool_2d_dilations|pow($|_bcast_array|_example|_types_(float32_)?int)|resize_.*(cubic|crop)
    |resize_downsample_(scales_linear_align_corners|sizes_linear_pytorch)"""


def float_cases(folder, kinds):
    """`predict` infers, so it has no use for a case of training. Nor has a network for an empty tensor."""
    for path in sorted((CASES / folder).glob("*/model.onnx")):
        graph = onnx.load(path).graph
        is_float = {value.type.tensor_type.elem_type for value in [*graph.input[:1], *graph.output]} == {FLOAT}
        is_float &= not re.search("uint|allowzero|start_out_of_bounds|zero_size", path.parent.name)
        if (
            len(graph.node) == 1
            and graph.node[0].op_type in kinds.split()
            and is_float
            and "training" not in path.parent.name
        ):
            yield path.parent


def as_one_sample(model, x, output, expected):
    """Makes the whole of the first input one flat sample, and likewise that output."""
    graph = model.graph
    nodes = [
        node("Reshape", "sample own_shape", graph.input[0].name),
        *graph.node,
        node("Reshape", f"{output} row", "y_"),
    ]
    shapes = {"own_shape": x.shape, "row": (1, expected.size)}
    shapes = [numpy_helper.from_array(np.array(shape, np.int64), name) for name, shape in shapes.items()]
    sample = helper.make_tensor_value_info("sample", FLOAT, [1, x.size])
    graph.CopyFrom(
        helper.make_graph(
            nodes, "graph", [sample], [helper.make_empty_tensor_value_info("y_")], [*graph.initializer, *shapes]
        )
    )
    return x.reshape(1, -1), expected.reshape(1, -1)


def passes(program, case):
    """The inputs after the first become initializers. Each output is tried alone, but for a norm's statistics."""
    whole = onnx.load(case / "model.onnx")
    first, *others = (onnx.load_tensor(path) for path in sorted(case.glob("test_data_set_0/input_*.pb")))
    for tensor, declared in zip(others, whole.graph.input[1:], strict=False):
        tensor.name = declared.name
    whole.graph.initializer.extend(others)
    whole.opset_import[0].version = max(whole.opset_import[0].version, 6)
    kind = whole.graph.node[0].op_type
    for i, output in enumerate(whole.graph.output[: 1 if kind == "LayerNormalization" else None]):
        model = copy.deepcopy(whole)
        x, expected = map(numpy_helper.to_array, (first, onnx.load_tensor(case / f"test_data_set_0/output_{i}.pb")))
        if kind not in WINDOWS.split():
            x, expected = as_one_sample(model, x, output.name, expected)
        onnx.save(model, "case.onnx")
        np.save("x.npy", x)
        done = program.attempt("predict", "case.onnx", "x.npy", "--json", "--scale=1", "--set=loss=squared_error")
        if done.returncode != 0:
            assert done.returncode == 1 and f"{kind} (" in done.stderr, f"{case.name}: {done.stderr}"
            return False
        np.testing.assert_allclose(predictions(done), channels_last(expected), rtol=1e-4, atol=1e-5, err_msg=case.name)
    return True


@pytest.mark.slow
def test_the_cases_of_every_operator_that_is_read_pass_but_for_the_stated_limits(main):
    verdicts = {case.name: passes(main, case) for case in float_cases("node", OPERATORS)}
    assert verdicts == {name: not re.match(LIMITS, name.removeprefix("test_"), re.VERBOSE) for name in verdicts}
    assert (sum(verdicts.values()), len(verdicts)) == (299, 322)


def test_pytorchs_convolutions_pass_with_their_groups_and_dilations(main):
    verdicts = [passes(main, case) for case in float_cases("pytorch-converted", "Conv ConvTranspose")]
    assert verdicts == [True] * 28
