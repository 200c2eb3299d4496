#!/usr/bin/env bash
# toolchain.sh SUITE CLANG CUDA COMMAND...: runs the command in the project's folder, inside a Debian system of that
# suite, with CXX and CUDA_HOME naming those major versions. All is kept in .deps/, and it takes root.
set -euo pipefail
cd "$(dirname "$0")/../.."
readonly suite=$1 clang=$2 cuda=$3 system=$PWD/.deps/debian-$1 toolkit=$PWD/.deps/cuda$3
shift 3

inside() {
  # shellcheck disable=SC2016
  unshare --mount bash -euc '
    mkdir -p "$0$PWD" && mount --bind "$PWD" "$0$PWD" && mount --rbind /proc "$0/proc" && mount --rbind /dev "$0/dev"
    exec chroot "$0" env -C "$PWD" PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive "$@"' "$system" "$@"
}

if [[ ! -e $system/complete ]]; then
  debootstrap --variant=minbase --components=main,non-free "$suite" "$system" >/dev/null
  inside apt-get update -qq
  touch "$system/complete"
fi

packages=("clang-$clang" "clang-tools-$clang" "libomp-$clang-dev" make g++ pkgconf libcli11-dev libfmt-dev
  libyaml-cpp-dev nlohmann-json3-dev zlib1g-dev)
((clang < 20)) || packages+=("liboffload-$clang-dev")
inside apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null

# conda-forge's compiler tools begin with CUDA 12. Debian 12 has those of 11.8.
if [[ ! -e $toolkit/bin/ptxas ]] && ((cuda == 11)); then
  inside bash -ec 'cd /tmp && apt-get download -qq nvidia-cuda-toolkit && dpkg -x nvidia-cuda-toolkit*.deb cuda'
  mkdir -p "$toolkit"/{bin,lib64,nvvm}
  cp -r "$system/tmp/cuda/usr/lib/nvidia-cuda-toolkit/libdevice" "$toolkit/nvvm/"
  cp "$system"/tmp/cuda/usr/bin/{fatbinary,nvlink,ptxas} "$toolkit/bin/"
elif [[ ! -e $toolkit/bin/ptxas ]]; then
  micromamba create -y -q -p "$toolkit" --override-channels -c conda-forge "cuda-nvcc-tools=$cuda" >/dev/null
fi
mkdir -p "$toolkit/include"

inside "CXX=clang++-$clang" "CUDA_HOME=$toolkit" "$@"
