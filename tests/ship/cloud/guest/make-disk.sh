#!/bin/bash
# Makes a bootable Debian 12 disk that stands in for a cloud image. It has no cloud-init.
# Usage: make-disk.sh MIRROR SECURITY_MIRROR OUTPUT
set -euo pipefail
mirror=$1 security=$2 output=$3
here=$(dirname "$(readlink -f "$0")")
work=$(mktemp -d "$output.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
root=$work/root
PATH=$PATH:/usr/sbin:/sbin

# First, since the rest takes minutes. Debian has it in syslinux-common.
cp /usr/lib/syslinux/mbr/mbr.bin "$work"

# A cloud image has the first line too. The second is there for prepare-guest.sh.
packages=linux-image-cloud-amd64,systemd-sysv,udev,dbus,openssh-server,sudo,python3,ca-certificates,unattended-upgrades
packages+=,linux-headers-cloud-amd64,dkms

# shellcheck disable=SC2016 # mmdebstrap's hooks get the root as $1.
mmdebstrap --variant=apt --include="$packages" --skip=cleanup/apt/lists \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/man/*/*' --aptopt='Acquire::Languages "none"' \
    --customize-hook="upload '$here/prepare-guest.sh' /tmp/prepare-guest.sh" \
    --customize-hook='chroot "$1" bash /tmp/prepare-guest.sh' \
    bookworm "$root" "deb $mirror bookworm main" "deb $security bookworm-security main"

# syslinux on FAT, and ext4 from a folder, need no loop device.
cat >"$work/syslinux.cfg" <<END
default linux
label linux
  kernel vmlinuz
  append initrd=initrd.img root=LABEL=root rw console=ttyS0 mitigations=off
END
mkfs.vfat -C "$work/boot" $((127 * 1024))
mcopy -i "$work/boot" "$root/vmlinuz" "$root/initrd.img" "$work/syslinux.cfg" ::
syslinux --install "$work/boot"
truncate --size=6G "$work/disk"
printf '1MiB,127MiB,e,*\n128MiB,,83\n' | sfdisk --quiet "$work/disk"
dd if="$work/mbr.bin" of="$work/disk" conv=notrunc status=none
dd if="$work/boot" of="$work/disk" bs=1M seek=1 conv=notrunc status=none
mkfs.ext4 -q -L root -d "$root" -E offset=$((128 << 20)) "$work/disk" $((6 * 1024 - 128))M
qemu-img convert -O qcow2 "$work/disk" "$output"
