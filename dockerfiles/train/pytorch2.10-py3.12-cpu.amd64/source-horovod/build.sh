# shellcheck shell=bash
. /mnt/scripts/steps.sh

start_build
debian /mnt/source-horovod/debian.txt 2026-12-31T23:11:36Z
python_tools /opt/conda/bin/python lib/python3.12/site-packages /mnt/source-horovod/requirements.txt

take_sdist /opt/conda/bin/python horovod horovod-0.28.1.tar.gz 92a43f5a94c43907a56805bad15f19700c62ffc83b7ca483f9e104e229f67ef0
apply_patch /mnt/local-horovod-no-debug-info.patch
apply_patch /mnt/local-horovod-less-compiling.patch
apply_patch /mnt/local-horovod-cxx17.patch

export PREFIX=/usr/local
export CONDA_PREFIX=/opt/conda
export PYTHON=/opt/conda/bin/python
export SITE_PACKAGES=/opt/conda/lib/python3.12/site-packages
export PYTHONPATH=/opt/toolchain/lib/python3.12/site-packages
export HOROVOD_WITHOUT_MXNET=1
export HOROVOD_BUILD_ARCH_FLAGS='-mf16c -mavx -mfma'
export HOROVOD_WITH_PYTORCH=1
export HOROVOD_WITHOUT_TENSORFLOW=1
export HOROVOD_WITH_GLOO=1
export HOROVOD_WITHOUT_MPI=1

build horovod /mnt/scripts/builders/pip.sh
