"""ONNX's own test cases in float32, for every operator that is read."""

import copy
import functools
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from onnx_files import channels_last, needs_onnx, node, predictions
from support import events, write_arrays

pytestmark = needs_onnx

STORED = Path("/usr/share/libonnx-testdata/data")
needs_stored_cases = pytest.mark.skipif(not STORED.is_dir(), reason="libonnx-testdata is not installed")

FLOAT = onnx.TensorProto.FLOAT
ON_IMAGES = "AveragePool Conv ConvTranspose GroupNormalization MaxPool Resize"
ON_CONSTANTS = "Ceil Constant ConstantOfShape Cos CumSum Floor Mod Range ReduceProd ScatterND Sin"
OPERATORS = f"""{ON_IMAGES} {ON_CONSTANTS} Abs Add BatchNormalization Cast CastLike Clip Concat Div Dropout Einsum Elu
    Erf Exp Expand Flatten Gather Gelu Gemm GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish Identity
    InstanceNormalization LRN LSTM LayerNormalization LeakyRelu Log LogSoftmax MatMul Max MaxPool Mean Min Mish Mul
    Neg PRelu Pad Pow Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare Relu Reshape Selu
    Sigmoid Slice Softmax Softplus Split Sqrt Squeeze Sub Sum Tanh Tile Transpose Unsqueeze Where"""
# Its answer is written with four digits.
ROUNDED = {"test_averagepool_2d_ceil_last_window_starts_on_pad": 5e-5}

# ONNX 1.12 has other answers for these than PyTorch, ONNX Runtime and the current cases of the same names.
CORRECTED = [f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("linear", "cubic")]


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: list
    outputs: list

    @property
    def kind(self):
        return self.model.graph.node[0].op_type

    def is_one_of(self, kinds):
        """A network has no empty tensor, and ONNX's dropout draws from NumPy's generator."""
        graph = self.model.graph
        types = {value.type.tensor_type.elem_type for value in graph.input} - {FLOAT}
        return (
            len(graph.node) == 1
            and self.kind in kinds.split()
            and graph.output[0].type.tensor_type.elem_type == FLOAT
            and not (types and self.kind.startswith("Cast"))
            and all(array(tensor).size for tensor in [*self.inputs[:1], *self.outputs])
            and "training_dropout" not in self.name
        )


def array(tensor):
    return numpy_helper.to_array(tensor) if isinstance(tensor, onnx.TensorProto) else np.asarray(tensor)


def stored_cases(folder, kinds):
    """Of ONNX 1.12, whose opsets have attributes where later ones have inputs."""
    for path in sorted((STORED / folder).glob("*/model.onnx")):
        model = onnx.load(path)
        if model.graph.input and not model.graph.input[0].type.HasField("tensor_type"):
            continue
        if len(model.graph.node) == 1 and model.graph.node[0].op_type in kinds.split():
            inputs, outputs = (
                [onnx.load_tensor(file) for file in sorted(path.parent.glob(f"test_data_set_0/{side}_*.pb"))]
                for side in ("input", "output")
            )
            yield from filter(lambda case: case.is_one_of(kinds), [Case(path.parent.name, model, inputs, outputs)])


@functools.cache
def current_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [Case(case.name, case.model, *case.data_sets[0]) for case in collect_testcases()]
    return [case for case in cases if case.is_one_of(OPERATORS)]


def network_of(case, output):
    """Returns its input and the answer. The first input of floats is the samples, and the others are initializers."""
    graph, inputs, expected = case.model.graph, list(map(array, case.inputs)), array(case.outputs[output])
    folds = case.kind in ON_CONSTANTS.split()
    first = None if folds else next(i for i, values in enumerate(inputs) if values.dtype == np.float32)
    constants = {graph.input[i].name: values for i, values in enumerate(inputs) if i != first}
    nodes, result = list(graph.node), graph.output[output].name
    x, name = (np.zeros(expected.shape, "f"), "zeros") if folds else (inputs[first], graph.input[first].name)
    if folds:  # A network's constants must be finite.
        nodes += [node("Equal", f"{result} {result}", "same"), node("Where", f"same {result} odd", "number")]
        nodes += [node("Max", "number least", "above"), node("Min", "above most", "finite")]
        nodes.append(node("Add", "zeros finite", result := "sum"))
        constants |= {"odd": np.array(77, "f"), "least": np.array(-1e9, "f"), "most": np.array(1e9, "f")}
        expected = np.nan_to_num(expected, nan=77).clip(-1e9, 1e9)
    if case.kind not in ON_IMAGES.split() and "training" not in case.name:  # It all becomes one flat sample.
        nodes = [node("Reshape", "sample own_shape", name), *nodes, node("Reshape", f"{result} row", "flat")]
        constants |= {"own_shape": np.array(x.shape, np.int64), "row": np.array([1, expected.size])}
        x, expected, name, result = x.reshape(1, -1), expected.reshape(1, -1), "sample", "flat"
    model = copy.deepcopy(case.model)
    model.opset_import[0].version = max(model.opset_import[0].version, 6)
    tensors = [*graph.initializer, *(numpy_helper.from_array(values, key) for key, values in constants.items())]
    ends = [helper.make_tensor_value_info(name, FLOAT, x.shape)], [helper.make_empty_tensor_value_info(result)]
    model.graph.CopyFrom(helper.make_graph(nodes, "graph", *ends, tensors))
    onnx.save(model, "case.onnx")
    return x, expected


def try_in_training(program, case):
    """With the answer as its target, a step has no loss."""
    x, expected = network_of(case, 0)
    data = write_arrays(case.name, x, channels_last(expected))
    program("train", "case.onnx", "--data", data, "--scale=1", "--lr=0", "--out", f"{data}/run")
    assert events(f"{data}/run", "epoch")[0]["loss"] < 1e-10, case.name


def try_case(program, case):
    """Each output is tried alone, but for a norm's statistics, dropout's mask and pooling's indices."""
    if "training" in case.name:
        return try_in_training(program, case)
    for output in range(len(case.outputs) if case.kind in ("LSTM", "Split") else 1):
        x, expected = network_of(case, output)
        np.save("x.npy", x)
        found = predictions(program("predict", "case.onnx", "x.npy", "--json", "--scale=1", "--set=loss=squared_error"))
        bound = ROUNDED.get(case.name, 1e-5)
        np.testing.assert_allclose(found, channels_last(expected), rtol=1e-4, atol=bound, err_msg=case.name)


def assert_all_pass(program, cases, count):
    faults = {}
    for case in cases:
        try:
            try_case(program, case)
        except AssertionError as fault:
            faults[case.name] = " ".join(str(fault).split())[:300]
    assert not faults, "\n".join(f"{name}: {fault}" for name, fault in faults.items())
    assert len(cases) == count


@pytest.mark.slow
def test_the_current_cases_pass(main):
    assert_all_pass(main, current_cases(), 433)


@needs_stored_cases
@pytest.mark.slow
def test_the_cases_of_older_opsets_pass(main):
    assert_all_pass(main, [case for case in stored_cases("node", OPERATORS) if case.name not in CORRECTED], 352)


@needs_stored_cases
def test_pytorchs_convolutions_pass_with_their_groups_and_dilations(main):
    assert_all_pass(main, list(stored_cases("pytorch-converted", "Conv ConvTranspose")), 28)
