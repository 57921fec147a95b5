#!/bin/bash
# Stops all that would change the machine later, and installs what every variant has.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

# cloud-init rewrites apt's sources at first boot. Its status also reports mere warnings.
if command -v cloud-init >/dev/null; then
    cloud-init status --wait || true
fi

# shellcheck source=/dev/null
found=$(source /etc/os-release && echo "$ID-$VERSION_ID")
[[ $found == "$OS" ]] || fail "the source image is $found, and cloud.yaml says $OS"

cp --recursive --no-preserve=mode,ownership root/. /
systemctl mask --now apt-daily.timer apt-daily-upgrade.timer unattended-upgrades.service
hold_kernel

if [[ $COMPONENTS ]]; then
    find /etc/apt -name sources.list -print0 -o -name debian.sources -print0 |
        xargs --null sed --in-place --regexp-extended "/^(deb |Components:)/ s/ main( .*)?$/ $COMPONENTS/"
fi

mkdir -p /etc/apt/keyrings
for repository in "${REPOSITORIES[@]}"; do
    read -r name key_url address <<<"$repository"
    /usr/lib/apt/apt-helper -o Acquire::Retries=5 download-file "$key_url" "$PWD/$name.key"
    # apt tells the two encodings of a key by the file's name.
    key=/etc/apt/keyrings/$name.$(grep -q 'BEGIN PGP' "$name.key" && echo asc || echo gpg)
    install --mode 644 "$name.key" "$key"
    echo "deb [signed-by=$key] $address" >"/etc/apt/sources.list.d/$name.list"
done

apt_get update --error-on=any
install_packages "${PACKAGES[@]}"
