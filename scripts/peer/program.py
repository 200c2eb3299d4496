"""Running PragmaNet."""

import shlex
import subprocess
from collections.abc import Iterable


def output_of(command: Iterable[object]) -> str:
    """Its notices are dropped, unless it fails."""
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{shlex.join(words)} failed: {done.stderr.strip() or f'status {done.returncode}'}")
    return done.stdout
