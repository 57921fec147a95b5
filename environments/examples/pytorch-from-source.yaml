# yaml-language-server: $schema=../matrix.schema.json
# All of PyTorch compiled with MPI, for those who patch it. It takes hours; pytorch-mpi.yaml takes minutes.
environments:
  pytorch-from-source:
    python: 3.11
    cuda: 12.4
    sm: [80, 90]
    features: [mpi, nccl]
    conda: [numpy, mkl, cudnn, cuda-libraries]
    pip: [filelock, fsspec, jinja2, networkx, sympy, typing-extensions]
    sources:
      torch:
        git: https://github.com/pytorch/pytorch
        ref: v2.4.1
        cuda: true
        against: [numpy, mkl, cudnn, nccl, openmpi]
        toolchain:
          apt: [cmake, ninja-build]
          conda: [cuda-libraries-dev, cuda-nvtx-dev, cuda-nvml-dev, cuda-cupti-dev, cuda-profiler-api, mkl-include]
        env: {USE_MPI: 1, USE_SYSTEM_NCCL: 1, BUILD_TEST: 0, OMPI_CC: gcc, OMPI_CXX: g++}
