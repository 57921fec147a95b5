# yaml-language-server: $schema=../matrix.schema.json
# Determined's CUDA 10 environment. `classic` is its packages; `classic-full` adds what comes from GitHub,
# and a profiler. That stack had a patched pyflame; docs/guides/profiler.md shows how to build one.
defaults:
  python: 3.6
  cuda: 10.1
  pytorch: 1.6
  conda: [cudnn=7]
  # Determined needs it, and later releases have no wheel for Python 3.6.
  pip: [lmdb<1.5]
  features:
    - determined: {version: 0.12.13, requirements: []}
    - notebook
    - gcloud

environments:
  classic: {}

  classic-full:
    # No package has nvcc 10, so it comes with the base.
    base: nvcr.io/nvidia/cuda:10.1-cudnn7-devel-ubuntu18.04
    tensorflow: [none, 2.2]
    from_pypi: [tensorflow]
    pip: [torchvision==0.7.*, tensorpack]
    sm: [3.7, 6.0, 6.1, 6.2, 7.0, 7.5]
    features:
      - profiler
      - apex: {git: "https://github.com/determined-ai/apex", ref: 37cdaf4ad57ab4e7dd9ef13dbed7b29aa939d061}
      - nccl: {git: "https://github.com/determined-ai/nccl", ref: 136b9edbaa8eb5af36db2e0d125fd3e83eec4017}
      - horovod:
          git: https://github.com/determined-ai/horovod
          ref: b04a363dd53a890d38c8a6762628e14822cc0362
          nccl: static
    sources:
      # This fork is older than HOROVOD_GPU_OPERATIONS.
      horovod: {env: {HOROVOD_GPU_OPERATIONS: null, HOROVOD_GPU_ALLREDUCE: NCCL}}
