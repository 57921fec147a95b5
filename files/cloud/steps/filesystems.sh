#!/bin/bash
# Clients for shared file systems.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

for filesystem in "${FILESYSTEMS[@]}"; do
    case $filesystem in
    nfs) install_packages nfs-common ;;
    efs) install_packages amazon-efs-utils ;;
    lustre)
        install_packages "lustre-client-modules-$(uname -r)" ||
            fail "FSx has no Lustre client for kernel $(uname -r); name a source image with a kernel that it supports"
        apt-mark hold "lustre-client-modules-$(uname -r)"
        ;;
    esac
done
