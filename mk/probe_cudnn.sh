#!/usr/bin/env bash
# Finds cuDNN, cuBLAS and the CUDA runtime. They may come from a newer toolkit than the one that links our kernels.
set -uo pipefail
# shellcheck source=mk/probe.sh
source "$(dirname "$0")/probe.sh"

readonly program='#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
static_assert(CUDNN_VERSION >= 8100, "cuDNN 8.1 or later is needed");
int main() { return cudnnGetVersion() + cublasDestroy(nullptr) + cudaGetLastError(); }'

emit_cuda_library CUDNN "${CUDNN_ROOT:-}" '-lcudnn -lcublas -lcublasLt -lcudart' "$program" ||
  emit CUDNN_PROBLEM "cuDNN 8.1 or later and cuBLAS were not found ($(first_error)); set CUDNN_ROOT and CUDA_HOME"
