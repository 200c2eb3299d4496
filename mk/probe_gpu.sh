#!/usr/bin/env bash
# Finds a CUDA toolkit that works with the compiler. If there is none, prints GPU_PROBLEM, which stops the
# build, or GPU_FALLBACK, which builds for the host because nothing suggests that a GPU is wanted.
set -uo pipefail
# shellcheck source=mk/probe.sh
source "$(dirname "$0")/probe.sh"
runtime=$(runtime_link_flags)

# catch_flags FLAG...: what lets src/device/nvidia catch regions on their way to the runtime, if it is LLVM's.
catch_flags() {
  printf '%s\n' "$one_region" >"$scratch/probe.cpp"
  compile -O2 -fopenmp "$@" -c "$scratch/probe.cpp" -o "$scratch/probe.o" &&
    grep -qa __tgt_target_kernel "$scratch/probe.o" && echo -Wl,--wrap=__tgt_target_kernel,--wrap=__tgt_register_lib
}

if [[ -n ${OFFLOAD_FLAGS:-} ]]; then
  emit GPU_FLAGS "$OFFLOAD_FLAGS"
  targets=$(grep -oE '(sm_|gfx)[0-9a-f]+|nvptx|amdgcn' <<<"$OFFLOAD_FLAGS" | uniq | paste -sd,)
  emit GPU_TARGETS "${GPU_ARCH:-${targets:-the device of OFFLOAD_FLAGS}}"
  # shellcheck disable=SC2086
  builds "$one_region" -O2 -fopenmp $OFFLOAD_FLAGS $runtime ||
    emit GPU_PROBLEM "$compiler cannot build a target region with OFFLOAD_FLAGS: $(first_error)"
  # shellcheck disable=SC2086
  emit_tiles GPU $OFFLOAD_FLAGS $runtime
  # shellcheck disable=SC2086
  [[ $targets != *sm_* ]] || emit GPU_CATCH_FLAGS "$(catch_flags $OFFLOAD_FLAGS)"
  exit 0
fi

# The drivers of CUDA 11.2 to 11.4 have no compute_cap in nvidia-smi, so the driver itself is asked.
has_card=$(nvidia-smi -L 2>/dev/null | grep -m 1 '^GPU')
cards=''
if [[ -n $has_card && -z ${GPU_ARCH:-} ]] && builds '#include "card_probe.hpp"' -Imk -ldl; then
  cards=$(env -u CUDA_VISIBLE_DEVICES "$scratch/program" | sort -u | paste -sd,)
fi
# Neither Clang 15 nor CUDA 11.2 knows sm_90.
choices=("${GPU_ARCH:-${cards:-sm_80,sm_90}}")
[[ -n ${GPU_ARCH:-}$cards ]] || choices+=(sm_80)

# LLVM 18 and 19 link CUDA 13's cubins and then ignore them, so that everything runs on the host. So the program is
# run on a stand-in for the driver, which has one card of this architecture and ends with 42 when it is given code.
runtime_accepts_image() {
  local architecture=${1#sm_} driver=$scratch/driver
  runtime_folder=$(ldd "$scratch/program" | sed -nE 's|.* => (.*)/libomptarget\..*|\1|p' | head -n 1)
  mkdir -p "$driver"
  # Every function that the runtime names must exist.
  cat "$runtime_folder"/libomptarget*.so* 2>/dev/null | grep -aoE '\bcu[A-Z][A-Za-z0-9_]*' | sort -u |
    sed 's/.*/extern "C" __attribute__((weak)) int &() { return 0; }/' >"$driver/others.cpp"
  # shellcheck disable=SC2086
  $compiler -shared -fPIC -DARCHITECTURE="${architecture//[a-z]/}" -x c++ mk/driver_probe.hpp "$driver/others.cpp" \
    -Wl,-soname,libcuda.so.1 -o "$driver/libcuda.so.1" && ln -sf libcuda.so.1 "$driver/libcuda.so"
  OMP_TARGET_OFFLOAD=DEFAULT LD_LIBRARY_PATH=$driver:$runtime_folder:${LD_LIBRARY_PATH:-} "$scratch/program" &>/dev/null
  # With 0, a runtime that is tied to the real driver has run the region on a real card.
  [[ $? =~ ^(42|0)$ ]]
}

# toolkit_with TOOLKIT OPTIONS: prints a folder that is the toolkit, except that its ptxas adds the options.
toolkit_with() {
  local real copy
  real=$(realpath "$1")
  copy=build/toolkit-$(cksum <<<"$real $2" | cut -d' ' -f1)
  if [[ ! -x $copy/bin/ptxas ]]; then
    mkdir -p "$copy/bin"
    ln -sf "$real"/{include,lib64,nvvm} "$copy/" && ln -sf "$real"/bin/{fatbinary,nvlink} "$copy/bin/"
    printf '#!/bin/sh\nexec %q %s "$@"\n' "$real/bin/ptxas" "$2" >"$copy/bin/ptxas" && chmod +x "$copy/bin/ptxas"
  fi
  echo "$copy"
}

# ptxas_flags TOOLKIT FLAGS: line information serves profilers, and keeps the PTX in the program. A spill is a warning.
# Clang 15 has its own way to pass these on at link time, and 16 and 21 have none.
ptxas_flags() {
  local options=(-lineinfo --warn-on-spills --warn-on-local-memory-usage ${WERROR:+--warning-as-error})
  keeps_ptx "$2" "${options[*]/#/-Xcuda-ptxas }" || keeps_ptx "$2" "${options[*]/#/-Wl,--ptxas-arg=}" ||
    keeps_ptx "$2" "--cuda-path=$(toolkit_with "$1" "${options[*]}")"
}

# keeps_ptx FLAGS LINK_FLAGS: prints the latter if so.
keeps_ptx() {
  # shellcheck disable=SC2086
  builds "$one_region" -O2 -fopenmp $1 $2 $runtime && grep -qa nv_debug_ptx_txt "$scratch/program" && echo "$2"
}

# works_with TOOLKIT TARGETS: prints the variables if so, and otherwise adds to `rejected`.
works_with() {
  local toolkit=$1 targets=${2// /,} flags
  flags="--offload-arch=${targets//,/ --offload-arch=} -foffload-lto --cuda-path=$toolkit -Wno-unknown-cuda-version"
  # glibc 2.41 declares a complex type of 128 bits, which an older Clang refuses on a GPU. Nothing here uses it.
  # shellcheck disable=SC2086
  builds "$one_region" -O2 -fopenmp $flags $runtime || ! grep -q __TC__ "$scratch/errors" || {
    flags+=' -D__TC__=__DC__'
    builds "$one_region" -O2 -fopenmp $flags $runtime
  }
  if [[ ! -e $scratch/program ]]; then
    rejected+="; with $toolkit for $targets: $(first_error)"
    return 1
  elif ! runtime_accepts_image "${targets%%,*}"; then
    rejected+="; its OpenMP runtime would ignore the code from $toolkit for $targets and run on the host"
    return 1
  fi
  emit GPU_TARGETS "$targets"
  emit GPU_FLAGS "$flags"
  emit GPU_LINK_FLAGS "$(ptxas_flags "$toolkit" "$flags")"
  # shellcheck disable=SC2086
  emit_tiles GPU $flags $runtime
  # shellcheck disable=SC2086
  emit GPU_CATCH_FLAGS "$(catch_flags $flags)"
  # Before LLVM 19 the runtime opens a plug-in by its bare name, which it may not find unless we have loaded it.
  emit GPU_PLUG_IN_FLAGS "$(find "$runtime_folder/" -maxdepth 1 -name 'libomptarget.rtl.cuda*.so' -printf '-Wl,--auxiliary=%f ')"
  emit GPU_TOOLKIT_VERSION "$toolkit, $("$toolkit/bin/ptxas" --version | grep -o 'release.*')"
  emit GPU_REJECTED "$rejected"
}

rejected='' runtime_folder=''
on_path=$(command -v ptxas)
declare -A tried
for toolkit in "${CUDA_HOME:-}" .deps/cuda12 "${on_path%/bin/ptxas}" /usr/local/cuda /usr/local/cuda-* /usr/lib/cuda; do
  [[ -n $toolkit && -x $toolkit/bin/ptxas && -z ${tried[$(realpath "$toolkit")]:-} ]] || continue
  tried[$(realpath "$toolkit")]=yes
  for targets in "${choices[@]}"; do works_with "$toolkit" "$targets" && exit; done
done

emit GPU_TARGETS "${choices[0]}"
reason="$compiler cannot offload to ${choices[0]}${rejected:-; no CUDA toolkit was found}."
reason+=" 'make setup' gets clang-19 and CUDA 12, or set CUDA_HOME"
if [[ -n ${GPU_ARCH:-}$has_card ]]; then
  emit GPU_PROBLEM "$reason; 'make omp-cpu' needs neither"
else
  emit GPU_FALLBACK "$reason"
fi
