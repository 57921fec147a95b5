# What the rendered recipes do. Run it as `steps.sh FUNCTION ARGUMENT...`, or source it.
# shellcheck shell=bash
set -euo pipefail
umask 022

scripts=/mnt/scripts
trusted=/etc/ssl/certs/ca-certificates.crt
export DEBIAN_FRONTEND=noninteractive

fail() {
  printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
  exit 1
}

# address URL: with the build arguments that it names filled in.
address() {
  local rest=$1 name
  while [[ $rest =~ ^([^$]*)\$\{?([A-Za-z_][A-Za-z0-9_]*)\}?(.*)$ ]]; do
    name=${BASH_REMATCH[2]} rest=${BASH_REMATCH[3]}
    printf %s "${BASH_REMATCH[1]}${!name:?pass it as a build argument}"
  done
  printf '%s\n' "$rest"
}

# download URL SHA256 FILE
download() {
  /usr/lib/apt/apt-helper -o APT::Sandbox::User=root -o Dir::Etc::netrc=/root/.netrc download-file "$1" "$3" "SHA256:$2"
}

## Packages

apt() {
  apt-get -o APT::Sandbox::User=root -o Acquire::Retries=3 -o Dpkg::Use-Pty=0 "$@"
}

apt_install() {
  apt install --yes --no-install-recommends --allow-downgrades -o Dpkg::Options::=--force-confold "$@"
}

snapshot() { echo "${DEBIAN_SNAPSHOT%/}/$1/${2//[-:]/}"; }

# debian LIST DATE: the date is the lock's, at which the snapshot archive has every version.
debian() {
  local wanted suite list=/etc/apt/sources.list.d/envkiln-snapshot.list
  mapfile -t wanted <"$1"
  [ "${DEBIAN_VERSIONS:-}" != current ] || wanted=("${wanted[@]%%=*}")
  if [ -n "${DEBIAN_SNAPSHOT:-}" ]; then
    suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    printf 'deb [check-valid-until=no] %s %s main contrib non-free\n' "$(snapshot debian "$2")" "$suite" \
      "$(snapshot debian "$2")" "$suite-updates" "$(snapshot debian-security "$2")" "$suite-security" >"$list"
  fi
  apt update
  apt_install "${wanted[@]}" || fail "apt can't install the locked packages" \
    "if the mirror has dropped a version, build with DEBIAN_SNAPSHOT=ADDRESS or DEBIAN_VERSIONS=current"
  apt clean
  rm -rf "$list" /var/lib/apt/lists/* /etc/ssh/ssh_host_*
}

# conda PREFIX LIST
conda() {
  local line alias mamba=(/mnt/micromamba --root-prefix /var/cache/micromamba)
  alias=${CONDA_CHANNEL_ALIAS:-$(env -u CONDA_CHANNEL_ALIAS /mnt/micromamba config list channel_alias --all | sed 's/^[^ ]* //')}
  mkdir -p /var/cache/micromamba "$1/conda-meta"
  echo @EXPLICIT >/var/cache/micromamba/explicit.txt
  while read -r line; do
    if [[ $line == *://* ]]; then address "$line"; else echo "${alias%/}/$line"; fi
  done <"$2" >>/var/cache/micromamba/explicit.txt
  touch "$1/conda-meta/history"
  CONDA_CHANNEL_ALIAS=$alias CONDA_PKGS_DIRS=/var/cache/micromamba/pkgs XDG_CACHE_HOME=/var/cache/micromamba \
    "${mamba[@]}" install --yes --ssl-verify "$trusted" --prefix "$1" --file /var/cache/micromamba/explicit.txt
  rm -r /var/cache/micromamba
}

pip_install() {
  PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore \
    "$1" -m pip install --no-deps --no-cache-dir --disable-pip-version-check "${@:2}"
}

# wheels PYTHON LIST [INDEX]...
wheels() {
  local index options=(--cert "$trusted" --require-hashes --only-binary :all: --requirement "$2")
  for index in "${@:3}"; do options+=(--extra-index-url "$(address "$index")"); done
  pip_install "$1" "${options[@]}"
}

## Sources. Their tools stay in the stage that builds them.

start_build() {
  rm -rf /build /opt/toolchain
  mkdir -p /build/{src,out,wheels,tmp}
  cd /build/src
  export DESTDIR=/build/out WHEELS=/build/wheels TMPDIR=/build/tmp
  # A compiler may take 2 GB.
  JOBS=$(awk -v cores="$(nproc)" '/^MemAvailable/ { n = int($2 / 2e6); print (n < 1 ? 1 : n < cores ? n : cores) }' /proc/meminfo)
  export JOBS MAX_JOBS=$JOBS CMAKE_BUILD_PARALLEL_LEVEL=$JOBS MAKEFLAGS=-j$JOBS
}

# python_tools PYTHON SITE_PACKAGES LIST [INDEX]...
python_tools() {
  PIP_TARGET=/opt/toolchain/$2 wheels "$1" "${@:3}"
  [ ! -d "/opt/toolchain/$2/bin" ] || cp -a "/opt/toolchain/$2/bin" /opt/toolchain
}

# need PROGRAM PACKAGE: for what only takes the code, and so is not in the lock.
need() {
  command -v "$1" >/dev/null || { apt update && apt_install "$2"; }
}

# from_debian PATH SHA256 DATE: leaves a file of Debian's pool in /build/tmp.
from_debian() {
  local archive archives
  # shellcheck disable=SC2016
  mapfile -t archives < <(apt indextargets --no-release-info --format '$(REPO_URI)' | sort -u)
  [ -z "${DEBIAN_SNAPSHOT:-}" ] || archives+=("$(snapshot debian "$3")/" "$(snapshot debian-security "$3")/")
  for archive in "${archives[@]}"; do
    ! download "$archive$1" "$2" "/build/tmp/${1##*/}" || return 0
  done
  fail "none of apt's sources has $1" "build with DEBIAN_SNAPSHOT=ADDRESS"
}

# unpack_debian PATH SHA256 DATE: a package's files, without all that it depends on.
unpack_debian() {
  from_debian "$@"
  dpkg-deb --fsys-tarfile "/build/tmp/${1##*/}" | tar -x --keep-directory-symlink -C /
  rm "/build/tmp/${1##*/}"
}

# unpack FILE: into /build/src, without the one folder that it keeps everything in.
unpack() {
  local top=/build/tmp/unpacked entries
  mkdir "$top"
  case $1 in
    *.xz | *.txz) need xz xz-utils ;;
    *.bz2 | *.tbz2) need bzip2 bzip2 ;;
    *.zst) need zstd zstd ;;
    *.zip) need unzip unzip ;;
  esac
  if [[ $1 == *.zip ]]; then unzip -q "$1" -d "$top"; else tar -xf "$1" --no-same-owner -C "$top"; fi
  mapfile -d '' entries < <(find "$top" -mindepth 1 -maxdepth 1 -print0)
  [[ ${#entries[@]} != 1 || ! -d ${entries[0]} ]] || top=${entries[0]}
  cp -a "$top/." /build/src
}

# take_tarball URL SHA256
take_tarball() {
  download "$(address "$1")" "$2" "/build/tmp/code-${1##*/}"
  unpack "/build/tmp/code-${1##*/}"
}

# take_sdist PYTHON PROJECT FILE SHA256 [INDEX]...
take_sdist() {
  local index url indexes=()
  for index in "${@:5}"; do indexes+=("$(address "$index")"); done
  url=$(REQUESTS_CA_BUNDLE=$trusted "$1" "$scripts/find_sdist.py" "$2" "$3" "${indexes[@]}")
  download "$url" "$4" "/build/tmp/$3"
  unpack "/build/tmp/$3"
}

# take_debian_source PATH SHA256 DATE
take_debian_source() {
  from_debian "$@"
  unpack "/build/tmp/${1##*/}"
}

# take_commit REPOSITORY COMMIT
take_commit() {
  need git git
  git init --quiet
  git remote add origin -- "$(address "$1")"
  git fetch --quiet --depth=1 origin "$2" || git fetch --quiet --tags origin
  git checkout --quiet --detach "$2"
  git submodule update --quiet --init --recursive
  find . -name .git -prune -exec rm -rf {} +
}

# keep_only PATH...
keep_only() {
  mkdir /build/tmp/kept
  cp -a --parents -t /build/tmp/kept -- "$@"
  find . -mindepth 1 -delete
  cp -a /build/tmp/kept/. .
}

apply_patch() { patch -p1 --force --no-backup-if-mismatch -i "$1"; }

# build NAME SCRIPT [ARGUMENT]...: leaves the result in /built/NAME, and installs it for later sources.
build() {
  bash "$scripts/builders/around.sh" "$(<"$2")" "${@:3}"
  [ -n "$(find "$DESTDIR" "$WHEELS" -mindepth 1 -print -quit)" ] ||
    fail "building $1 installed nothing" "a build installs into \$DESTDIR\$PREFIX, or leaves wheels in \$WHEELS"
  mkdir -p "/built/$1"
  tar -cf "/built/$1/files.tar" --owner=0 --group=0 --mode=u+w,go=rX -C "$DESTDIR" .
  cp -a "$WHEELS/." "/built/$1"
  PYTHONPATH='' install_built /built "${PYTHON:-}" "$1"
}

# install_built FOLDER PYTHON NAME...
install_built() {
  local name wheel
  for name in "${@:3}"; do
    tar -xf "$1/$name/files.tar" --keep-directory-symlink --no-overwrite-dir -C /
    for wheel in "$1/$name"/*.whl; do
      [ ! -e "$wheel" ] || pip_install "$2" --no-index --force-reinstall "$wheel"
    done
  done
}

## Files. An owner is UID:GID.

# make_folder PATH OWNER: one that is there keeps its mode, and its owner unless another than root is named.
make_folder() {
  mkdir -p "$1"
  [ "$2" = 0:0 ] || chown "$2" "$1"
}

# make_link TARGET PATH OWNER
make_link() {
  mkdir -p "$(dirname "$2")"
  ln -sfT -- "$1" "$2"
  chown --no-dereference "$3" "$2"
}

# copy_file FROM PATH MODE OWNER
copy_file() { install -DT --mode="$3" --owner="${4%:*}" --group="${4#*:}" "$1" "$2"; }

# write_file PATH MODE OWNER TEXT
write_file() { copy_file <(printf %s "$4") "$1" "$2" "$3"; }

# copy_folder FROM PATH OWNER: of the modes only the executable bit counts, so that no umask shows.
copy_folder() {
  mkdir -p "$2"
  tar -c --numeric-owner --owner="+${3%:*}" --group="+${3#*:}" --mode=u=rwX,go=rX -C "$1" . |
    tar -x --numeric-owner --keep-directory-symlink --no-overwrite-dir -C "$2"
}

# add_account NAME UID GID HOME: with `*` there is no password, yet sshd doesn't take the account for locked.
add_account() {
  getent group "$3" >/dev/null || groupadd --gid "$3" "$1"
  useradd --uid "$2" --gid "$3" --home-dir "$4" --shell /bin/bash --password '*' --no-log-init --no-create-home "$1"
  make_folder "$4" "$2:$3"
}

# Debian's /etc/profile resets PATH for login shells.
finish() {
  write_file /etc/profile.d/envkiln.sh 644 0:0 "export PATH='${PATH//\'/\'\\\'\'}'"$'\n'
  ldconfig
}

[ "${BASH_SOURCE[0]}" != "$0" ] || "$@"
