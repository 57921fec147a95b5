# yaml-language-server: $schema=../matrix.schema.json
# Horovod and NVAITC's toolkit on NGC's PyTorch, with that image's own Python, CUDA, NCCL and MPI.
# The lock pins the branches, pip can't replace the base's PyTorch, and /usr/share/envkiln has the recipe.
environments:
  ngc-horovod:
    base: nvcr.io/nvidia/pytorch:21.03-py3
    base_python: true
    python: 3.8
    cuda: 11.2
    pytorch: 1.9
    features:
      - horovod: {git: "https://github.com/uber/horovod", ref: v0.21.3, mpi: base}
    pip: [numba, cupy-cuda112, tensorboardX, cloudpickle]
    env: {OMPI_MCA_btl_vader_single_copy_mechanism: none}
    workdir: /workspace
    sources:
      # In place of the usual patch to its CPU flags.
      horovod: {env: {HOROVOD_BUILD_ARCH_FLAGS: -mavx}}
      toolkit:
        git: https://github.com/nvidia/nvaitc-toolkit
        ref: toolkit
        builder: checkout
        prefix: /workspace/nvaitc-toolkit
      cuaugment:
        git: https://github.com/nvidia/nvaitc-toolkit
        ref: cuaugment
        builder: editable
        prefix: /workspace/cuaugment
    run:
      # TRTorch is on no index, and a wheel's address can't be locked.
      - script: pip install --no-deps --find-links https://github.com/NVIDIA/TRTorch/releases trtorch
        network: true
