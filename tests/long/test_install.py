"""From the tarball and from a clone to an installed copy that outlives its sources. Both take what is committed."""

import os
import shutil
from pathlib import Path

import pytest

from installed import EXAMPLES, assert_example_learns, build_with_pkg_config
from support import ROOT, TWIN, Program, events, write_pictures

pytestmark = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no clone")


def from_tarball():
    tarball = ROOT / Program("make", "-C", ROOT, "--no-print-directory")("dist").stdout.split()[-1]
    Path("sources").mkdir()
    Program("tar")("-C", "sources", "--strip-components=1", "-xf", tarball)


def from_clone():
    Program("git")("clone", ROOT.as_uri(), "sources")


@pytest.mark.parametrize("fetch", [from_tarball, from_clone])
def test_an_installed_copy_needs_no_sources(fetch, monkeypatch):
    for name in ("MAKEFLAGS", "MAKELEVEL", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(name, raising=False)
    fetch()
    prefix = Path("prefix").resolve()
    jobs = len(os.sched_getaffinity(0))
    Program("make", "-C", "sources")(f"-j{jobs}", "install", "PROGRAM=main-omp-cpu", f"PREFIX={prefix}")
    shutil.rmtree("sources")

    write_pictures("pictures", ["a", "b"])
    printed = Program(prefix / "bin/pragmanet")("train", TWIN, "--data", "pictures", "--out", "run").stdout
    assert "test accuracy" in printed
    assert Program("git", "-C", ROOT)("describe", "--always").stdout.strip() in str(events("run", "run"))
    assert_example_learns(build_with_pkg_config(prefix, EXAMPLES / "stripes.cpp"))
