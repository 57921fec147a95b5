# The shipped features that no shipped lock has. They take hours to compile, so only their recipes are recorded.
# The forks were made up.
environments:
  forks:
    python: 3.13
    cuda: 12.9
    pytorch: 2.10
    conda_cli: false
    features:
      - apex: {git: "${FORKS}/apex", ref: main}
      - nccl: {git: "${FORKS}/nccl", ref: main}
      - horovod: {nccl: static, mpi: true}
      - deepspeed
      - efa: {git: "${FORKS}/aws-ofi-nccl", ref: main}
  jupyterhub: {python: 3.12, conda_cli: false, features: [jupyterhub]}
  kubeflow: {python: 3.12, conda_cli: false, features: [kubeflow]}
  ray: {python: 3.12, conda_cli: false, features: [ray]}
  mpi-operator: {python: 3.12, conda_cli: false, features: [mpi-operator]}
  sagemaker: {python: 3.12, conda_cli: false, features: [sagemaker]}
  rdma: {python: 3.12, conda_cli: false, features: [rdma]}
  # Its lock has the packages, variables and files that render with no display.
  renderer: {python: 3.12, conda_cli: false, pip: [mujoco]}
  blocks:
    platform: [linux/amd64, linux/arm64]
    python: 3.12
    conda_cli: false
    run:
      - block: ofed
      - block: pmix
        options: {version: 4.2.9, prefix: /opt/pmix, with_munge: false}
