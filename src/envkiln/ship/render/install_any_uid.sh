# Installs the files of this folder. Run it as `install_any_uid.sh MODULE`.
# shellcheck shell=bash
set -euo pipefail
umask 022
cd "$(dirname "$0")"

install -D --mode=755 init /usr/local/lib/envkiln/init
install -D --mode=644 home.sh /etc/profile.d/envkiln-home.sh
if [ -f /etc/bash.bashrc ] && ! grep -qF /etc/profile.d/envkiln-home.sh /etc/bash.bashrc; then
  printf '\n. /etc/profile.d/envkiln-home.sh\n' >>/etc/bash.bashrc
fi

glibc=$(ldd /bin/bash | sed -n 's|.*libc\.so\.6 => \(.*\)/libc\.so\.6.*|\1|p')
install --mode=644 "$1" "$glibc/libnss_envkiln.so.2"
# All that the file says stays, and comes first.
for database in passwd group; do
  start="^[[:space:]]*${database}[[:space:]]*:"
  grep -qsE "$start" /etc/nsswitch.conf || printf '\n%s: files\n' "$database" >>/etc/nsswitch.conf
  sed -i --follow-symlinks -E "/${start}[^#]*\\<envkiln\\>/! s/$start([^#]*[^#[:space:]])?/& envkiln/" /etc/nsswitch.conf
done
