# shellcheck shell=bash
# What every step starts with. The steps run as root, from the folder that Packer uploaded.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 LC_ALL=C.UTF-8
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# settings.sh, which envkiln writes from cloud.yaml, sets these.
# shellcheck disable=SC2034
declare OS='' DRIVER='' DRIVER_FROM='' FABRIC_MANAGER='' MONITORING='' FILESYSTEMS_NAMED='' \
    COMPONENTS='' PACKAGES=() DRIVER_PACKAGES=() REPOSITORIES=() IMAGES=() FILESYSTEMS=() NETWORK_MODULES=()
# shellcheck source=/dev/null
source settings.sh

fail() {
    echo "envkiln: $*" >&2
    exit 1
}

# envkiln shows these lines as its own warnings.
warn() {
    echo "envkiln warns: $*"
}

apt_get() {
    apt-get --yes --quiet -o DPkg::Lock::Timeout=600 -o Acquire::Retries=5 -o Dpkg::Use-Pty=0 \
        -o Dpkg::Options::=--force-confold "$@"
}

install_packages() {
    apt_get install --no-install-recommends "$@"
}

available() {
    [[ $(apt-cache madison "$1") ]]
}

has_module() {
    [[ $(find "/lib/modules/$(uname -r)" -name "$1.ko*" -print -quit) ]]
}

# Prints the name and version of each installed package that matches one of the globs.
installed() {
    { dpkg-query --show --showformat '${db:Status-Status} ${Package} ${Version}\n' "$@" 2>/dev/null || true; } |
        sed -n 's/^installed //p'
}

kernel_packages() {
    installed 'linux-image-*' 'linux-headers-*' 'linux-modules-*' linux-{aws,gcp,generic,virtual} | cut -d' ' -f1
}

# Again after each step that adds headers or modules.
hold_kernel() {
    kernel_packages | xargs apt-mark hold
}

driver_packages() {
    installed '*' | awk -v branch="${DRIVER%%.*}." 'index($2, branch) == 1 { print $1 }'
}

# The version of the module that DKMS built for the running kernel. Debian renames it.
module_version() {
    find "/lib/modules/$(uname -r)" -regextype egrep -regex '.*/nvidia(-current)?(-open)?\.ko(\..*)?' \
        -exec modinfo --field version {} \; -quit
}
