#!/bin/bash
# Sends GPU readings and the journal to the cloud's monitoring.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

install -D --mode 644 --target-directory /usr/local/lib/envkiln-monitor monitor/*.py
install --mode 644 units/envkiln-monitor@.service /etc/systemd/system
systemctl enable envkiln-monitor@journal
if [[ $DRIVER ]]; then
    systemctl enable envkiln-monitor@gpu
fi
