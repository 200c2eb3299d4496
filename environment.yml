# For `make omp-cpu` without root or apt. docs/building.md has the ways to GPU offload.
name: pragmanet
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx
  - make
  - pkg-config
  - cli11
  - fmt
  - nlohmann_json
  - yaml-cpp
  - zlib
  # For TFRecords and LBANN's files, add these.
  # - isa-l
  # - libprotobuf
  # For folders of pictures, add these (260 MB). IDX files don't need them.
  # - libopencv=4.*=headless*
  # - libexif
  # For .npz files, and for class names whose accents a Mac wrote, add these.
  # - minizip=1.*
  # - libutf8proc
