"""Using an installed copy."""

import re
import shlex
from pathlib import Path

from support import ROOT, Program

EXAMPLES = ROOT / "examples"


def build_with_pkg_config(prefix, source, *flags):
    found = Program("pkg-config")("--cflags", "--libs", "pragmanet", env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"})
    Program("g++")("-Wall", "-Wextra", "-Werror", *flags, source, *shlex.split(found.stdout), "-o", source.stem)
    return Program(Path(source.stem).resolve())


def assert_example_learns(example):
    done = example()
    assert "accuracy 1\n" in done.stdout and re.search(r"dense forward: \S+ ms", done.stdout)
    assert done.stderr == ""


def files_under(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if not path.is_dir()}
