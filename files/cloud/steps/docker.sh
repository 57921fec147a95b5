#!/bin/bash
# Docker, with the cells loaded.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

install -D --mode 644 daemon.json /etc/docker/daemon.json
install_packages docker.io apparmor
systemctl enable docker
systemctl restart docker

for archive in images/*.tar; do
    docker load --input "$archive"
    rm "$archive"
done
