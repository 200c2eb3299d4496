"""The manual's commands. The words after ```sh say who runs a block:

quick    `make test`; each command takes under 20 seconds
long     `make test-full`
gpu      `make test-full`, where there is a card
cluster  nobody, since it would submit a job

A block marked `python long` is run by tests/long/test_wheel.py, and one marked `cpp FILE` quotes that file.
"""

import os
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import prototext
from runs import LAUNCHER_SETTINGS
from support import ROOT, TWIN, Program, write_file, write_pictures

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), ROOT / "results/README.md"]


def blocks(*kinds):
    return [
        pytest.param(kind.strip(), commands, id=f"{page.relative_to(ROOT).with_suffix('')}-{number}")
        for page in PAGES
        for number, (kind, commands) in enumerate(re.findall(r"^```sh(.*)\n([^`]*)```", page.read_text(), re.MULTILINE))
        if not kinds or kind.strip() in kinds
    ]


def furnish():
    """Writes the files that the manual's reader is supposed to have."""
    write_pictures("photos", ["cats", "dogs"], count=12)
    write_file("cat.png", Path("photos/cats/000.png").read_bytes())
    write_file("my.yaml", TWIN.read_text())
    for split in ("train", "test"):
        for part, white in (("images", 255), ("masks", 1)):
            Path("cells", split, part).mkdir(parents=True, exist_ok=True)
            for number in range(4):
                Image.fromarray(np.tri(9, 11, number, np.uint8) * white).save(f"cells/{split}/{part}/{number}.png")
    prototext.lbann()
    prototext.write_tables()
    reviews = [np.arange(2, 9 + n).tolist() for n in range(8)], [0, 1] * 4
    write_file("imdb.pkl", pickle.dumps(reviews) * 2)


def run(commands):
    for_root = dict(setting.split("=") for setting in LAUNCHER_SETTINGS)
    settings = {"HOME": str(Path.cwd()), "OMPI_MCA_rmaps_base_oversubscribe": "1", **for_root}
    settings["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"  # It has matplotlib.
    return Program("bash", "-euc")(commands, env=settings, timeout=None)
