# shellcheck shell=bash
. /mnt/scripts/steps.sh

start_build
python_tools /opt/conda/bin/python lib/python3.11/site-packages /mnt/source-gputil/requirements.txt

take_sdist /opt/conda/bin/python gputil GPUtil-1.4.0.tar.gz 099e52c65e512cdfa8c8763fca67f5a5c2afb63469602d5dcb4d296b3661efb9

export PREFIX=/usr/local
export CONDA_PREFIX=/opt/conda
export PYTHON=/opt/conda/bin/python
export SITE_PACKAGES=/opt/conda/lib/python3.11/site-packages
export PYTHONPATH=/opt/toolchain/lib/python3.11/site-packages

build gputil /mnt/scripts/builders/pip.sh
