#!/usr/bin/env bash
# Finds NCCL and the CUDA runtime.
set -uo pipefail
# shellcheck source=mk/probe.sh
source "$(dirname "$0")/probe.sh"

readonly program='#include <nccl.h>
int main() { return ncclGroupStart() + cudaGetLastError(); }'

emit_cuda_library NCCL "${NCCL_ROOT:-}" '-lnccl -lcudart' "$program" ||
  emit NCCL_PROBLEM "it was not found ($(first_error)); set NCCL_ROOT and CUDA_HOME, or MPI will sum the gradients"
