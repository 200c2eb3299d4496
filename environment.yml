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
  # For folders of pictures, add this (260 MB). IDX files don't need it.
  # - libopencv=4.*=headless*
