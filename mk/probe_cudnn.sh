#!/usr/bin/env bash
# Finds cuDNN, cuBLAS and the CUDA runtime. They may come from a newer toolkit than the one that links our kernels.
set -uo pipefail
# shellcheck source=mk/probe.sh
source "$(dirname "$0")/probe.sh"

readonly program='#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
static_assert(CUDNN_MAJOR >= 8, "cuDNN 8 or later is needed");
int main() { return cudnnGetVersion() + cublasDestroy(nullptr) + cudaGetLastError(); }'

on_path=$(command -v nvcc)
for toolkit in "${CUDA_HOME:-}" "${on_path%/bin/nvcc}" /usr/local/cuda /usr; do
  [[ -n $toolkit ]] || continue
  flags='' libraries=''
  for root in ${CUDNN_ROOT:-} "$toolkit" "$toolkit"/targets/*; do
    [[ $root != /usr && -d $root/include ]] && flags+=" -isystem $root/include"
    for folder in "$root/lib64" "$root/lib"; do
      [[ $root != /usr && -d $folder ]] && libraries+=" -L$folder -Wl,-rpath,$folder"
    done
  done
  libraries+=' -lcudnn -lcublas -lcudart'
  # shellcheck disable=SC2086
  if builds "$program" $flags $libraries; then
    emit CUDNN_FLAGS "$flags"
    emit CUDNN_LIBS "$libraries"
    exit 0
  fi
done
emit CUDNN_PROBLEM "cuDNN 8 or 9 and cuBLAS were not found ($(first_error)); set CUDNN_ROOT and CUDA_HOME"
