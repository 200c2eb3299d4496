"""What the release's manual offers is still there. A name leaves tests/data/interface.txt only through CHANGELOG.md."""

import re

from support import PROMISED, ROOT, Program

COMMANDS = {"experiment": [], "lbann": ["--model=m"]}


def test_every_option_is_kept(main):
    for command in PROMISED.keys() - {"make", "library"}:
        offered = re.findall(r"--[\w-]+", main(*COMMANDS.get(command, [command]), "--help").stdout)
        assert set(PROMISED[command].split()) <= set(offered), command


def test_every_make_target_and_variable_is_kept():
    offered = re.findall(r"[\w-]+", Program("make", "-C", ROOT)("help").stdout)
    assert set(PROMISED["make"].split()) <= set(offered)
