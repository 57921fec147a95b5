# shellcheck shell=bash
. /mnt/scripts/steps.sh

start_build
debian /mnt/source-horovod/debian.txt 2026-12-31T23:11:36Z
python_tools /opt/conda/bin/python lib/python3.9/site-packages /mnt/source-horovod/requirements.txt

take_sdist /opt/conda/bin/python horovod horovod-0.28.1.tar.gz 92a43f5a94c43907a56805bad15f19700c62ffc83b7ca483f9e104e229f67ef0
apply_patch /mnt/local-horovod-no-debug-info.patch
apply_patch /mnt/local-horovod-less-compiling.patch

export PREFIX=/usr/local
export CONDA_PREFIX=/opt/conda
export PYTHON=/opt/conda/bin/python
export SITE_PACKAGES=/opt/conda/lib/python3.9/site-packages
export PYTHONPATH=/opt/toolchain/lib/python3.9/site-packages
export CUDA_HOME=/usr
export CUDACXX=/usr/bin/nvcc
export SM='70 75 80'
export CUDAARCHS='70-real;75-real;80'
export TORCH_CUDA_ARCH_LIST='7.0;7.5;8.0+PTX'
export TF_CUDA_COMPUTE_CAPABILITIES=sm_70,sm_75,compute_80
export HOROVOD_BUILD_CUDA_CC_LIST=70,75,80
export NVCC_GENCODE='-gencode=arch=compute_70,code=sm_70 -gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_80,code=compute_80'
export CC=/usr/bin/gcc-11
export CXX=/usr/bin/g++-11
export CUDAHOSTCXX=/usr/bin/g++-11
export NVCC_CCBIN=/usr/bin/g++-11
export HOROVOD_WITHOUT_MXNET=1
export HOROVOD_BUILD_ARCH_FLAGS='-mf16c -mavx -mfma'
export HOROVOD_WITH_PYTORCH=1
export HOROVOD_WITHOUT_TENSORFLOW=1
export HOROVOD_WITH_GLOO=1
export HOROVOD_WITHOUT_MPI=1
export HOROVOD_GPU_OPERATIONS=NCCL
export HOROVOD_NCCL_LINK=shared

build horovod /mnt/scripts/builders/pip.sh
