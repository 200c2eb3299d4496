"""The rest of the manual's commands, in order, in one clone of what is committed."""

import os
import re
import shutil

import pytest

import manual
from support import ROOT, Program

pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no clone")


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    Program("git")("clone", ROOT.as_uri(), folder)
    (folder / ".deps").symlink_to(ROOT / ".deps")
    Program("make", "-C", folder)(f"-j{len(os.sched_getaffinity(0))}", "all", "omp-cpu", timeout=None)
    return folder


@pytest.mark.parametrize(("kind", "commands"), manual.blocks("long", "gpu", "cluster"))
def test_a_long_block(kind, commands, request, monkeypatch):
    if kind == "cluster":
        pytest.skip("it would submit a job")
    for tool in ["nvidia-smi"] * (kind == "gpu") + ["micromamba"] * ("micromamba" in commands):
        if not shutil.which(tool):
            pytest.skip(f"it needs {tool}")
    for name in ("MAKEFLAGS", "MAKELEVEL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(request.getfixturevalue("clone"))
    shutil.rmtree("run", ignore_errors=True)
    manual.furnish()
    assert manual.run(re.sub(r"^make test.*", "", commands, flags=re.MULTILINE)).stdout
