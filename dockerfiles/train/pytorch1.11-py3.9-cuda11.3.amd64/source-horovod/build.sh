# shellcheck shell=bash
. /mnt/scripts/steps.sh

start_build
debian /mnt/source-horovod/debian.txt 2026-12-31T23:11:36Z
unpack_debian 'pool/non-free/n/nvidia-cuda-toolkit/nvidia-cuda-toolkit_11.8.89~11.8.0-5~deb12u1_amd64.deb' d1156026e704fe0368b6295db06224ed00a727966fb13454f34e3f3102db0457 2026-12-31T23:11:36Z
unpack_debian 'pool/non-free/n/nvidia-cuda-toolkit/nvidia-cuda-dev_11.8.89~11.8.0-5~deb12u1_amd64.deb' dc63bf2fb94aaaf903e9bad0c35f631266077d016b34329ec7af456bd7fed5ec 2026-12-31T23:11:36Z
unpack_debian 'pool/non-free/n/nvidia-cuda-toolkit/libcudart11.0_11.8.89~11.8.0-5~deb12u1_amd64.deb' 6c0e4052f5cb7ffcd70989110ed51af7c506ff7dc60d49900ae316ac9abaee29 2026-12-31T23:11:36Z
unpack_debian pool/main/libc/libcudacxx/libcu++-dev_1.8.1-2_all.deb 76b27664a8b8c67b660c23056fe838080a8c6bf8725154805676f12d672b31c0 2026-12-31T23:11:36Z
unpack_debian pool/main/c/cub/libcub-dev_1.17.2-2_all.deb 4a45bb1201d1cb96606574a3175d7bbed8a18f502e5ec679a0684835b74239a0 2026-12-31T23:11:36Z
unpack_debian pool/main/libt/libthrust/libthrust-dev_1.17.2-2_all.deb 6dfec6791b9e7de6fa556555c9295ccab79efbf02793f78330c818cd84c260ff 2026-12-31T23:11:36Z
python_tools /opt/conda/bin/python lib/python3.9/site-packages /mnt/source-horovod/requirements.txt

take_sdist /opt/conda/bin/python horovod horovod-0.28.1.tar.gz 92a43f5a94c43907a56805bad15f19700c62ffc83b7ca483f9e104e229f67ef0
apply_patch /mnt/local-horovod-no-debug-info.patch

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
