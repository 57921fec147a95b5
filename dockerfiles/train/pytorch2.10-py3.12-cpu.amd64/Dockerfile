# train:pytorch2.10-py3.12-cpu for linux/amd64.
# Written by `envkiln render`; change the matrix, not this file.

ARG BASE="debian:12-slim"
ARG MICROMAMBA="mambaorg/micromamba:2"

FROM ${MICROMAMBA} AS micromamba

FROM ${BASE} AS packages
ARG CONDA_CHANNEL_ALIAS
ARG PIP_INDEX_URL
ARG DEBIAN_SNAPSHOT
ARG DEBIAN_VERSIONS

# Debian packages, at the lock's versions
RUN --mount=type=bind,source=scripts,target=/mnt/scripts \
    --mount=type=bind,source=train/pytorch2.10-py3.12-cpu.amd64/debian.txt,target=/mnt/debian.txt \
    --mount=type=secret,id=netrc,target=/root/.netrc \
    bash /mnt/scripts/steps.sh debian /mnt/debian.txt 2026-12-31T23:11:36Z

# conda packages, by their hashes
RUN --mount=type=bind,source=scripts,target=/mnt/scripts \
    --mount=type=bind,source=train/pytorch2.10-py3.12-cpu.amd64/conda.txt,target=/mnt/conda.txt \
    --mount=type=bind,from=micromamba,source=/bin/micromamba,target=/mnt/micromamba \
    --mount=type=secret,id=netrc,target=/root/.netrc \
    bash /mnt/scripts/steps.sh conda /opt/conda /mnt/conda.txt

# Wheels, by their hashes
RUN --mount=type=bind,source=scripts,target=/mnt/scripts \
    --mount=type=bind,source=train/pytorch2.10-py3.12-cpu.amd64/requirements.txt,target=/mnt/requirements.txt \
    --mount=type=secret,id=netrc,target=/root/.netrc \
    bash /mnt/scripts/steps.sh wheels /opt/conda/bin/python /mnt/requirements.txt

FROM packages AS sources
ARG CONDA_CHANNEL_ALIAS
ARG PIP_INDEX_URL
ARG DEBIAN_SNAPSHOT
ARG DEBIAN_VERSIONS

# gputil, from source
RUN --mount=type=bind,source=scripts,target=/mnt/scripts \
    --mount=type=bind,source=train/pytorch2.10-py3.12-cpu.amd64/source-gputil,target=/mnt/source-gputil \
    --mount=type=secret,id=netrc,target=/root/.netrc \
    bash /mnt/source-gputil/build.sh

# horovod, from source
RUN --mount=type=bind,source=scripts,target=/mnt/scripts \
    --mount=type=bind,source=train/pytorch2.10-py3.12-cpu.amd64/source-horovod,target=/mnt/source-horovod \
    --mount=type=bind,source=shared/local-horovod-no-debug-info.patch,target=/mnt/local-horovod-no-debug-info.patch \
    --mount=type=bind,source=shared/local-horovod-less-compiling.patch,target=/mnt/local-horovod-less-compiling.patch \
    --mount=type=bind,source=shared/local-horovod-cxx17.patch,target=/mnt/local-horovod-cxx17.patch \
    --mount=type=secret,id=netrc,target=/root/.netrc \
    bash /mnt/source-horovod/build.sh

# libnss-determined, from source
RUN --mount=type=bind,source=scripts,target=/mnt/scripts \
    --mount=type=bind,source=train/pytorch2.10-py3.12-cpu.amd64/source-libnss-determined,target=/mnt/source-libnss-determined \
    --mount=type=bind,source=shared/local-libnss-determined,target=/mnt/local-libnss-determined \
    --mount=type=secret,id=netrc,target=/root/.netrc \
    bash /mnt/source-libnss-determined/build.sh

FROM packages AS image

# What the sources built, without their toolchains
RUN --mount=type=bind,source=scripts,target=/mnt/scripts \
    --mount=type=bind,from=sources,source=/built,target=/mnt/built \
    bash /mnt/scripts/steps.sh install_built /mnt/built /opt/conda/bin/python gputil horovod libnss-determined

ENV BASH_ENV="/etc/profile.d/envkiln-home.sh" \
    CC="gcc-12" \
    CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK="true" \
    CONDA_DIR="/opt/conda" \
    CONDA_PREFIX="/opt/conda" \
    CXX="g++-12" \
    JUPYTER_CONFIG_DIR="/run/determined/jupyter/config" \
    JUPYTER_DATA_DIR="/run/determined/jupyter/data" \
    JUPYTER_RUNTIME_DIR="/run/determined/jupyter/runtime" \
    LANG="C.UTF-8" \
    LC_ALL="C.UTF-8" \
    MKL_INTERFACE_LAYER="LP64,GNU" \
    PATH="/opt/conda/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin" \
    PYTHONFAULTHANDLER="1" \
    PYTHONHASHSEED="0" \
    PYTHONUNBUFFERED="1" \
    XML_CATALOG_FILES="file:///opt/conda/etc/xml/catalog file:///etc/xml/catalog"

# Accounts and files
RUN --mount=type=bind,source=scripts,target=/mnt/scripts \
    --mount=type=bind,source=shared/local-numpy_random_state.py,target=/mnt/local-numpy_random_state.py \
    --mount=type=bind,source=shared/local-trial_state.py,target=/mnt/local-trial_state.py \
    --mount=type=bind,source=shared/local-profiler,target=/mnt/local-profiler \
    --mount=type=bind,source=train/pytorch2.10-py3.12-cpu.amd64/files.sh,target=/mnt/files.sh \
    bash /mnt/files.sh

# A name and a home for any uid, and the command's init
RUN --mount=type=bind,source=shared/any-uid-3,target=/mnt/any-uid-3 \
    bash /mnt/any-uid-3/install_any_uid.sh libnss_envkiln.amd64.so

LABEL "envkiln.reproducible"="false" \
    "org.opencontainers.image.title"="train:pytorch2.10-py3.12-cpu"
