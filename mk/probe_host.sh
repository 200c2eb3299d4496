#!/usr/bin/env bash
# The compiler and the libraries. MISSING lists the Debian packages without which nothing builds.
set -uo pipefail
# shellcheck source=mk/probe.sh
source "$(dirname "$0")/probe.sh"

# shellcheck disable=SC2086
version=$($compiler --version 2>/dev/null | head -n 1)
runtime=$(runtime_link_flags)
missing=()
problem=''

# shellcheck disable=SC2086
if ! builds '#include <omp.h>
#include <barrier>
#include <bit>
int main() { return std::bit_cast<int>(omp_get_thread_num()); }' -fopenmp $runtime; then
  missing+=(clang-19 libomp-19-dev)
  reason=${version:+$(first_error)}
  problem="$compiler cannot build C++20 with OpenMP (${reason:-it was not found}), for which libstdc++ must be 11 or later; "
fi

# Keeps a library's warnings out of ours.
package_flags() { pkg-config --cflags "$1" 2>/dev/null | sed -E 's/(^| )-I/\1-isystem /g'; }
# A folder that the linker must be told of must be named to the loader too.
package_libraries() { pkg-config --libs "$@" 2>/dev/null | sed -E 's/(^| )-L([^ ]+)/& -Wl,-rpath,\2/g'; }

flags='' libraries=''
# need PKG_CONFIG_NAME HEADER DEBIAN_PACKAGE [LINK_FLAG]
need() {
  flags+=" $(package_flags "$1")"
  libraries+=" $(package_libraries "$1" || echo "${4:-}")"
  # shellcheck disable=SC2086
  has_header "$2" $flags || missing+=("$3")
}
need CLI11 CLI/CLI.hpp libcli11-dev
need nlohmann_json nlohmann/json.hpp nlohmann-json3-dev
need yaml-cpp yaml-cpp/yaml.h libyaml-cpp-dev -lyaml-cpp
need fmt fmt/format.h libfmt-dev -lfmt
need zlib zlib.h zlib1g-dev -lz
if ((${#missing[@]} > 0)); then
  problem+="missing: ${missing[*]}. 'make setup' installs them; without root, see docs/building.md"
fi

# Debian's small OpenCV packages have no pkg-config file.
opencv_flags=$(package_flags opencv4)
opencv_flags=${opencv_flags:--isystem /usr/include/opencv4}
opencv_libraries="$(package_libraries opencv4 | sed -E 's/(^| )-l[^ ]+//g') -lopencv_imgcodecs -lopencv_imgproc -lopencv_core"
for package in libjpeg libpng libtiff-4 libwebpdemux libwebp libexif; do
  opencv_flags+=" $(package_flags $package)"
  opencv_libraries+=" $(package_libraries $package || echo "-l${package#lib}" | sed 's/-4$//')"
done
# shellcheck disable=SC2086
if ! has_header opencv2/imgcodecs.hpp $opencv_flags || ! builds '' -shared $opencv_libraries; then
  opencv_libraries=''
fi

# optional HEADER PKG_CONFIG_NAME LINK_FLAG: succeeds, and adds the library, if it is there.
optional() {
  local own_flags own_libraries
  own_flags=$(package_flags "$2")
  own_libraries=$(package_libraries "$2" || echo "$3")
  # shellcheck disable=SC2086
  has_header "$1" $own_flags && builds '' -shared $own_libraries && flags+=" $own_flags" libraries+=" $own_libraries"
}
optional csv.h libcsv -lcsv && emit WITH_TABLES yes
optional minizip/unzip.h minizip -lminizip && emit WITH_ZIP yes
optional utf8proc.h libutf8proc -lutf8proc && emit WITH_UNICODE yes
if optional google/protobuf/text_format.h protobuf -lprotobuf; then
  emit WITH_PROTOBUF yes
  optional isa-l/crc.h libisal -lisal && emit WITH_TFRECORD yes
  optional onnx/onnx-ml.pb.h onnx -lonnx_proto && emit WITH_ONNX yes
fi

# Only MPI's C interface is used, so the flags that its wrapper shows suit any compiler.
mpi_flags='-DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX' mpi_libraries=''
for word in $(${MPICXX:-mpicxx} -show 2>/dev/null); do
  case $word in
    -I*) mpi_flags+=" -isystem ${word#-I}" ;;
    -L*) mpi_libraries+=" $word -Wl,-rpath,${word#-L}" ;;
    -l*cxx) ;;
    -l* | -Wl,* | -pthread) mpi_libraries+=" $word" ;;
  esac
done
# shellcheck disable=SC2086
if [[ -n $mpi_libraries ]] && builds '#include <mpi.h>
int main() { return MPI_Finalize(); }' $mpi_flags $mpi_libraries; then
  emit MPI_FLAGS "$mpi_flags"
  emit MPI_LIBS "$mpi_libraries"
else
  emit MPI_PROBLEM "'${MPICXX:-mpicxx} -show' gave no flags that work; set MPICXX (make setup installs Open MPI)"
fi

# NVTX is only a header, and serves the host's programs too.
nvtx_flags='' on_path=$(command -v nvcc)
for root in "${CUDA_HOME:-}" "${on_path%/bin/nvcc}" /usr/local/cuda /usr; do
  [[ -n $root && -z $nvtx_flags && -e $root/include/nvtx3/nvToolsExt.h ]] && nvtx_flags="-idirafter $root/include"
done

emit NVTX_FLAGS "$nvtx_flags"
emit COMPILER "$compiler"
emit COMPILER_VERSION "${version:-not found}"
emit PROBLEM "$problem"
emit MISSING "${missing[*]}"
emit RUNTIME_LINK_FLAGS "$runtime"
emit NO_OFFLOAD_FLAG "$(compile -foffload=disable -E -x c++ /dev/null >/dev/null && echo -foffload=disable)"
emit IS_X86 "$(compile -dM -E -x c++ /dev/null | grep -o __x86_64__)"
emit IS_ARM "$(compile -dM -E -x c++ /dev/null | grep -o __aarch64__)"
emit LIBRARY_FLAGS "$(xargs <<<"$flags")"
emit LIBRARIES "$(xargs <<<"$libraries -ldl")"
emit FMT_LIBS "$(package_libraries fmt || echo -lfmt)"
emit OPENCV_FLAGS "$opencv_flags"
emit OPENCV_LIBS "$opencv_libraries"
# shellcheck disable=SC2086
emit GTEST_LIBS "$(has_header gmock/gmock.h $flags && (package_libraries gmock gtest_main || echo -lgmock -lgtest_main -lgtest))"
