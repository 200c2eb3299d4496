#!/usr/bin/env bash
# Measures the table of docs/performance.md, and draws it. Options, such as --data, go to compare_pytorch.py.
set -euo pipefail
root=$(dirname "$(realpath "$0")")/..
table=${OUT:-$root/results/speed.csv}

make -s -C "$root" -j "$(nproc)" omp-cpu python PROGRAM=main-omp-cpu
PYTHONPATH=$root/build/default/python/main-omp-cpu "$root/scripts/compare_pytorch.py" --only table --rounds 3 --out "$table" "$@"
"$root/scripts/draw_speeds.py" "$table"
