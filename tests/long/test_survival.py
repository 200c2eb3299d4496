"""Many kills, and ranks that share nothing but a network."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from runs import LAUNCHER_SETTINGS, RESTLESS, assert_same_run, kill_and_resume, mpirun
from support import Program, notices, write_file

TRAIN = ["train", RESTLESS, "--data", "digits", "--timers", "off"]


def test_fifty_runs_killed_at_random_end_on_the_same_bits(main, digits):
    train = [*TRAIN, "--epochs", 8, "--checkpoint-every", 2]
    main(*train, "--out", "whole")
    in_saves = 0
    for seed in range(50):
        in_saves += kill_and_resume(main, train, f"run-{seed}", np.random.RandomState(seed), kills=5)
        assert_same_run(f"run-{seed}", "whole")
    print(f"{in_saves} of 250 kills left a partial file")
    assert in_saves > 0


@pytest.fixture
def two_hosts():
    """Network namespaces, by their addresses, with a veth pair between them."""
    names = {f"10.231.0.{number}": f"pragmanet-{os.getpid()}-{number}" for number in (1, 2)}
    first, second = names.values()
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", first], check=False).returncode != 0:
        pytest.skip("making network namespaces needs iproute2 and root")
    ip = Program("ip")
    try:
        ip("netns", "add", second)
        ip("-n", first, "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", second)
        for address, name in names.items():
            ip("-n", name, "address", "add", f"{address}/24", "dev", "wire")
            for link in ("wire", "lo"):
                ip("-n", name, "link", "set", link, "up")
        yield names
    finally:
        for name in names.values():
            ip.attempt("netns", "delete", name)


def test_a_run_spans_two_hosts_over_tcp(main, digits, two_hosts):
    mpirun()
    first, second = two_hosts.values()
    shell = f'#!/bin/sh\nshift\nexec ip netns exec {second} unshare --uts sh -c "hostname second; $*"\n'
    Path(write_file("remote-shell", shell)).chmod(0o755)
    options = [
        "--host",
        ",".join(two_hosts),
        "--mca",
        "plm_rsh_agent",
        Path("remote-shell").resolve(),
        "--bind-to",
        "none",
    ]
    options += ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "-x", "OMP_NUM_THREADS=1"]
    launched = Program("ip", "netns", "exec", first, "env", *LAUNCHER_SETTINGS, "mpirun", *options, *main.command)
    assert notices(launched(*TRAIN, "--out", "ranks"), "rank 1 is on second")
    sent = Program("ip", "netns", "exec", second, "cat")("/sys/class/net/wire/statistics/tx_bytes").stdout
    assert int(sent) > 36 * 4 * 12000  # Steps times the gradient's bytes.
    main(*TRAIN, "--devices", 2, "--out", "devices")
    assert_same_run("ranks", "devices")
