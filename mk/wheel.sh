#!/usr/bin/env bash
# Makes a manylinux wheel for the CPU in the folder $1, with every library that it needs inside.
set -euo pipefail
export PIP_DISABLE_PIP_VERSION_CHECK=1
readonly folder=$1 tools=$PWD/.deps/wheel opencv=4.10.0.84

# A distribution's OpenCV would bring X11, GDAL and 200 MB of other libraries along.
build_small_opencv() {
  local work options=(-DBUILD_SHARED_LIBS=OFF "-DBUILD_LIST=core,imgproc,imgcodecs" -DCPU_DISPATCH= -DOPENCV_PYTHON_SKIP_DETECTION=ON -DOPENCV_GENERATE_PKGCONFIG=ON)
  for part in WITH_{ADE,EIGEN,IPP,ITT,JASPER,JPEG,LAPACK,OPENCL,OPENEXR,OPENJPEG,PROTOBUF,TIFF,VA,WEBP} BUILD_{opencv_apps,TESTS,PERF_TESTS}; do
    options+=("-D$part=OFF")
  done
  work=$(mktemp -d)
  "$tools/bin/pip" download -q --no-deps --no-build-isolation --no-binary :all: -d "$work" "opencv-python-headless==$opencv"
  tar -xf "$work"/*.tar.gz -C "$work" --strip-components 1
  cmake -S "$work/opencv" -B "$work/build" -DCMAKE_INSTALL_PREFIX="$tools/opencv" -DCMAKE_INSTALL_LIBDIR=lib "${options[@]}" >/dev/null
  cmake --build "$work/build" -j "$(nproc)" --target install >/dev/null
  rm -r "$work"
}

if [[ ! -f $tools/opencv/lib/pkgconfig/opencv4.pc ]]; then
  echo "installing auditwheel and a small OpenCV into $tools"
  python3 -m venv "$tools"
  "$tools/bin/pip" install -q auditwheel patchelf numpy wheel 'scikit-build==0.17.*'
  build_small_opencv
fi
rm -rf "$folder"
BUILD=manylinux PROGRAM=main-omp-cpu MPICXX=none PKG_CONFIG_PATH=$tools/opencv/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH} \
  "$tools/bin/pip" wheel -q --no-deps -w "$folder/plain" .
PATH=$tools/bin:$PATH auditwheel repair -w "$folder" "$folder"/plain/*.whl
rm -r "$folder/plain"
