"""ONNX's own test cases: each passes or is refused by name, and none gives a wrong answer."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from onnx_files import channels_last, needs_onnx, predictions

CASES = Path("/usr/share/libonnx-testdata/data")
pytestmark = [needs_onnx, pytest.mark.skipif(not CASES.is_dir(), reason="libonnx-testdata is not installed")]

FLOAT = onnx.TensorProto.FLOAT
LAYERS = "Conv MaxPool AveragePool GlobalMaxPool GlobalAveragePool Gemm LRN"
OTHERS = """MatMul BatchNormalization Dropout Add Sub Mul Div Sum Mean Concat ReduceMean ReduceMax Pad Clip Relu
    LeakyRelu Sigmoid Tanh Selu HardSigmoid HardSwish Softmax LogSoftmax Flatten Reshape Squeeze Unsqueeze Identity"""


def float_cases(folder, kinds, least_opset):
    for path in sorted((CASES / folder).glob("*/model.onnx")):
        graph, opset = (model := onnx.load(path)).graph, model.opset_import[0].version
        is_float = {value.type.tensor_type.elem_type for value in [*graph.input[:1], *graph.output]} == {FLOAT}
        if len(graph.node) == 1 and graph.node[0].op_type in kinds.split() and is_float and opset >= least_opset:
            yield path.parent


def passes(program, case):
    """The inputs after the first become initializers."""
    model = onnx.load(case / "model.onnx")
    x, *others = (onnx.load_tensor(path) for path in sorted(case.glob("test_data_set_0/input_*.pb")))
    for tensor, declared in zip(others, model.graph.input[1:], strict=False):
        tensor.name = declared.name
    model.graph.initializer.extend(others)
    onnx.save(model, "case.onnx")
    x, expected = map(numpy_helper.to_array, (x, onnx.load_tensor(case / "test_data_set_0/output_0.pb")))
    np.save("x.npy", x)
    kind, outputs = model.graph.node[0].op_type, model.graph.output
    done = program.attempt(
        "predict", "case.onnx", "x.npy", "--json", "--scale=1", *["--set=loss=squared_error"] * ("max" not in kind)
    )
    if done.returncode != 0:
        names = [f"{kind} (", f"'{model.graph.input[0].name}'", f"'{outputs[0].name}'", f"has {len(outputs)} outputs"]
        assert done.returncode == 1 and any(name in done.stderr for name in names), f"{case.name}: {done.stderr}"
        return False
    expected = np.exp(expected) if kind == "LogSoftmax" else expected
    np.testing.assert_allclose(predictions(done), channels_last(expected), rtol=1e-4, atol=1e-5, err_msg=case.name)
    return True


def test_all_but_four_cases_of_the_layers_pass(main):
    verdicts = {case.name: passes(main, case) for case in float_cases("node", LAYERS, 11)}
    assert [name for name, passed in verdicts.items() if not passed] == [
        "test_gemm_all_attributes",
        "test_gemm_default_matrix_bias",
        "test_gemm_transposeA",
        "test_maxpool_2d_dilations",
    ]
    assert len(verdicts) == 44


def test_no_case_of_the_other_operators_is_wrong(main):
    verdicts = [passes(main, case) for case in float_cases("node", OTHERS, 11)]
    assert (sum(verdicts), len(verdicts)) == (19, 121)


def test_pytorchs_convolutions_pass_with_their_groups_and_dilations(main):
    assert [passes(main, case) for case in float_cases("pytorch-converted", "Conv", 0)] == [True] * 26
