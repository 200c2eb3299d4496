"""How PyTorch is started, to be at its fastest."""

import os

from environment import python_with

# Without these, glibc hands every large tensor back to the kernel, and PyTorch takes twice as long.
TUNED_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}
HELD_TO = {
    "best": {},
    "avx2": {
        "PRAGMANET_ISA": "avx2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    },
}


def python(with_onnx: bool = False) -> str:
    """One that has PyTorch, which is installed into .deps/pytorch if this one hasn't."""
    names = ["torch", "numpy", "safetensors"]
    names += ["torchvision", "timm", "onnx", "onnxscript", "onnxruntime", "openvino"] * with_onnx
    return python_with({name: name for name in names}, "pytorch")


def tuned_environment(threads: int, isa: str = "best") -> dict[str, str]:
    """The allocator and the libraries read these at start-up."""
    counts = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(threads))
    return {**os.environ, **TUNED_ALLOCATOR, **HELD_TO[isa], **counts}
