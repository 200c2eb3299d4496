#!/usr/bin/env bash
# Whether the compiler can offload to LLVM's x86-64 devices.
set -uo pipefail
# shellcheck source=mk/probe.sh
source "$(dirname "$0")/probe.sh"

flags=-fopenmp-targets=x86_64-pc-linux-gnu
emit X86_FLAGS "$flags"
emit X86_TARGETS x86_64
# shellcheck disable=SC2046
if ! builds "$one_region" -fopenmp "$flags" $(runtime_link_flags) || ! OMP_TARGET_OFFLOAD=DEFAULT "$scratch/program"; then
  emit X86_PROBLEM "$compiler cannot offload to x86-64 devices; 'make setup' installs clang-19, which can"
fi
# shellcheck disable=SC2046
emit_tiles X86 "$flags" $(runtime_link_flags)
