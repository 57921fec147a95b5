#!/bin/bash
# Makes a signed apt repository that stands in for NVIDIA's and AWS's. Its packages do nothing.
# Usage: make-repository.sh FOLDER DRIVER_VERSION KERNEL
set -euo pipefail
mkdir -p "$1" && cd "$1"
driver=$2 kernel=$3
work=$(mktemp -d)
export GNUPGHOME=$work
trap 'gpgconf --kill all; rm -rf "$work"' EXIT

package() {
    local name=$1 version=$2 program=$3 unit=${4:-} root=$work/$1_$2
    install -D /dev/stdin "$root/$program" <<<'#!/bin/sh'
    install -D --mode 644 /dev/stdin "$root/DEBIAN/control" <<END
Package: $name
Version: $version
Architecture: all
Maintainer: envkiln's tests
Description: a stand-in
END
    if [[ $unit ]]; then
        printf '[Service]\nExecStart=/%s\n[Install]\nWantedBy=multi-user.target\n' "$program" |
            install -D --mode 644 /dev/stdin "$root/usr/lib/systemd/system/$unit.service"
    fi
    dpkg-deb --root-owner-group --build "$root" . >/dev/null
}

package nvidia-container-toolkit 1.0-1 usr/bin/nvidia-container-runtime
package amazon-efs-utils 1.0-1 usr/sbin/mount.efs
package "lustre-client-modules-$kernel" 1.0-1 "lib/modules/$kernel/updates/lustre.ko"
package lustre-client-utils 1.0-1 usr/sbin/mount.lustre
# The driver's own version is neither the oldest nor the newest.
for version in "${driver%%.*}.1.01" "$driver" "${driver%%.*}.999.01"; do
    package "nvidia-fabricmanager-${driver%%.*}" "$version-1" usr/bin/nv-fabricmanager nvidia-fabricmanager
done

apt-ftparchive packages . >Packages
apt-ftparchive release . >"$work/Release"
gpg --quiet --batch --passphrase '' --quick-generate-key stand-in ed25519 sign never
gpg --clearsign --output InRelease "$work/Release"
gpg --export --armor >key
