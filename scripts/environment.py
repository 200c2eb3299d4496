"""What the scripts share: a Python that has their packages, the default program, and how they fail."""

import argparse
import importlib.util
import os
import subprocess
import sys
import venv
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent.parent


def default_program() -> Path:
    return next((ROOT / name for name in ("main", "main-omp-cpu") if (ROOT / name).exists()), ROOT / "main")


def count(text: str) -> int:
    """An option's type."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def python_with(packages: Mapping[str, str], name: str) -> str:
    """`packages` gives what pip calls each module. If this Python lacks any, they go into .deps/`name`."""
    if all(importlib.util.find_spec(module) for module in packages):
        return sys.executable
    folder = ROOT / ".deps" / name
    wanted = " ".join(packages.values())
    present = (folder / "complete").read_text().split() if (folder / "complete").exists() else []
    if not set(packages.values()) <= set(present):
        print(f"installing {wanted} into {folder}", flush=True)
        if not importlib.util.find_spec("ensurepip"):
            raise RuntimeError(f"this Python lacks {wanted}, and cannot install it without python3-venv")
        venv.create(folder, with_pip=True)
        pip = [str(folder / "bin/python"), "-m", "pip", "install", "-q", "--disable-pip-version-check"]
        subprocess.run([*pip, *packages.values()], check=True)
        (folder / "complete").write_text(" ".join([*present, wanted]))
    return str(folder / "bin/python")


def switch_to(python: str) -> None:
    """Starts this script again, unless that Python is running it."""
    if python != sys.executable:
        os.execv(python, [python, *sys.argv])


def require_matplotlib() -> None:
    """May start this script again, in another Python."""
    switch_to(python_with({"matplotlib": "matplotlib>=3.6"}, "figures"))


def run_script(main: Callable[[], int]) -> NoReturn:
    """Turns a failure into one line."""
    try:
        sys.exit(main())
    except (OSError, RuntimeError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("error: interrupted")
