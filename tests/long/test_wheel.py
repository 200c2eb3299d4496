"""The Python package, installed as a user would, in an environment of its own."""

import re
import sys
from pathlib import Path

import pytest

import manual
from environment import python_with
from support import ROOT, Program, events, write_pictures

pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no clone")


@pytest.fixture(scope="module", params=["wheel", "git"])
def environment(request, tmp_path_factory):
    """It borrows PyTorch, which is slow to install."""
    folder = tmp_path_factory.mktemp("environment")
    Program(sys.executable)("-m", "venv", folder)
    if request.param == "wheel":
        Program("make", "-C", ROOT)("wheel", timeout=None)
    source = next(ROOT.glob("build/wheel/*.whl")) if request.param == "wheel" else f"git+{ROOT.as_uri()}"
    Program(folder / "bin/pip")("install", source, timeout=None)
    borrowed = Program(python_with({name: name for name in ("torch", "torchvision", "onnx")}, "pytorch"))
    packages = borrowed("-c", "import sysconfig; print(sysconfig.get_path('purelib'))").stdout
    (next(folder.glob("lib/*/site-packages")) / "pytorch.pth").write_text(packages)
    return folder


@pytest.mark.parametrize("page", [page for page in manual.PAGES if "```python long" in page.read_text()], ids=str)
def test_the_manuals_python_runs(environment, page):
    script = "\n".join(re.findall(r"^```python long\n([^`]*)```", page.read_text(), re.MULTILINE))
    assert Program(environment / "bin/python")("-c", script, env={"MPLBACKEND": "agg"}).stdout


def test_the_command_reads_pictures(environment):
    write_pictures("photos", ["a", "b"], count=10)
    assert "classes: a, b" in Program(environment / "bin/pragmanet")("train", "mnist-fast", "--data", "photos").stdout


@pytest.mark.skipif(not any(ROOT.glob("MNIST/train-images*")), reason="scripts/get_mnist.sh has not been run")
def test_the_command_reaches_99_per_cent(environment):
    Program(environment / "bin/pragmanet")("train", "mnist-fast", "--data", ROOT / "MNIST", "--out", Path("run"))
    assert events("run", "test")[0]["accuracy"] >= 0.99
