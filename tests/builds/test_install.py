"""What `make install` leaves, after it has been moved. It shares build/; tests/long starts from nothing."""

import shutil
from pathlib import Path

import pytest

from installed import EXAMPLES, assert_example_learns, build_with_pkg_config, files_under
from runs import as_ranks
from support import PROMISED, ROOT, TWIN, Program, events, probed, weights_bytes, write_file, write_pictures

pytestmark = pytest.mark.xdist_group("they run make in the project")

make = Program("make", "-C", ROOT)


@pytest.fixture(autouse=True)
def without_library_path(monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    program = "main-omp-cpu" if probed("gpu", "GPU_PROBLEM") else "main"
    make("install", f"PROGRAM={program}", f"DESTDIR={folder}/a stage", "PREFIX=/opt/it's here")
    return (folder / "a stage/opt/it's here").rename(folder / "moved")


@pytest.fixture
def program(prefix):
    return Program(prefix / "bin/pragmanet")


def test_nothing_installed_looks_in_the_build_tree(prefix):
    for binary in [prefix / "bin/pragmanet", *prefix.rglob("*.so")]:
        needs = Program("ldd")(binary).stdout
        assert "not found" not in needs
        assert f"{ROOT}/build" not in needs + Program("readelf")("-d", binary).stdout


def test_the_library_keeps_every_symbol_that_it_has_promised(prefix):
    promised = PROMISED["library"].split()
    assert set(promised) <= set(Program("nm")("-D", prefix / "lib/libpragmanet.so").stdout.split())


def test_the_library_holds_no_parser_of_command_lines(prefix):
    assert "CLI::" in Program("nm")("-C", prefix / "bin/pragmanet").stdout
    assert "CLI::" not in Program("nm")("-C", prefix / "lib/libpragmanet.so").stdout


def test_the_example_builds_with_pkg_config_and_the_program_reads_its_weights(prefix, program):
    assert_example_learns(build_with_pkg_config(prefix, EXAMPLES / "stripes.cpp"))
    write_pictures("pictures", ["a"], count=1, shape=(8, 8))
    assert program.json("predict", "stripes.safetensors", "pictures")["class"] == "0"


def test_the_example_builds_with_cmake(prefix):
    cmake = Program("cmake")
    cmake("-S", EXAMPLES, "-B", "built", f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CXX_COMPILER=g++")
    cmake("--build", "built")
    assert_example_learns(Program("built/stripes"))


def test_the_library_trains_on_files_as_the_program_does_but_in_silence_and_without_mpi(prefix, program):
    write_pictures("pictures/train", ["a", "b", "c"], count=7, shape=(13, 11))
    write_pictures("pictures/test", ["a", "b", "c"], count=2, shape=(13, 11))
    picture = "pictures/test/c/002.png"
    program("train", TWIN, "--data", "pictures", "--epochs", 2, "--lr", 0.02, "--no-shuffle", "--out", "run")
    loss, chance = events("run", "test")[0]["loss"], program.json("predict", "run", picture)["probabilities"]["c"]

    user = build_with_pkg_config(prefix, Path(__file__).with_name("on_files.cpp"), "-fopenmp")
    done = user(TWIN, "pictures", picture, env={"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_RANK": "1"})
    assert list(map(float, done.stdout.split())) == pytest.approx([9, loss, loss, chance], abs=1e-4)
    assert weights_bytes(".") == weights_bytes("run")
    assert done.stderr == ""
    assert user(TWIN, "nowhere", picture).stdout == "the data folder nowhere does not exist\n"


def test_the_program_finds_its_mpi(program, digits):
    assert "MPI sums the gradients" in as_ranks(2, program)("train", TWIN, "--data", digits, "--on", "cpu").stderr


def test_uninstall_takes_all_that_was_installed_and_nothing_else(prefix):
    shutil.copytree(prefix, "stage/usr/local", symlinks=True)
    others = {"bin/other", "lib/pkgconfig/other.pc", "include/pragmanet/mine.hpp"}
    for name in others:
        write_file(f"stage/usr/local/{name}", "")
    make("uninstall", f"DESTDIR={Path('stage').resolve()}", "PREFIX=/usr/local", "CXX=false")
    assert files_under("stage/usr/local") == others
    assert not Path("stage/usr/local/lib/pragmanet").exists()
