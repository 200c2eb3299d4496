#!/usr/bin/env bash
# The whole study, from a fresh clone: reproduce.sh --quick | --full. docs/guides/paper.md is the guide.
set -euo pipefail
scripts=$(dirname "$(realpath "$0")")

case " $* " in
  *' --bin '* | *' --bin='* | *' -h '* | *' --help '*) ;;
  *' --quick '* | *' --full '*) "$scripts/setup.sh" study ;;
esac
command -v python3 >/dev/null || { echo 'error: the study needs python3' >&2 && exit 1; }
exec python3 "$scripts/reproduce.py" "$@"
