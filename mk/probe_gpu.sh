#!/usr/bin/env bash
# Finds a CUDA toolkit that works with the compiler. If there is none, prints GPU_PROBLEM, which stops the
# build, or GPU_FALLBACK, which builds for the host because nothing suggests that a GPU is wanted.
set -uo pipefail
# shellcheck source=mk/probe.sh
source "$(dirname "$0")/probe.sh"
runtime=$(runtime_link_flags)

if [[ -n ${OFFLOAD_FLAGS:-} ]]; then
  emit GPU_FLAGS "$OFFLOAD_FLAGS"
  targets=$(grep -oE '(sm_|gfx)[0-9a-f]+|nvptx|amdgcn' <<<"$OFFLOAD_FLAGS" | uniq | paste -sd,)
  emit GPU_TARGETS "${GPU_ARCH:-${targets:-the device of OFFLOAD_FLAGS}}"
  # shellcheck disable=SC2086
  builds "$one_region" -O2 -fopenmp $OFFLOAD_FLAGS $runtime ||
    emit GPU_PROBLEM "$compiler cannot build a target region with OFFLOAD_FLAGS: $(first_error)"
  # shellcheck disable=SC2086
  emit GPU_NO_TILES "$(why_no_tiles $OFFLOAD_FLAGS $runtime)"
  exit 0
fi

cards=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
  sed -nE 's/^([0-9]+)\.([0-9])$/sm_\1\2/p' | sort -u | paste -sd,)
targets=${GPU_ARCH:-${cards:-sm_80,sm_90}}
targets=${targets// /,}
emit GPU_TARGETS "$targets"

# LLVM 19 links CUDA 13's cubins and then ignores them, so that everything runs on the host. A runtime that
# accepts the image opens the driver; this stand-in for the driver reports that by ending the program.
runtime_accepts_image() {
  mkdir -p "$scratch/driver"
  # shellcheck disable=SC2086
  echo 'extern "C" void _exit(int); int opened = (_exit(42), 0);' |
    $compiler -shared -fPIC -x c++ - -o "$scratch/driver/libcuda.so"
  OMP_TARGET_OFFLOAD=DEFAULT LD_LIBRARY_PATH=$scratch/driver:${LD_LIBRARY_PATH:-} "$scratch/program" &>/dev/null
  (($? == 42))
}

rejected='' ignored=''
on_path=$(command -v ptxas)
declare -A tried
for toolkit in "${CUDA_HOME:-}" .deps/cuda12 "${on_path%/bin/ptxas}" /usr/local/cuda /usr/local/cuda-* /usr/lib/cuda; do
  [[ -n $toolkit && -x $toolkit/bin/ptxas && -z ${tried[$(realpath "$toolkit")]:-} ]] || continue
  tried[$(realpath "$toolkit")]=yes
  flags="--offload-arch=$targets -foffload-lto --cuda-path=$toolkit -Wno-unknown-cuda-version"
  # shellcheck disable=SC2086
  if ! builds "$one_region" -O2 -fopenmp $flags $runtime; then
    rejected+="; with $toolkit: $(first_error)"
  elif ! runtime_accepts_image; then
    rejected+="; its OpenMP runtime would ignore the code from $toolkit and run on the host"
    ignored=yes
  else
    emit GPU_FLAGS "$flags"
    # Line information serves profilers, and keeps the PTX in the program. A spill is a warning.
    for_ptxas=$(printf -- '-Xcuda-ptxas %s ' -lineinfo --warn-on-spills --warn-on-local-memory-usage \
      ${WERROR:+--warning-as-error})
    # shellcheck disable=SC2086
    builds "$one_region" -O2 -fopenmp $flags $for_ptxas $runtime && emit GPU_LINK_FLAGS "$for_ptxas"
    # shellcheck disable=SC2086
    emit GPU_NO_TILES "$(why_no_tiles $flags $runtime)"
    emit GPU_TOOLKIT_VERSION "$toolkit, $("$toolkit/bin/ptxas" --version | grep -o 'release.*')"
    emit GPU_REJECTED "$rejected"
    exit 0
  fi
done

reason="$compiler cannot offload to $targets${rejected:-; no CUDA toolkit was found}."
reason+=" 'make setup' gets clang-19 and CUDA 12, or set CUDA_HOME"
if [[ -n ${GPU_ARCH:-}$cards$ignored ]]; then
  emit GPU_PROBLEM "$reason; 'make omp-cpu' needs neither"
else
  emit GPU_FALLBACK "$reason"
fi
