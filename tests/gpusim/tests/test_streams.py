"""Streams, events, graphs and dynamic shared memory: each right use passes, and each planted fault shows."""

import sys
from pathlib import Path

import pytest

from support import Program, simulator

SCENES = Path(__file__).parent / "programs/scenes.py"


def play(scene, *faults, options=()):
    done = Program(simulator(), *options, "--", sys.executable, SCENES).attempt(scene, *faults)
    return done.returncode, done.stdout.strip(), done.stderr


@pytest.mark.parametrize(
    ("scene", "right", "fault", "wrong"),
    [
        ("two_streams", "11", "no wait", "1"),
        ("two_streams", "11", "no event", "1"),
        ("download", "1.0", "no wait", "nan"),
        ("upload", "8", "early reuse", "101"),
        ("graph", "6", "no wait", "0"),
    ],
)
def test_work_that_nothing_waited_for_has_not_happened(scene, right, fault, wrong):
    assert play(scene)[:2] == (0, right)
    assert play(scene, fault)[:2] == (0, wrong)


@pytest.mark.parametrize(
    ("scene", "fault", "cause"),
    [
        ("graph", "wait inside", "cannot be waited for while it is being captured"),
        ("graph", "allocation inside", "cannot be allocated during a capture"),
        ("download", "early free", "freed memory"),
        ("timing", "no wait", "an event is still queued"),
        ("dynamic_memory", "no opt-in", "the limits are 1024 threads and 49152 bytes"),
        ("dynamic_memory", "overrun", "an overrun at offset 200000 of the shared variable `dynamic shared memory`"),
    ],
)
def test_a_misuse_ends_the_program(scene, fault, cause):
    assert play(scene)[0] == 0
    status, _, errors = play(scene, fault)
    assert status == 70 and cause in errors


def test_a_team_can_have_no_more_shared_memory_than_its_card():
    assert play("dynamic_memory")[:2] == (0, "5")
    assert "cuFuncSetAttribute gave 1" in play("dynamic_memory", options=["--sm", 80])[2]


def test_a_branch_goes_where_its_table_says():
    assert [play("branch_table", index)[:2] for index in range(3)] == [(0, "10"), (0, "20"), (70, "")]


def test_waits_launches_and_distinct_bytes_are_counted():
    counts = play("graph", options=["--stats"])[2]
    assert all(line in counts for line in ("waits: 2\n", "one by one: 0\n", "graphs launched: 3\n"))
    launches, _, _, distinct = next(line for line in counts.splitlines() if line.endswith(" add")).split()[1:5]
    assert (launches, distinct) == ("3", str(3 * 2 * 32))
