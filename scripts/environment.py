"""Finds a Python that has a script's packages, installing them into .deps/ if none has."""

import importlib.util
import os
import subprocess
import sys
import venv
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parent.parent


def python_with(packages: Mapping[str, str], name: str) -> str:
    """`packages` gives what pip calls each module. `name` is that of the folder in .deps/."""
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


def require_matplotlib() -> None:
    """May start this script again, in another Python."""
    python = python_with({"matplotlib": "matplotlib>=3.6"}, "figures")
    if python != sys.executable:
        os.execv(python, [python, *sys.argv])


def run_script(main: Callable[[], int]) -> NoReturn:
    """Turns a failure into one line."""
    try:
        sys.exit(main())
    except (OSError, RuntimeError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("error: interrupted")
