#!/bin/bash
# The host's side of fast networks: the kernel's drivers, the devices that containers are given, and locked memory.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# Ubuntu keeps most of these drivers in a package of their own.
extra=linux-modules-extra-$(uname -r)
for module in "${NETWORK_MODULES[@]}"; do
    if ! has_module "$module" && available "$extra"; then
        install_packages "$extra"
        hold_kernel
    fi
    has_module "$module" ||
        fail "kernel $(uname -r) has no module $module. Name a \`source\` whose kernel has it, or change \`networks\`"
done

# Its udev rules let any user open the devices.
install_packages rdma-core ibverbs-providers ibverbs-utils

mkdir -p /etc/modules-load.d /etc/security/limits.d
printf '%s\n' "${NETWORK_MODULES[@]}" >/etc/modules-load.d/envkiln-networks.conf
echo '* - memlock unlimited' >/etc/security/limits.d/envkiln-networks.conf
