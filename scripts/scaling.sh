#!/usr/bin/env bash
# Strong and weak scaling over ranks: scaling.sh [--model NAME] [--ranks 1 2 4]. docs/cluster.md is the guide.
set -euo pipefail
command -v python3 >/dev/null || { echo 'error: the scaling study needs python3' >&2 && exit 1; }
exec python3 "$(dirname "$(realpath "$0")")/scaling.py" "$@"
