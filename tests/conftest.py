from pathlib import Path

import pytest

pytest.register_assert_rewrite("runs", "support")

from support import ROOT, Program, write_digits  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--program", default=ROOT / "main-omp-cpu", help="the build that tests/cli runs")
    parser.addoption("--full", action="store_true", help="the long form of a test that has two")


def pytest_make_parametrize_id(val, argname):
    """A file's bytes may hold the time, and workers that run side by side must agree on every test's name."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    for name in ("OMP_TARGET_OFFLOAD", "PRAGMANET_ISA"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def main(request):
    return Program(ROOT / request.config.getoption("--program"))


@pytest.fixture
def digits():
    """IDX files for the twin."""
    return write_digits(Path("digits"), (12, 10))


@pytest.fixture
def mnist():
    """A few images of MNIST's size, where the program looks by default."""
    return write_digits(Path("MNIST"), (28, 28))
