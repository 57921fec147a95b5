# yaml-language-server: $schema=../matrix.schema.json
# HugeCTR for several nodes, on NGC's PyTorch. conda's libraries stay off the loader's path and bring no
# second NCCL or cuDNN, so nothing has to be deleted afterwards.
environments:
  hugectr:
    base: nvcr.io/nvidia/pytorch:21.05-py3
    base_python: true
    python: 3.8
    cuda: 11.3
    sm: [70, 80]
    apt: [libboost-all-dev, numactl, libnuma-dev, libaio-dev]
    conda: [cmake]
    pip: [tensorflow==2.4.*, pandas, scikit-learn, ortools]
    features:
      - mpi: {openmpi: 4.1.0, mpi4py: 3.0.3, hwloc: none}
    env: {SHARP_COLL_NUM_COLL_GROUP_RESOURCE_ALLOC_THRESHOLD: 0, SHARP_COLL_LOCK_ON_COMM_INIT: 1, NCCL_LAUNCH_MODE: PARALLEL}
    workdir: /workspace/hugectr
    sources:
      rmm:
        git: https://github.com/rapidsai/rmm
        ref: branch-0.19
        builder: cmake
        cuda: true
        args: [-DBUILD_TESTS=OFF]
        against: [cmake]
        # Its CMake downloads what it doesn't find, and builds have no network.
        toolchain: {conda: [spdlog]}
      hwloc:
        git: https://github.com/open-mpi/hwloc
        ref: hwloc-2.4.1
        builder: autotools
        cuda: true
        args: [--enable-cuda]
      hugectr:
        # Clone it there, with its submodules.
        path: hugectr
        builder: cmake
        cuda: true
        args: [-DSM=70;80, -DENABLE_MULTINODES=ON]
        against: [cmake, openmpi, ucx, rmm, hwloc]
        toolchain: {apt: [libboost-all-dev, libnuma-dev, libaio-dev]}
        env: {OMPI_CC: gcc, OMPI_CXX: g++}
