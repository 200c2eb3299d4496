# shellcheck shell=bash
# What the probes share. Each tries the toolchain, and prints make variables; none reads a version number.

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

emit() { printf '%s := %s\n' "$1" "${2//\$/\$\$}"; }

default_compiler() {
  local name own=''
  # The libraries of environment.yml go with its compiler.
  [[ ! -e ${CONDA_PREFIX:-/nowhere}/include/CLI/CLI.hpp ]] || own=$CONDA_PREFIX/bin/g++
  for name in $own clang++-19 clang++ g++; do
    # shellcheck disable=SC2086
    if $name -fopenmp -E -include omp.h -x c++ /dev/null &>/dev/null; then
      echo "$name"
      return
    fi
  done
  echo c++
}

compiler=${CXX:-$(default_compiler)}

# The user's flags are split and unquoted by the shell, as they will be in a recipe.
compile_flags=() link_flags=()
eval "compile_flags=(${CPPFLAGS:-} ${CXXFLAGS:-}) link_flags=(${LDFLAGS:-})"

# shellcheck disable=SC2086
compile() { $compiler -std=c++20 "${compile_flags[@]}" "$@" 2>"$scratch/errors"; }

# builds SOURCE FLAG...: links $scratch/program.
builds() {
  printf '%s\n' "$1" >"$scratch/probe.cpp"
  shift
  rm -f "$scratch/program"
  compile "$scratch/probe.cpp" "$@" "${link_flags[@]}" -o "$scratch/program"
}

first_error() { { grep -iE 'error|fatal' "$scratch/errors" || cat "$scratch/errors"; } | head -n 1 | tr -d '#'; }

# has_header HEADER FLAG...
has_header() {
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | compile "${@:2}" -E -x c++ - >/dev/null
}

# LLVM keeps its OpenMP libraries outside the system's search path. Prints nothing for another compiler.
runtime_link_flags() {
  local resources folder
  # shellcheck disable=SC2086
  resources=$($compiler -print-resource-dir 2>/dev/null) || return 0
  for folder in "$resources/../.." "$resources"/../../*-linux-gnu; do
    if [[ -e $folder/libomp.so ]]; then
      folder=$(realpath "$folder")
      echo "-L$folder -Wl,-rpath,$folder"
      return
    fi
  done
}

# Exits with 0 if its region ran on a device.
# shellcheck disable=SC2034
readonly one_region='#include <omp.h>
int main() {
  int on_host = 1;
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
  return on_host;
}'

# emit_tiles NAME FLAG...: what the GPU tiles may count on with these offload flags, or why they can't be built.
emit_tiles() {
  local bounds kib
  [[ ${TUNED_GPU:-} != 0 ]] || { emit "$1_NO_TILES" 'the tiles were turned off' && return; }
  # An older runtime keeps some of a team's 48 KiB for itself, and an older Clang has no ompx_attribute.
  for bounds in 1 0; do
    for kib in 48 36; do
      local defines=("-DPRAGMANET_LAUNCH_BOUNDS=$bounds" "-DPRAGMANET_TEAM_KIB=$kib")
      builds '#include "tile_probe.hpp"' -O3 -fopenmp -Werror=extra-tokens -Imk -Isrc "${defines[@]}" "${@:2}" &&
        emit "$1_TILE_FLAGS" "${defines[*]}" && return
    done
  done
  emit "$1_NO_TILES" "$compiler cannot build the tiles ($(first_error))"
}

# emit_cuda_library NAME ROOT LINK_FLAGS SOURCE: succeeds if it builds with one of the CUDA toolkits.
emit_cuda_library() {
  local on_path toolkit root folder flags libraries
  on_path=$(command -v nvcc)
  for toolkit in "${CUDA_HOME:-}" "${on_path%/bin/nvcc}" /usr/local/cuda /usr; do
    [[ -n $toolkit ]] || continue
    flags='' libraries=''
    for root in $2 "$toolkit" "$toolkit"/targets/*; do
      [[ $root != /usr && -d $root/include ]] && flags+=" -isystem $root/include"
      for folder in "$root/lib64" "$root/lib"; do
        [[ $root != /usr && -d $folder ]] && libraries+=" -L$folder -Wl,-rpath,$folder"
      done
    done
    # shellcheck disable=SC2086
    if builds "$4" $flags $libraries $3; then
      emit "$1_FLAGS" "$flags"
      emit "$1_LIBS" "$libraries $3"
      return 0
    fi
  done
  return 1
}
