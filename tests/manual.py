"""The manual's commands. The words after ```sh say who runs a block:

quick    `make test`; each command takes under 20 seconds
long     `make test-full`
gpu      `make test-full`, where there is a card
cluster  nobody, since it would submit a job
"""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import prototext
from runs import LAUNCHER_SETTINGS
from support import ROOT, TWIN, Program, write_file, write_pictures

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "results/README.md"]


def blocks(*kinds):
    return [
        pytest.param(kind.strip(), commands, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, (kind, commands) in enumerate(re.findall(r"^```sh(.*)\n([^`]*)```", page.read_text(), re.MULTILINE))
        if not kinds or kind.strip() in kinds
    ]


def furnish():
    """Writes the files that the manual's reader is supposed to have."""
    write_pictures("photos", ["cats", "dogs"], count=12)
    write_file("cat.png", Path("photos/cats/000.png").read_bytes())
    write_file("my.yaml", TWIN.read_text())
    prototext.lbann()
    prototext.write_tables()
    reviews = [np.arange(2, 9 + n).tolist() for n in range(8)], [0, 1] * 4
    write_file("imdb.pkl", pickle.dumps(reviews) * 2)


def run(commands):
    for_root = dict(setting.split("=") for setting in LAUNCHER_SETTINGS)
    settings = {"HOME": str(Path.cwd()), "OMPI_MCA_rmaps_base_oversubscribe": "1", **for_root}
    return Program("bash", "-euc")(commands, env=settings, timeout=None)
