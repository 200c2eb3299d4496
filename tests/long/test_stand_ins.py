"""The simulator's cuDNN, cuBLAS and NCCL against PyTorch, and against planted mistakes."""

import pytest

from peer import launch
from support import ROOT, Program, probed


def test_the_stand_ins_agree_with_pytorch_and_refuse_mistakes():
    library = ROOT / "build/gpusim/libgpusim_vendor.so"
    if not library.exists():
        pytest.skip("needs cuDNN, cuBLAS and NCCL")
    folders = [word[2:] for word in probed("cudnn", "CUDNN_LIBS").split() if word.startswith("-L")]
    variables = {"GPUSIM_DEVICES": "3", "LD_PRELOAD": str(library), "LD_LIBRARY_PATH": ":".join(folders)}
    python = Program(launch.python(with_onnx=False), "-B", "-m", "unittest")
    assert python(cwd=ROOT / "tests/gpusim/tests/vendor", env=variables).stderr.endswith("OK\n")
