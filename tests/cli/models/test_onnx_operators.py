"""Nodes, alone and as exporters combine them: what they compute, and which are refused."""

import numpy as np
import onnx
import pytest

from onnx_files import channels_last, in_runtime, needs_onnx, node, predictions, write_onnx

pytestmark = needs_onnx

SAMPLE = (4, 7, 5)
F = np.float32
IDIOMS = {
    "ceil_mode": ([node("MaxPool", "x", "y", kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)], {}),
    "depthwise, then ReLU6": (
        [node("Conv", "x w", "a", group=4, auto_pad="SAME_UPPER", strides=[2, 2]), node("Clip", "a low high", "y")],
        {"w": (4, 1, 3, 2), "low": F(0), "high": F(0.6)},
    ),
    "a border before a convolution": (
        [node("Pad", "x pads", "a"), node("Conv", "a w b", "y", pads=[1, 0, 0, 2], dilations=[2, 1])],
        {"pads": [0, 0, 1, 2, 0, 0, 0, 1], "w": (3, 4, 2, 3), "b": (3,)},
    ),
    "squeeze and excite": (
        [node("ReduceMean", "x", "a", axes=[2, -1]), node("HardSigmoid", "a", "b"), node("Mul", "b x", "y")],
        {},
    ),
    "an activation whose input has another reader": (
        [node("Conv", "x w", "a"), node("Relu", "a", "b"), node("Concat", "a b", "y", axis=1)],
        {"w": (3, 4, 1, 1)},
    ),
    "normalising by hand": (
        [node("Sub", "x mean", "a"), node("Div", "a spread", "y")],
        {"mean": (4, 1, 1), "spread": F(0.25)},
    ),
    "a channel shuffle": (
        [
            node("Reshape", "x groups", "a"),
            node("Transpose", "a", "b", perm=[0, 2, 1, 3, 4]),
            node("Reshape", "b back", "y"),
        ],
        {"groups": [-1, 2, 2, 7, 5], "back": [-1, 4, 7, 5]},
    ),
    "a class token, and attention with time before the batch": (
        [
            node("Reshape", "x tokens", "a"),
            node("Shape", "x", "count", end=1),
            node("Concat", "count ones", "copies", axis=0),
            node("Expand", "cls_token copies", "b"),
            node("Concat", "b a", "c", axis=1),
            node("Transpose", "c", "d", perm=[1, 0, 2]),
            node("Reshape", "d heads", "e"),
            node("Transpose", "e", "q", perm=[1, 0, 2]),
            node("Transpose", "e", "k", perm=[1, 2, 0]),
            node("MatMul", "q k", "f"),
            node("Add", "f mask", "g"),
            node("Softmax", "g", "h"),
            node("MatMul", "h q", "i"),
            node("Reshape", "i flat", "y"),
        ],
        {
            "tokens": [-1, 4, 35],
            "ones": [1, 1],
            "cls_token": (1, 1, 35),
            "heads": [5, -1, 7],
            "mask": (5, 5),
            "flat": [-1, 175],
        },
    ),
    "einsum, with its axes in other orders": (
        [
            node("Einsum", "x x", "a", equation="b h i d, b h j d -> b j h i"),
            node("Einsum", "x a", "y", equation="bhjd,bjhi->bhdi"),
        ],
        {},
    ),
    "a border that is worked out from the shape": (
        [
            node("Shape", "x", "a"),
            node("Sub", "a least", "b"),
            node("Clip", "b zero one", "c"),
            node("Mul", "c pixels", "after"),
            node("Concat", "before after", "pads", axis=0),
            node("Pad", "x pads", "y"),
        ],
        {"least": [0, 0, 4, 6], "zero": 0, "one": 1, "pixels": [0, 0, 1, 1], "before": [0, 0, 0, 1]},
    ),
    "generalised mean pooling, whose exponent is trained": (
        [
            node("Clip", "x least", "a"),
            node("Pow", "a pool.weight", "b"),
            node("GlobalAveragePool", "b", "c"),
            node("Reciprocal", "pool.weight", "root"),
            node("Pow", "c root", "y"),
        ],
        {"least": F(1e-6), "pool.weight": np.full(1, 3, F)},
    ),
    "a border that cuts one side and wraps round to the other": (
        [node("Pad", "x pads", "y", mode="wrap")],
        {"pads": [0, 0, -2, 3, 0, 0, 3, -1]},
    ),
    "an LSTM both ways along each row, with all its outputs read": (
        [
            node("Transpose", "x", "a", perm=[3, 0, 2, 1]),
            node("Reshape", "a rows", "b"),
            onnx.helper.make_node(
                "LSTM", ["b", "w", "r", "bias"], ["c", "d", "e"], hidden_size=3, direction="bidirectional"
            ),
            node("Add", "c d", "f"),
            node("Mul", "f e", "g"),
            node("Transpose", "g", "h", perm=[2, 0, 1, 3]),
            node("Reshape", "h flat", "y"),
        ],
        {"rows": [5, -1, 4], "w": (2, 12, 4), "r": (2, 12, 3), "bias": (2, 24), "flat": [-1, 210]},
    ),
    "GELU before opset 20": (
        [
            node("Div", "x root", "a"),
            node("Erf", "a", "b"),
            node("Add", "b one", "c"),
            node("Mul", "x c", "d"),
            node("Mul", "d half", "y"),
        ],
        {"root": F(2**0.5), "one": F(1), "half": F(0.5)},
    ),
    "group norm as PyTorch writes it": (
        [
            node("Reshape", "x groups", "a"),
            node("InstanceNormalization", "a ones zeros", "b"),
            node("Reshape", "b back", "c"),
            node("Mul", "c norm.weight", "y"),
        ],
        {
            "groups": [0, 2, -1],
            "ones": np.ones(2, F),
            "zeros": np.zeros(2, F),
            "back": [0, 4, 7, 5],
            "norm.weight": (4, 1, 1),
        },
    ),
    "view(x.size(0), -1), then a linear layer in pieces": (
        [
            node("Shape", "x", "shape"),
            node("Gather", "shape zero", "count"),
            node("Unsqueeze", "count axes", "counts"),
            node("Concat", "counts rest", "flat", axis=0),
            node("Reshape", "x flat", "a"),
            node("Transpose", "w", "turned"),
            node("MatMul", "a turned", "b"),
            node("Add", "bias b", "y"),
        ],
        {"zero": 0, "axes": [0], "rest": [-1], "w": (3, 140), "bias": (3,)},
    ),
}


@pytest.mark.parametrize("idiom", IDIOMS)
def test_an_idiom_gives_onnx_runtimes_result(main, idiom):
    nodes, constants = IDIOMS[idiom]
    model = write_onnx(nodes, SAMPLE, constants, batch="N", opset=19 if "wraps" in idiom else 17)
    x = np.random.RandomState(1).uniform(-1, 1, (3, *SAMPLE)).astype(F)
    np.save("x.npy", x)
    found = predictions(main("predict", model, "x.npy", "--json", "--set", "loss=squared_error"))
    np.testing.assert_allclose(found, channels_last(in_runtime(model, x)), atol=1e-5)


@pytest.mark.parametrize(
    ("mode", "scale", "expected"),
    [
        ("nearest", 0.8, [0, 1, 2, 3, 5, 6, 7, 8]),
        ("nearest", 1 / 3, [0, 3, 6]),
        ("nearest", 1.6, [0, 0, 1, 1, 2, 3, 3, 4, 5, 5, 6, 6, 7, 8, 8, 9]),
        ("linear", 1.05, list(range(10))),
    ],
)
def test_a_scale_picks_pytorchs_pixels(main, mode, scale, expected):
    resize = node("Resize", "x", "y", mode=mode, nearest_mode="floor", coordinate_transformation_mode="asymmetric")
    resize.input.extend(["", "scales"])
    model = write_onnx([resize], (1, 10), {"scales": np.array([1, 1, scale], F)})
    np.save("x.npy", np.arange(10, dtype=F).reshape(1, 1, 10))
    assert main.json("predict", model, "x.npy", "--scale=1")["outputs"] == expected


def test_an_lstms_zeros_may_have_as_many_directions_as_the_batch_has_samples(main):
    lstm = node("LSTM", "a w r", "b", hidden_size=3, direction="bidirectional")
    lstm.input.extend(["", "", "zeros", "zeros"])
    nodes = [node("Expand", "zero shape", "zeros"), node("Transpose", "x", "a", perm=[1, 0, 2]), lstm]
    nodes += [node("Transpose", "b", "c", perm=[2, 0, 1, 3]), node("Flatten", "c", "y")]
    constants = {"zero": F(0), "shape": [2, 2, 3], "w": (2, 12, 4), "r": (2, 12, 3)}
    model, x = write_onnx(nodes, (5, 4), constants, batch=2), np.random.RandomState(1).rand(2, 5, 4).astype(F)
    np.save("x.npy", x)
    found = predictions(main("predict", model, "x.npy", "--json", "--scale=1", "--set=loss=squared_error"))
    np.testing.assert_allclose(found, in_runtime(model, x), atol=1e-5)


def test_a_dilated_window_must_hold_a_pixel(main):
    def pool(size):
        return write_onnx([node("MaxPool", "x", "y", kernel_shape=[size], dilations=[2], pads=[size - 1] * 2)], (3, 1))

    assert "would step over the input's 1 pixel" in main.error("info", pool(2))
    assert "maxpool" in main("info", pool(3)).stdout


@pytest.mark.parametrize("batch", ["N", 4])
@pytest.mark.parametrize(
    "nodes",
    [
        [node("ReduceMean", "x", "a", axes=[0]), node("Sub", "x a", "y")],
        [node("Softmax", "x", "y", axis=0)],
        [node("Einsum", "x x", "y", equation="bhid,chid->hibc")],
        [node("Flatten", "x", "a"), node("Transpose", "a", "b"), node("MatMul", "a b", "y")],
        [node("Transpose", "x", "y", perm=[1, 0, 2, 3])],
    ],
)
def test_a_network_that_mixes_its_samples_is_refused(main, nodes, batch):
    assert "batch" in main.error("info", write_onnx(nodes, SAMPLE, batch=batch))


@pytest.mark.parametrize(
    "equation", ["bhid,bhjd", "bhid,bhid->bhid", "...id,...jd->...ij", "bhid,bhjd->bij", "bhd,bjd->bhj"]
)
def test_an_einsum_that_is_no_matrix_product_is_refused(main, equation):
    model = write_onnx([node("Einsum", "x x", "y", equation=equation)], SAMPLE)
    assert f"'{equation}' is not a product" in main.error("info", model)


@pytest.mark.parametrize("attributes", [{}, {"approximate": "tanh"}])
def test_gelu_gives_onnx_runtimes_result_far_from_zero_too(main, attributes):
    model = write_onnx([node("Gelu", "x", "y", **attributes)], SAMPLE, opset=20)
    x = np.linspace(-30, 30, np.prod(SAMPLE), dtype=F).reshape(1, *SAMPLE)
    np.save("x.npy", x)
    found = predictions(main("predict", model, "x.npy", "--json", "--scale=1", "--set", "loss=squared_error"))
    np.testing.assert_allclose(found, channels_last(in_runtime(model, x)), atol=1e-5)
