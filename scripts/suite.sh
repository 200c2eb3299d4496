#!/usr/bin/env bash
# The built-in networks, timed beside PyTorch: suite.sh [--quick]. docs/profiling.md is the guide.
set -euo pipefail
command -v python3 >/dev/null || { echo 'error: the suite needs python3' >&2 && exit 1; }
exec python3 "$(dirname "$(realpath "$0")")/suite.py" "$@"
