# The packages that provide nvcc when a cell's base image has none.
conda:
  since: 12
  packages: [cuda-nvcc-impl, cuda-cudart-dev, cuda-cudart-static, cuda-driver-dev, cuda-cccl]
# For an older major version, Debian packages one nvcc, whose output works with any runtime of that major version. These
# packages are only unpacked, because their dependencies are gigabytes of libraries that the cell already has.
debian:
  11:
    suite: bookworm
    version: 11.8
    packages: [nvidia-cuda-toolkit, nvidia-cuda-dev, libcudart11.0, libcu++-dev, libcub-dev, libthrust-dev]
