#!/usr/bin/env bash
# Installs what is missing, and says so first. `make` calls it.
#   setup.sh run   just what `make run` needs
#   setup.sh study also what reproduce.sh needs
#   setup.sh all   also GPU offload, OpenCV, and the tests' tools
set -euo pipefail
cd "$(dirname "$0")/.."
readonly scope=${1:?usage: setup.sh run|study|all}
readonly fashion=/usr/share/datasets/fashion-mnist

# value_of NAME PROBE_OUTPUT
value_of() { sed -n "s/^$1 := //p" <<<"$2"; }

installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

has_gpu() { nvidia-smi -L &>/dev/null; }

wanted_packages() {
  local found
  found=$(mk/probe_host.sh)
  value_of MISSING "$found"
  [[ -n ${CXX:-} ]] || echo clang-19 libomp-19-dev
  if [[ $scope == all || -n $(find MNIST -mindepth 1 -maxdepth 1 -type d) ]]; then
    [[ -n $(value_of OPENCV_LIBS "$found") ]] || echo libopencv-imgcodecs-dev libopencv-imgproc-dev \
      libjpeg-dev libpng-dev libtiff-dev libwebp-dev libexif-dev
    [[ -n $(value_of WITH_UNICODE "$found") ]] || echo libutf8proc-dev
  fi
  if [[ $scope == all || -z $(find MNIST -mindepth 1 ! -name README.md ! -name '.*' -print -quit) ]]; then
    [[ -d $fashion ]] || echo dataset-fashion-mnist
  fi
  [[ $scope != study ]] || python3 -c 'import matplotlib' 2>/dev/null || echo python3-venv
  [[ $scope != study ]] || ! has_gpu || echo clang-tools-19
  if [[ $scope == all ]]; then
    [[ -n $(value_of GTEST_LIBS "$found") ]] || echo libgtest-dev libgmock-dev
    [[ -n $(value_of WITH_TABLES "$found") ]] || echo libcsv-dev
    [[ -n $(value_of WITH_ZIP "$found") ]] || echo libminizip-dev
    [[ -n $(value_of WITH_TFRECORD "$found") ]] || echo libisal-dev libprotobuf-dev
    [[ -n $(value_of WITH_ONNX "$found") ]] || echo libonnx-dev libprotobuf-dev
    [[ -n $(value_of MPI_LIBS "$found") ]] || echo libopenmpi-dev openmpi-bin
    echo g++ clang-tools-19 libclang-rt-19-dev clang-format-19 clang-tidy-19 shellcheck python3-venv
    echo curl ca-certificates xz-utils lld-19 rocm-device-libs linux-perf libonnx-testdata cmake git pkgconf ccache
  fi
}

# Fails if this user can't install packages.
install_packages() {
  local as_root=() package available=()
  command -v apt-get >/dev/null || return 1
  echo "setup: installing with apt: $*"
  if ((EUID != 0)); then
    command -v sudo >/dev/null && { sudo -n true 2>/dev/null || sudo -v; } || return 1
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq || echo 'setup: some package lists could not be updated'
  for package; do
    if [[ $(LC_ALL=C apt-cache policy "$package") =~ Candidate:\ [0-9] ]]; then
      available+=("$package")
    else
      echo "setup: this system's apt has no $package"
      [[ $package != clang-19 ]] || available+=(g++)
    fi
  done
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${available[@]}" >/dev/null
}

# LLVM 19 needs the ptxas and nvlink of CUDA 11 or 12.
fetch_cuda_tools() {
  local found conda
  [[ ! -x .deps/cuda12/bin/ptxas ]] || return 0
  found=$(GPU_ARCH='' OFFLOAD_FLAGS='' mk/probe_gpu.sh)
  [[ -z $(value_of GPU_FLAGS "$found") ]] || return 0
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo 'setup: no GPU build: it needs CUDA 11 or 12 in CUDA_HOME, or micromamba or conda to fetch it with'
    return
  fi
  echo "setup: fetching CUDA 12's ptxas and nvlink from conda-forge into .deps/cuda12"
  "$conda" create -y -q -p "$PWD/.deps/cuda12" --override-channels -c conda-forge cuda-nvcc-tools=12.9 >/dev/null
  mkdir -p .deps/cuda12/include # Clang won't take a toolkit without one.
}

missing=()
for package in $(wanted_packages | xargs -n 1 | sort -u); do
  installed "$package" || missing+=("$package")
done
if ((${#missing[@]} > 0)) && ! install_packages "${missing[@]}"; then
  echo "setup: cannot install ${missing[*]}"
fi

if [[ -n $(value_of PROBLEM "$(mk/probe_host.sh)") ]]; then
  cat >&2 <<'EOF'
setup: a compiler or a library is still missing ('make config' says which). Without root or apt, use conda-forge:
  micromamba create -y -f environment.yml && micromamba run -n pragmanet make omp-cpu
docs/building.md has the ways to GPU offload from there.
EOF
  exit 1
fi

[[ $scope != study ]] || ! has_gpu || fetch_cuda_tools
if [[ $scope == all ]]; then
  fetch_cuda_tools
  if ! cmp -s tests/requirements.txt .deps/python/requirements.txt; then
    echo "setup: installing the tests' Python packages into .deps/python"
    python3 -m venv .deps/python
    .deps/python/bin/python -m pip install -q --disable-pip-version-check -r tests/requirements.txt
    cp tests/requirements.txt .deps/python/
  fi
fi
