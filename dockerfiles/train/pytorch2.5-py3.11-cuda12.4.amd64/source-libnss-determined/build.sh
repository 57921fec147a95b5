# shellcheck shell=bash
. /mnt/scripts/steps.sh

start_build

copy_folder /mnt/local-libnss-determined /build/src 0:0

export PREFIX=/usr/local
export CONDA_PREFIX=/nonexistent

build libnss-determined /mnt/scripts/builders/make.sh
