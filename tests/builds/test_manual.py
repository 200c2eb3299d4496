"""The manual's quick commands work as they are written, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import manual
from runs import mpirun
from support import ROOT, write_digits


def test_every_block_says_who_runs_it():
    assert {block.values[0] for block in manual.blocks()} == {"quick", "long", "gpu", "cluster"}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/guides/*.md"))], ids=lambda page: page.stem
)
def test_a_guides_blocks_are_run_or_quote_code_that_is(page):
    for heading, text in re.findall(r"^```(.*)\n([^`]*)```", page.read_text(), re.MULTILINE):
        if heading.startswith("cpp "):
            assert text in (ROOT / heading.split()[1]).read_text()
        else:
            assert heading.startswith("sh ") or heading in ("python long", "text")


@pytest.mark.parametrize(("kind", "commands"), manual.blocks("quick"))
def test_a_quick_block(kind, commands):
    if "mpirun" in commands:
        mpirun()
    for name in ("main-omp-cpu", "scripts"):
        Path(name).symlink_to(ROOT / name)
    Path("main").symlink_to(ROOT / ("main" if (ROOT / "main").exists() else "main-omp-cpu"))
    write_digits(Path("MNIST"), (28, 28), train=1000)
    manual.furnish()
    assert manual.run(commands).stdout


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for target, heading in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
