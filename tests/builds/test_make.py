"""The Makefile, on a copy of the project that is never really built."""

import os
import shutil
from pathlib import Path

import pytest

from support import ROOT, Program


@pytest.fixture
def make(monkeypatch):
    for name in ("MAKEFLAGS", "MAKELEVEL", "CXX", "GPU_ARCH", "OFFLOAD_FLAGS"):
        monkeypatch.delenv(name, raising=False)
    for name in ("include", "mk", "models", "src"):
        shutil.copytree(ROOT / name, Path("a project") / name)
    shutil.copy(ROOT / "Makefile", "a project")
    return Program("make", "-C", "a project", "--no-print-directory")


def test_flags_are_honoured_and_headers_and_flags_are_tracked(make):
    target = "build/mine/host/src/core/files.o"
    arguments = ["BUILD=mine", "CXX=g++", "CXXFLAGS=-O0 -DMINE='\"x y\"'", "V=1", target]
    assert "g++ " in (printed := make(*arguments).stdout) and "-DMINE=" in printed
    assert "files.cpp" not in make(*arguments).stdout
    os.utime("a project/src/core/index.hpp", (0, Path("a project", target).stat().st_mtime + 0.001))
    assert "files.cpp" in make(*arguments).stdout
    assert "files.cpp" in make(*arguments, "CXXFLAGS=-O1").stdout


def test_a_missing_compiler_is_named_with_the_remedy(make):
    done = make.attempt("omp-cpu", "CXX=no-such-compiler")
    assert done.returncode != 0
    assert "no-such-compiler cannot build" in done.stderr and "make setup" in done.stderr
    assert "not found" in make("config", "CXX=no-such-compiler").stdout


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="this machine may have a GPU")
def test_without_an_offload_compiler_main_is_built_for_the_host_unless_a_gpu_is_named(make):
    assert "was built for the host only" in make("-n", "CXX=g++").stdout
    done = make.attempt("-n", "CXX=g++", "GPU_ARCH=sm_80")
    assert done.returncode != 0 and "g++ cannot offload to sm_80" in done.stderr


def test_help_and_clean_need_no_toolchain(make):
    assert "make omp-cpu" in make("help", "CXX=false").stdout
    Path("a project/build").mkdir()
    make("clean", "CXX=false")
    assert not Path("a project/build").exists()


def test_install_names_the_programs_that_it_knows(make):
    done = make.attempt("install", "PROGRAM=cudnn")
    assert done.returncode != 0 and "main-cudnn" in done.stderr


def test_dist_packs_what_is_committed_and_its_commit(make):
    assert "this is no clone" in make.attempt("dist").stderr
    git = Program("git", "-C", "a project", "-c", "user.name=A", "-c", "user.email=a@example.org")
    git("init")
    git("add", ".")
    git("commit", "--no-gpg-sign", "-m", "All")
    Path("a project/src/stray.cpp").touch()
    tarball = Path("a project", make("dist", "CXX=false").stdout.strip())
    Program("tar")("-xf", tarball)
    sources = Path(tarball.name.removesuffix(".tar.gz"))
    assert (sources / "mk/install.mk").exists() and not (sources / "src/stray.cpp").exists()
    assert (sources / "COMMIT").read_text() == git("describe", "--always").stdout
