#!/bin/bash
# NVIDIA's driver, its daemons and the container toolkit. The builder needs no GPU.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# These come first, since the packages start their daemons as they are installed.
for daemon in nvidia-persistenced nvidia-fabricmanager; do
    install -D --mode 644 units/needs-gpu.conf "/etc/systemd/system/$daemon.service.d/envkiln.conf"
done
install --mode 644 units/persistence.conf /etc/systemd/system/nvidia-persistenced.service.d
systemctl daemon-reload

cat >/etc/apt/preferences.d/envkiln-driver <<END
Package: *nvidia* libnv* libcuda* libxnvctrl* cuda-drivers*
Pin: version $DRIVER*
Pin-Priority: 1000
END

install_packages "linux-headers-$(uname -r)" ||
    fail "the mirrors have no headers for kernel $(uname -r); take a newer source with \`envkiln cloud lock --update\`"
install_packages "${DRIVER_PACKAGES[@]}" nvidia-container-toolkit

version=$(module_version)
[[ $version ]] || fail "DKMS built no NVIDIA module for kernel $(uname -r)"
[[ $version. == "$DRIVER".* ]] || fail "cloud.yaml asks for driver $DRIVER, and the repositories gave $version"
systemctl enable nvidia-persistenced

if [[ $FABRIC_MANAGER ]]; then
    # It refuses any driver but its own version. The package lost the branch in its name at 580.
    package=$(apt-cache madison "nvidia-fabricmanager-${version%%.*}" nvidia-fabricmanager |
        awk -v wanted="$version-" 'index($3, wanted) == 1 && !found++ { print $1 "=" $3 }')
    [[ $package ]] || fail "no Fabric Manager has the driver's version, $version; name another driver version"
    install_packages "$package"
    systemctl enable nvidia-fabricmanager
fi

driver_packages | xargs apt-mark hold
