# yaml-language-server: $schema=../matrix.schema.json
# DistributedDataParallel over MPI, as a SIF, without compiling PyTorch:
#
#   envkiln build  -f environments/examples/pytorch-mpi.yaml --cuda 12.4
#   envkiln export -f environments/examples/pytorch-mpi.yaml --cuda 12.4 --format sif
#   mpirun -np 4 apptainer exec image.sif python3 train.py
environments:
  pytorch-mpi:
    python: 3.11
    cuda: [none, 12.4]
    pytorch: 2.4
    conda: [torchvision=0.19]
    features:
      - mpi: {openmpi: 4.1.4, ucx: 1.17, hwloc: none}
      - pytorch-mpi
