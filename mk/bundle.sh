#!/usr/bin/env bash
# Completes and packs a folder that holds freshly linked programs: bundle.sh FOLDER KERNEL_LIBRARY...
set -euo pipefail
# shellcheck source=mk/probe.sh
source "$(dirname "$0")/probe.sh"
readonly bundle=$1 kernels=$2

# The node provides the C and C++ runtimes, and NVIDIA's libraries.
mkdir -p "$bundle/lib"
cp "${@:2}" "$bundle/lib/"
{ ldd "$kernels" && ldd "$bundle/main"; } | sed -nE 's/.* => (.*) \(0x.*/\1/p' |
  grep -vE '/lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|pragmanet_gpu)\.so' |
  while read -r library; do [[ -e $bundle/lib/${library##*/} ]] || cp -L "$library" "$bundle/lib/"; done

# The OpenMP runtime opens libcuda.so, and many nodes have only libcuda.so.1. This empty library leads there.
# shellcheck disable=SC2086
{
  $compiler -shared -nostdlib -x c /dev/null -Wl,-soname,libcuda.so.1 -o "$scratch/driver.so"
  $compiler -shared -nostdlib -Wl,--no-as-needed "$scratch/driver.so" -o "$bundle/lib/libcuda.so"
}

mkdir -p "$bundle/scripts/peer"
cp -r LICENSE models "$bundle/"
cp scripts/{gpu_check.sh,time_pytorch.py,get_mnist.sh,mnist_to_jpeg.py,mnist.sha256} "$bundle/scripts/"
cp scripts/peer/*.py "$bundle/scripts/peer/"
git describe --always --dirty >"$bundle/COMMIT" 2>/dev/null || cp COMMIT "$bundle/" 2>/dev/null ||
  echo unknown >"$bundle/COMMIT"

newest() { objdump -p "$bundle"/main* "$bundle"/lib/* | grep -oE " $1_[0-9.]+$" | sort -V | tail -n 1 | tr -d ' '; }
tar -C "$(dirname "$bundle")" -cf - "$(basename "$bundle")" | xz -4 -T0 >"$bundle.tar.xz"
echo "$bundle.tar.xz: $(du -m "$bundle.tar.xz" | cut -f1) MiB; the node needs $(newest GLIBC) and $(newest GLIBCXX)"
