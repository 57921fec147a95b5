# yaml-language-server: $schema=matrix.schema.json
defaults:
  os: debian-12
  features: [determined, notebook, gcloud, profiler]

environments:
  train:
    # Each framework release exists for few CUDA and Python versions, so the cells are listed.
    include:
      - {cuda: none, python: 3.12, pytorch: 2.10, features: [horovod, jit]}
      - {cuda: none, python: 3.12, tensorflow: 2.18}
      - {cuda: none, python: 3.12, jax: 0.10}
      - {cuda: 11.3, python: 3.9, pytorch: 1.11, features: [horovod, rdma]}
      - {cuda: 11.3, python: 3.9, tensorflow: 2.6, features: [rdma]}
      - {cuda: 11.8, python: 3.11, pytorch: 2.3, features: [jit, rdma]}
      - {cuda: 12.4, python: 3.11, pytorch: 2.5, features: [jit, rdma]}
      - {cuda: 12.9, python: 3.13, pytorch: 2.10, features: [jit, rdma]}
      - {cuda: 13.0, python: 3.12, pytorch: 2.14, from_pypi: [pytorch], features: [jit, rdma]}
