from pathlib import Path

import pytest

pytest.register_assert_rewrite("runs", "support")

from support import ROOT, Program, write_digits  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--program", default=ROOT / "main-omp-cpu", help="the build that tests/cli runs")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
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
