#!/usr/bin/env bash
# Makes a manylinux wheel for the CPU in the folder $1, with every library that it needs inside.
set -euo pipefail
readonly folder=$1 tools=.deps/wheel

if [[ ! -x $tools/bin/auditwheel ]]; then
  echo "installing auditwheel and patchelf into $tools"
  python3 -m venv $tools
  $tools/bin/python -m pip install -q --disable-pip-version-check auditwheel patchelf
fi
rm -rf "$folder"
PROGRAM=main-omp-cpu PORTABLE=1 $tools/bin/python -m pip wheel -q --disable-pip-version-check --no-deps -w "$folder/plain" .
PATH=$PWD/$tools/bin:$PATH auditwheel repair -w "$folder" "$folder"/plain/*.whl 2>"$folder/auditwheel.log" ||
  { tail "$folder/auditwheel.log" >&2 && false; }
rm -r "$folder/plain"
ls "$folder"/*.whl
