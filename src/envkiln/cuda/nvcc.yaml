# Where nvcc comes from, when a cell's base has none.
conda:
  since: 12
  packages: [cuda-nvcc-impl, cuda-cudart-dev, cuda-cudart-static, cuda-driver-dev, cuda-cccl]
# For older majors there is one packaged nvcc, whose code runs beside any runtime of its major. These
# are only unpacked: their dependencies are gigabytes of libraries that the cell has from elsewhere.
debian:
  11:
    suite: bookworm
    version: 11.8
    packages: [nvidia-cuda-toolkit, nvidia-cuda-dev, libcudart11.0, libcu++-dev, libcub-dev, libthrust-dev]
