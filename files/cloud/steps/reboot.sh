#!/bin/bash
# Reboots, so that verify.sh sees what a new machine would.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

cp /proc/sys/kernel/random/boot_id first-boot-id
# With no listener, Packer can't reconnect until the machine is up again. Open sessions stay.
systemctl stop ssh.socket || true
systemctl stop ssh.service
systemctl reboot
sleep infinity
