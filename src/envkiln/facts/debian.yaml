# `base` is what every image has beside the packages that Debian marks Essential. It names the
# provider of each virtual package (awk, usrmerge), so that no other package can change the choice.
debian-12:
  suite: bookworm
  glibc: 2.36
  gcc: [12, 11]
  base: [apt, ca-certificates, mawk, netbase, usr-is-merged]
debian-13:
  suite: trixie
  glibc: 2.41
  gcc: [14, 13, 12]
  base: [apt, ca-certificates, mawk, netbase]
