#!/bin/bash
# Removes what belongs to this one machine, and the build's way in. Open sessions stay.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# The last would write its file again at shutdown.
systemctl stop docker.socket docker.service 'envkiln-monitor@*' systemd-random-seed.service
if command -v cloud-init >/dev/null; then
    cloud-init clean --logs --seed
fi
apt_get clean

rm -f /etc/ssh/ssh_host_* /root/.ssh/authorized_keys /home/*/.ssh/authorized_keys
rm -f /var/lib/docker/engine-id /etc/docker/key.json /var/lib/dkms/mok.key /var/lib/dkms/mok.pub
rm -f /var/lib/dbus/machine-id /var/lib/systemd/{random-seed,credential.secret} /var/lib/dhcp/*
rm -rf /var/lib/apt/lists/* /var/lib/private/envkiln-monitor "$PWD"
cd /

journalctl --relinquish-var
rm -rf /var/log/journal/*
find /var/log -type f -exec truncate --size 0 {} +
# Empty, not absent: systemd then makes a new id without treating the boot as an installation.
truncate --size 0 /etc/machine-id
sync
fstrim / || true
