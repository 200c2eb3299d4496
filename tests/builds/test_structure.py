"""Dependencies point one way. docs/architecture.md draws them."""

import re
from collections import Counter
from pathlib import Path

import pytest

from support import ROOT

# A folder may include its own headers, and those of the folders before it.
ORDER = [
    "core",
    "device",
    "ops",
    "backend",
    "nn",
    "data",
    "io",
    "cluster",
    "train",
    "check",
    "report",
    "run",
    "cli",
    "api",
]
BACK_ENDS = ("backend/loops/", "backend/tuned/", "backend/cudnn/")
SOURCES = {str(path.relative_to(ROOT / "src")): path.read_text() for path in (ROOT / "src").rglob("*.[ch]pp")}


def includes(*prefixes):
    found = [
        (name, header)
        for name, text in SOURCES.items()
        for header in re.findall(r'^#include "(\w+/.*)"', text, re.MULTILINE)
        if name.startswith(prefixes) and not header.startswith("pragmanet/")
    ]
    assert found
    return found


def test_no_folder_includes_a_later_one():
    def place(name):
        return ORDER.index(name.split("/")[0])

    assert [(name, header) for name, header in includes("") if place(header) > place(name)] == []


@pytest.mark.parametrize(
    ("folders", "strangers"),
    [
        (("nn/", "io/", "train/", "report/", "run/", "cli/", "api/"), BACK_ENDS),
        (("api/",), ("cli/",)),
        (("data/", "cluster/"), ("ops/", "backend/", "nn/")),
        (("backend/loops/",), BACK_ENDS[1:]),
        (("backend/tuned/cpu/",), ("backend/tuned/gpu/", "backend/cudnn/")),
        (("backend/tuned/gpu/",), ("backend/tuned/cpu/", "backend/cudnn/")),
        (("backend/cudnn/",), ("backend/tuned/",)),
    ],
)
def test_folders_keep_to_themselves(folders, strangers):
    assert [(name, header) for name, header in includes(*folders) if header.startswith(strangers)] == []


def test_only_a_back_end_has_conditional_code():
    conditional = [name for name, text in SOURCES.items() if re.search(r"^#\s*if", text, re.MULTILINE)]
    assert [name for name in conditional if not name.startswith(BACK_ENDS[1:])] == []


def test_the_public_headers_need_only_the_standard_library():
    text = "".join(path.read_text() for path in (ROOT / "include/pragmanet").iterdir())
    assert re.findall(r'#include (?!<\w+>|"pragmanet/).*', text) == []


def test_no_folder_of_sources_is_crowded():
    assert [folder for folder, files in Counter(Path(name).parent for name in SOURCES).items() if files > 15] == []


def test_only_the_command_line_knows_cli11():
    assert [name for name, text in SOURCES.items() if "<CLI/" in text] == ["cli/options.cpp"]
