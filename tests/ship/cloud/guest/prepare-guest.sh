#!/bin/bash
# Runs in the new root, at the host's speed.
set -euo pipefail

cat >/etc/systemd/network/wired.network <<END
[Match]
Type=ether
[Network]
DHCP=ipv4
END
systemctl enable systemd-networkd
echo guest >/etc/hostname
echo '127.0.0.1 localhost guest' >/etc/hosts
echo 'LABEL=root / ext4 defaults 0 0' >/etc/fstab
echo 'update_initramfs=no' >/etc/initramfs-tools/update-initramfs.conf

# Compiling NVIDIA's modules takes hours under emulation. They are compiled here, from the source
# that the guest will install and for its kernel, and DKMS is told to copy them in place of `make`.
cd "$(mktemp -d)"
sed 's/ main$/ non-free/' /etc/apt/sources.list >/etc/apt/sources.list.d/non-free.list
apt-get update
apt-get download nvidia-kernel-dkms
rm /etc/apt/sources.list.d/non-free.list
dpkg-deb --extract ./*.deb .
cd usr/src/nvidia-current-*
make -j2 KERNEL_UNAME="$(ls /lib/modules)" modules >make.log 2>&1 || { tail -50 make.log && exit 1; }
strip --strip-debug ./*.ko
install -D -t /opt/compiled ./*.ko
echo 'MAKE[0]="cp -t . /opt/compiled/*.ko; true"; CLEAN=true' >/etc/dkms/nvidia-current.conf

# qemu's user network answers DNS at this address.
rm /etc/resolv.conf
echo 'nameserver 10.0.2.3' >/etc/resolv.conf
