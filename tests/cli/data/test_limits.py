"""An input past each limit of docs/limits.md, refused by name in a small address space."""

import gzip
import io
import json
import os
import resource
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import prototext
import tfrecord
from onnx_files import needs_onnx, node, write_onnx
from peer import idx
from support import TWIN, probed, write_file, write_model

ADDRESS_SPACE = 4 * 10**9
HEAD = "name: head, type: dense, outputs: 10"
needs_tables = pytest.mark.skipif(not probed("host", "WITH_TABLES"), reason="it needs libcsv")
needs_records = pytest.mark.skipif(not probed("host", "WITH_TFRECORD"), reason="it needs ISA-L and protobuf")


@pytest.fixture
def refuse(main):
    def cap():
        if "sanitize" not in main.command[0]:  # AddressSanitizer reserves terabytes.
            resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))

    def refused(file, cause, *arguments):
        error = main.error(*arguments, preexec_fn=cap)
        assert str(file) in error and cause in error

    return refused


def with_hole(path, start, size):
    os.truncate(write_file(path, start), size)
    return path


def gzip_of_zeros(start, megabytes):
    return gzip.compress(start) + gzip.compress(bytes(10**6)) * megabytes


def laughs(levels):
    lists = (f"  l{n}: &l{n} [{', '.join([f'*l{n - 1}' if n else 'ha'] * 9)}]\n" for n in range(levels))
    return "blocks:\n" + "".join(lists)


def nested_blocks(depth):
    inner = [f"b{n + 1}" for n in range(depth - 1)] + ["relu"]
    return "blocks:\n" + "".join(f"  b{n}: {{layers: [{{name: a, type: {it}}}]}}\n" for n, it in enumerate(inner))


MODELS = {
    "file": ([], "#" * 2**20, "the limit for such a file is 1048576"),
    "layers": (["name: a, type: relu, repeat: 5000"], "", "the limit is 5000 layers"),
    "layers written out": ([f"name: a{n}, type: relu" for n in range(5000)], "", "the limit is 5000 layers"),
    "inputs": ([f"name: a, type: add, from: [{'input, ' * 64}input]"], "", "the limit is 64 inputs"),
    "blocks": (["name: a, type: b0"], nested_blocks(17), "the limit is 16 levels of blocks"),
    "extent": (["name: a, type: dense, outputs: 1048577"], "", "from 1 to 1048576"),
    "joined channels": (
        ["name: a, type: dense, outputs: 1048576", "name: b, type: concat, from: [a, a]"],
        "",
        "the limit is 1048576 channels",
    ),
    "tensor": (["name: a, type: pad, padding: 1048576"], "", "over 2^30 elements"),
    "weights": (
        ["name: a, type: pad, padding: 1000", "name: b, type: dense, outputs: 1048576"],
        "",
        "over 2^40 weights",
    ),
    "vocabulary": (["name: a, type: embedding, vocabulary: 16777217, width: 1"], "", "from 1 to 2^24"),
    "rescaled channels": (
        ["name: a, type: dense, outputs: 1048576", "name: b, type: rescale, repeat: 4000"],
        "",
        "the limit is 2^22 rescaled channels",
    ),
    "aliases": ([], laughs(12), "the limit is 524288 values"),
    "alias of itself": ([], "blocks: &a {b: *a}", "this alias lies inside what it stands for"),
    "keys": ([], "parameters:\n" + "".join(f"  p{n}: 1\n" for n in range(1001)), "the limit is 1000 keys"),
    "nesting": ([], "blocks: " + "[" * 100_000, "the limit is 64 levels of nesting"),
}


@pytest.mark.parametrize("case", MODELS)
def test_a_model_file(refuse, case):
    layers, rest, cause = MODELS[case]
    model = Path(write_model([*layers, HEAD]))
    model.write_text(model.read_text() + rest)
    refuse(model, cause, "info", model)


def test_a_model_at_the_limit_of_layers_trains(main, digits):
    model = write_model(["name: a, type: relu, repeat: 4998", HEAD])
    assert "test accuracy" in main("train", model, "--data", digits, "--batch", 60, "--timers", "off").stdout


def tensors(header, data=b""):
    text = header.encode() if isinstance(header, str) else json.dumps(header).encode()
    return write_file("big.safetensors", struct.pack("<Q", len(text)) + text + data)


def entry(shape, begin, end):
    return {"dtype": "F32", "shape": shape, "data_offsets": [begin, end]}


WEIGHTS = {
    "header": (
        lambda: with_hole("big.safetensors", struct.pack("<Q", 10**8 + 1) + b"{", 2 * 10**8),
        "the limit is 1000",
    ),
    "nesting": (lambda: tensors('{"a":' + "[" * 10**6), "deeper than the limit of 64"),
    "axes": (lambda: tensors({"a": entry([1] * 33, 0, 4)}, bytes(4)), "more axes than the limit of 32"),
    "overflowing shape": (lambda: tensors({"a": entry([2**32, 2**32], 0, 0)}), "does not match its bytes"),
    "negative shape": (lambda: tensors({"a": entry([-1, -1], 0, 4)}, bytes(4)), "-1 should be a whole number"),
    "shared bytes": (
        lambda: tensors({f"a{n}": entry([10**6], 0, 4 * 10**6) for n in range(2000)}, bytes(4 * 10**6)),
        "does not start where another tensor ends",
    ),
    "memory": (lambda: with_hole("big.safetensors", struct.pack("<Q", 2) + b"{}", 10**12), "of memory"),
}


@pytest.mark.parametrize("case", WEIGHTS)
def test_weights(refuse, case):
    write, cause = WEIGHTS[case]
    refuse(write(), cause, "eval", "big.safetensors")


def test_a_baseline(refuse):
    refuse(
        write_file("deep.json", "[" * 10**6 + "]" * 10**6), "the limit of 64", "bench", TWIN, "--baseline", "deep.json"
    )
    refuse(with_hole("large.json", "{", 2**26 + 1), "the limit", "bench", TWIN, "--baseline", "large.json")


def chain(kind, count, inputs="", **attributes):
    names = ["x", *(f"t{n}" for n in range(count - 1)), "y"]
    return [node(kind, f"{names[n]} {inputs}", names[n + 1], **attributes) for n in range(count)]


ONNX = {
    "file": (lambda: with_hole("model.onnx", "", 2**31), "the limit for such a file"),
    "nodes": (lambda: write_onnx(chain("Identity", 100_001), [3]), "the limit is 100000"),
    "layers": (lambda: write_onnx(chain("Sigmoid", 5001), [3]), "the limit is 5000 layers"),
    "input": (lambda: write_onnx(chain("Clip", 1), [2**30]), "the limit is 2^20 along an axis"),
    "axes": (lambda: write_onnx(chain("Reshape", 1, "s"), [1], {"s": [1] * 33}), "the limit is 32 axes"),
    "computed": (
        lambda: write_onnx([node("ConstantOfShape", "s", "c"), *chain("Add", 1, "c")], [3], {"s": [2**35]}),
        "the limit is 4194304 elements",
    ),
    "reuse": (
        lambda: write_onnx(chain("Gemm", 4000, "w", transB=1), [1000], {"w": (1000, 1000)}),
        "which is the limit",
    ),
    "empty weights": (
        lambda: write_onnx(chain("Gemm", 1, "w b", transB=1), [3], {"w": np.zeros((2**39, 0), "f"), "b": (1,)}),
        "'w' is empty",
    ),
}


@needs_onnx
@pytest.mark.parametrize("case", ONNX)
def test_an_onnx_file(refuse, case):
    write, cause = ONNX[case]
    refuse(write(), cause, "info", "model.onnx")


@prototext.needs_libraries
@pytest.mark.parametrize(
    ("layers", "cause"), [(5001, "the limit is 5000 layers"), (70_000, "the limit for such a file")]
)
def test_an_lbann_file(refuse, layers, cause):
    refuse("model.prototext", cause, *prototext.lbann("model {" + "layer { relu {} }\n" * layers + "}"))


def npy_header(shape, padding=0):
    text = f"{{'descr': '|u1', 'fortran_order': False, 'shape': {shape}, }}{' ' * padding}\n".encode()
    return b"\x93NUMPY\x02\x00" + struct.pack("<I", len(text)) + text


def record_head(length):
    return struct.pack("<Q", length) + tfrecord.checksum(struct.pack("<Q", length))


IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
ONE_LABEL = {LABELS: idx.header(1) + b"\0"}


def case(name, files, cause, *marks):
    return pytest.param(files, cause, id=name, marks=marks)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        case("IDX axes", lambda: {IMAGES: idx.header(*[1] * 33) + b"\0", **ONE_LABEL}, "the limit is 32"),
        case(
            "IDX overflow",
            lambda: {IMAGES: idx.header(1, 0, 2**32 - 1, 2**32 - 1), **ONE_LABEL},
            "the limit is 1 to 2^30",
        ),
        case(
            "IDX samples",
            lambda: {LABELS: gzip_of_zeros(idx.header(2**31), 2200), IMAGES: b""},
            "the limit is 2147483647",
        ),
        case(
            "IDX promise", lambda: {IMAGES: gzip.compress(idx.header(1, 2**15, 2**15)), **ONE_LABEL}, "compressed ones"
        ),
        case("npy header", lambda: {"x.npy": npy_header((1,), 2**16), "y.npy": b""}, "the limit is 65536"),
        case("npy axes", lambda: {"x.npy": npy_header((1,) * 33) + b"\0", "y.npy": b""}, "the limit is 32"),
        case("npy overflow", lambda: {"x.npy": npy_header((2**32, 2**32)), "y.npy": b""}, "its header promises"),
        case(
            "npy samples",
            lambda: {"x.npy": gzip_of_zeros(npy_header((2**31,)), 2200), "y.npy": b""},
            "the limit is 2147483647",
        ),
        case("record", lambda: {"a.tfrecord": record_head(2**30 + 1)}, "the limit of 1 GiB", needs_records),
        case("line", lambda: {"a.csv": "1" * (2**25 + 1)}, "the limit of 32 MiB", needs_tables),
        case("cells", lambda: {"a.csv": "1," * 2**20 + "1"}, "more cells than the limit", needs_tables),
        case(
            "classes",
            lambda: {"a.csv": "label,a\n" + "".join(f"{n},0\n" for n in range(2**19 + 1))},
            "more classes than the limit of 524288",
            needs_tables,
        ),
        case("open quote", lambda: {"a.csv": '1,"' + "2,3\n" * 1000}, "never closed", needs_tables),
        case(
            "expansion",
            lambda: {"a.csv.gz": gzip.compress(b"label,a\n") + gzip.compress(b"0,0\n" * 10**6) * 1000},
            "over 500 times its size",
            needs_tables,
        ),
    ],
)
def test_a_data_set(refuse, files, cause):
    written = [write_file(f"data/{name}", content) for name, content in files().items()]
    shape = (1, 1, 1) if ".csv" in written[0] else (1, 12, 10)
    refuse(written[0], cause, "train", write_model([HEAD], shape), "--data", "data")


def claiming_to_be_huge(kind):
    """A small picture whose header says 30,000 x 30,000."""
    Image.new("RGB", (259, 259)).save(saved := io.BytesIO(), kind, progressive=True)
    start, rest = saved.getvalue()[:200], saved.getvalue()[200:]
    order = ">" if kind in ("JPEG", "PNG") else "<"
    start = start.replace(b"259 259", b"30000 30000").replace(*(struct.pack(f"{order}H", it) for it in (259, 30000)), 2)
    if kind == "PNG":
        start = start[:29] + struct.pack(">I", zlib.crc32(start[12:29])) + start[33:]
    return start + rest


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "PPM", "TIFF"])
def test_the_pixels_of_a_picture(refuse, kind):
    for name in "ab":
        write_file(f"data/test/{name}/1.png", claiming_to_be_huge(kind))
        write_file(f"data/train/{name}/1.png", "")
    refuse("data/test/a/1.png", "more pixels than the limit of 2^28", "train", TWIN, "--data", "data")


def test_the_size_of_a_pictures_file(refuse, main, digits):
    main("train", TWIN, "--data", digits, "--out", "run")
    refuse(with_hole("large.png", "", 2**30 + 1), "the limit for such a file", "predict", "run", "large.png")
