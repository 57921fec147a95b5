#!/bin/bash
# Checks the machine after its reboot, and names all that is wrong.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

failures=0 gpus=()

check() {
    local claim=$1
    shift
    if "$@" >/dev/null; then
        echo "ok: $claim"
    else
        echo "envkiln: not true after the reboot: $claim" >&2
        failures=$((failures + 1))
    fi
}

all_held() {
    [[ $# -gt 0 ]] && ! printf '%s\n' "$@" | grep -vxFf <(apt-mark showhold)
}

# "degraded" is no verdict: without a GPU, the driver's module doesn't load.
systemctl is-system-running --wait || true

services=(docker)
[[ $MONITORING ]] && services+=(envkiln-monitor@journal ${DRIVER:+envkiln-monitor@gpu})
[[ $DRIVER ]] && services+=(nvidia-persistenced ${FABRIC_MANAGER:+nvidia-fabricmanager})
for service in "${services[@]}"; do
    check "$service is enabled" systemctl is-enabled "$service"
done

check "the machine has rebooted" test "$(<first-boot-id)" != "$(</proc/sys/kernel/random/boot_id)"
check "docker is running" systemctl is-active docker
check "unattended upgrades are off" test "$(systemctl is-enabled apt-daily-upgrade.timer)" = masked
check "TCP keepalive is set" test "$(</proc/sys/net/ipv4/tcp_keepalive_time)" = 60
mapfile -t kernel < <(kernel_packages)
check "the kernel is held" all_held "${kernel[@]}"

for filesystem in "${FILESYSTEMS[@]}"; do
    check "$filesystem can be mounted" command -v "mount.$filesystem"
    if [[ $filesystem == lustre ]]; then
        check "the running kernel has Lustre's module" has_module lustre
    fi
done

for module in "${NETWORK_MODULES[@]}"; do
    check "$module is loaded" test -d "/sys/module/$module"
done

if [[ $DRIVER ]]; then
    version=$(module_version)
    mapfile -t driver < <(driver_packages)
    check "the running kernel has NVIDIA's module ($version)" test -n "$version"
    check "the driver is held" all_held "${driver[@]}"
    check "libcuda is the module's version" grep . <(find /usr/lib -name "libcuda.so.$version" -print -quit)
    check "docker has NVIDIA's runtime" grep nvidia <(docker info --format '{{json .Runtimes}}')
    if [[ $FABRIC_MANAGER ]]; then
        check "Fabric Manager is the driver's version" grep " $version-" <(installed 'nvidia-fabricmanager*')
    fi
    if [[ -e /etc/modules-load.d/envkiln-nvlink.conf ]]; then
        check "ib_umad is loaded, for Fabric Manager" test -d /sys/module/ib_umad
    fi
    if grep -qsx 0x10de /sys/bus/pci/devices/*/vendor; then
        check "the driver finds a GPU" nvidia-smi
        check "the persistence daemon is running" systemctl is-active nvidia-persistenced
        gpus=(--gpus all)
    else
        echo "not checked: that the driver runs, since this builder has no GPU"
    fi
fi

for image in "${IMAGES[@]}"; do
    read -r name id <<<"$image"
    # The id is the hash of the image's configuration, which holds the hash of every layer.
    check "$name is $id" test "$(docker image inspect --format '{{.Id}}' "$name")" = "$id"
    check "$name runs" docker run --rm --pull never --network none "${gpus[@]}" --entrypoint python3 "$id" -c pass
done

((failures == 0))
