# Gives a shell a home that it can write to, where the runtime gave it none. Every bash reads this file as it starts.
# shellcheck shell=sh
if [ -n "${HOME-}" ] && [ ! -w "$HOME" ] &&
  { [ "$HOME" = / ] || [ "$HOME" = /nonexistent ] || { [ -e "$HOME" ] && [ ! -x "$HOME" ]; }; }; then
  envkiln_home=$(
    exec 2>/dev/null
    PATH=/usr/bin:/bin
    # Podman and CRI-O add an account whose home may be /. libnss_envkiln still answers to the second name.
    for name in "$(id -u)" "uid$(id -u)"; do
      home=$(getent passwd "$name" | cut -d: -f6) || continue
      if [ "$home" != / ] && [ -d "$home" ] && [ -w "$home" ]; then
        echo "$home"
        break
      fi
    done
  )
  [ -z "$envkiln_home" ] || HOME=$envkiln_home
  unset envkiln_home
fi
