"""PragmaNet beside PyTorch. The tests use `agreement`, `catalogue`, `idx` and `recording`, which need no PyTorch."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "python"))  # For the package's own way of tracing.
