#!/usr/bin/env bash
# Repeats the tables of docs/performance.md with main-omp-cpu. Options, such as --data, go to compare_pytorch.py.
set -euo pipefail
scripts=$(dirname "$(realpath "$0")")

"$scripts/compare_pytorch.py" --only speed --batch 32 --rounds 7 --steps 20 "$@"
"$scripts/compare_pytorch.py" --only speed --batch 1000 --rounds 7 --steps 3 "$@"
"$scripts/compare_pytorch.py" --only speed --batch 7500 --rounds 3 --steps 1 "$@"
"$scripts/compare_pytorch.py" --only race "$@"
"$scripts/compare_pytorch.py" --only inference --rounds 3 "$@"
"$scripts/compare_pytorch.py" --only training --rounds 3 --steps 2 "$@"
"$scripts/compare_pytorch.py" --only memory "$@"
"$scripts/compare_pytorch.py" --only fine-tuning --data /usr/share/datasets/fashion-mnist
"$scripts/compare_pytorch.py" --only speed-run --data /usr/share/datasets/fashion-mnist --rounds 1
suite=("$scripts/suite.sh" --quick --program "$(printf %q "$scripts/../main-omp-cpu")")
"${suite[@]}" --rounds 3 --models smallnet lstm candle-autoencoder
"${suite[@]}" --rounds 1 --models alexnet googlenet resnet18 crescendonet cosmoflow
