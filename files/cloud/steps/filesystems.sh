#!/bin/bash
# Clients for shared file systems.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

install_lustre() {
    local modules newest lack
    modules=lustre-client-modules-$(uname -r)
    # FSx builds its modules some time after a kernel comes out.
    if ! available "$modules"; then
        newest=$(apt-cache pkgnames lustre-client-modules- | sed -n 's/^lustre-client-modules-\([0-9]\)/\1/p' |
            sort --version-sort | tail -n 1)
        lack="there is no Lustre client for kernel $(uname -r); the newest is for ${newest:-no kernel}"
        [[ $FILESYSTEMS_NAMED ]] && fail "$lack. Name a \`source\` with that kernel, or take lustre out of \`filesystems\`"
        warn "$lack. The image gets none; name a \`source\` with that kernel to have one"
        # So that verify.sh doesn't look for it.
        echo 'FILESYSTEMS=(' "${FILESYSTEMS[@]/lustre/}" ')' >>settings.sh
        return
    fi
    install_packages "$modules"
    apt-mark hold "$modules"
    # The modules only recommend the package that has this.
    command -v mount.lustre >/dev/null || install_packages lustre-client-utils
    hold_kernel
}

for filesystem in "${FILESYSTEMS[@]}"; do
    case $filesystem in
    nfs) install_packages nfs-common ;;
    efs) install_packages amazon-efs-utils ;;
    lustre) install_lustre ;;
    esac
done
