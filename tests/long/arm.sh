#!/usr/bin/env bash
# Cross-compiles build/arm/main-omp-cpu for 64-bit Arm, against Debian's libraries in .deps/debian-arm64. It takes
# clang-19, mmdebstrap, binutils-aarch64-linux-gnu and root. Arguments go to make.
set -euo pipefail
cd "$(dirname "$0")/../.."
readonly system=$PWD/.deps/debian-arm64

if [[ ! -e $system/complete ]]; then
  rm -rf "$system"
  mmdebstrap --quiet --variant=extract --architectures=arm64 --skip=check/qemu bookworm "$system" \
    --include=libstdc++-12-dev,libomp5-19,libcli11-dev,libfmt-dev,libyaml-cpp-dev,nlohmann-json3-dev,zlib1g-dev
  # A link to an absolute path would lead out of the system.
  find "$system" -type l -lname '/*' -exec bash -c 'ln -sfnr "$0$(readlink "$1")" "$1"' "$system" {} \;
  ln -sf libomp.so.5 "$system/usr/lib/aarch64-linux-gnu/libomp.so"
  touch "$system/complete"
fi

# --sysroot finds the libraries, and pkg-config would name the host's.
PKG_CONFIG_LIBDIR=/nowhere make "-j$(nproc)" BUILD=arm SMOKE=1 MPICXX=none CXX=clang++-19 \
  CXXFLAGS="--target=aarch64-linux-gnu --sysroot=$system" LDFLAGS=-Wl,--no-warn-search-mismatch "$@" omp-cpu
