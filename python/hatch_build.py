"""Fills a wheel with what `make python` builds. PROGRAM, and make's other variables, come from the environment."""

import os
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MakeHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("there is no editable install; 'make python' builds a package for PYTHONPATH")
        program, jobs = os.environ.get("PROGRAM", "main"), len(os.sched_getaffinity(0))
        subprocess.run(["make", "-C", self.root, f"-j{jobs}", "python", f"PROGRAM={program}"], check=True)
        package = Path(self.root, "build", os.environ.get("BUILD") or "default", "python", program, "pragmanet")
        build_data["force_include"][str(package)] = "pragmanet"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"
