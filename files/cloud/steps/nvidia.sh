#!/bin/bash
# NVIDIA's driver, its daemons and the container toolkit. The builder needs no GPU.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# Both NVIDIA and the system have packages of these names, which don't work together. Of the entries that match a
# version, apt takes the first: so the other side's rank low, whatever their version.
pin_driver() {
    local packages='*nvidia* libnv* libcuda* libxnvctrl* cuda-drivers*' others=('l=NVIDIA CUDA') other
    [[ $DRIVER_FROM == nvidia ]] && others=('o=Ubuntu*' 'o=Debian*')
    for other in "${others[@]}"; do
        printf 'Package: %s\nPin: release %s\nPin-Priority: 100\n\n' "$packages" "$other"
    done
    printf 'Package: %s\nPin: version %s*\nPin-Priority: 1000\n' "$packages" "$DRIVER"
}

# A kernel's modules get its compiler's options. Ubuntu 22.04 has gcc 11, and kernels made by gcc 12.
use_kernels_compiler() {
    local major
    major=$(sed -n 's/^CONFIG_GCC_VERSION=\([0-9]\+\)[0-9]\{4\}$/\1/p' "/lib/modules/$(uname -r)/build/.config" || true)
    install_packages gcc
    if [[ $major && $(gcc -dumpversion) != "$major" ]] && available "gcc-$major"; then
        install_packages "gcc-$major"
        # Some of the driver's packages call /usr/bin/gcc, whatever CC is.
        update-alternatives --install /usr/bin/gcc gcc "/usr/bin/gcc-$major" 100
    fi
}

# Prints NAME=VERSION of the best-ranked Fabric Manager of a version. The package lost the branch in its name at 580.
fabric_manager_package() {
    apt-cache policy "nvidia-fabricmanager-${1%%.*}" nvidia-fabricmanager | tr -d '*' | awk -v wanted="$1-" '
        /^[^ ]/ { name = substr($1, 1, length($1) - 1) }
        index($1, wanted) == 1 && $2 > best { best = $2; package = name "=" $1 }
        END { print package }'
}

# From the B200 on, Fabric Manager reaches the switches as InfiniBand devices, through NVIDIA's subnet manager.
install_nvlink_manager() {
    local extra
    extra=linux-modules-extra-$(uname -r)
    if ! available nvlsm; then
        warn "the repositories have no nvlsm, so Fabric Manager won't start on a B200 or later; NVIDIA's has it"
        return
    fi
    install_packages nvlsm infiniband-diags
    if ! has_module ib_umad && available "$extra"; then
        install_packages "$extra"
    fi
    if has_module ib_umad; then
        install -D --mode 644 /dev/stdin /etc/modules-load.d/envkiln-nvlink.conf <<<ib_umad
    else
        warn "kernel $(uname -r) has no ib_umad, so Fabric Manager won't start on a B200 or later"
    fi
}

# These come first, since the packages start their daemons as they are installed.
for daemon in nvidia-persistenced nvidia-fabricmanager; do
    install -D --mode 644 units/needs-gpu.conf "/etc/systemd/system/$daemon.service.d/envkiln.conf"
done
install --mode 644 units/persistence.conf /etc/systemd/system/nvidia-persistenced.service.d
systemctl daemon-reload

pin_driver >/etc/apt/preferences.d/envkiln-driver

install_packages "linux-headers-$(uname -r)" ||
    fail "the mirrors have no headers for kernel $(uname -r); take a newer source with \`envkiln cloud lock --update\`"
use_kernels_compiler
install_packages "${DRIVER_PACKAGES[@]}" nvidia-container-toolkit

version=$(module_version)
[[ $version ]] || fail "DKMS built no NVIDIA module for kernel $(uname -r)"
[[ $version. == "$DRIVER".* ]] || fail "cloud.yaml asks for driver $DRIVER, and the repositories gave $version"
systemctl enable nvidia-persistenced

if [[ $FABRIC_MANAGER ]]; then
    # It refuses any driver but its own version.
    package=$(fabric_manager_package "$version")
    [[ $package ]] || fail "no Fabric Manager has the driver's version, $version; name another driver version"
    install_packages "$package"
    systemctl enable nvidia-fabricmanager
    # No earlier branch drives a B200.
    if ((${version%%.*} >= 570)); then
        install_nvlink_manager
    fi
fi

driver_packages | xargs apt-mark hold
hold_kernel
