# Beyond edition 1's base, programs take for granted that there are time zones, MIME types and `ps`. tini is the first
# process of an image's command. Debian 13 moved names such as US/Eastern to a package of their own, and its apt no
# longer brings `useradd`.
debian:
  debian-12:
    base: [apt, ca-certificates, mawk, media-types, netbase, procps, tini, tzdata, usr-is-merged]
  debian-13:
    base: [apt, ca-certificates, mawk, media-types, netbase, passwd, procps, tini, tzdata, tzdata-legacy]
  # Ubuntu starts from `image`, Canonical's own, which the lock pins. `base` is installed on it, but for what it has.
  # The first gcc is the system's default. The glibc of a solve is read from the image.
  ubuntu-22.04:
    suite: jammy
    glibc: 2.35
    gcc: [11, 10, 9]
    base: [ca-certificates, media-types, netbase, procps, tini, tzdata]
    image: ubuntu:22.04
    like: ubuntu22
  ubuntu-24.04:
    suite: noble
    glibc: 2.39
    gcc: [13, 12, 11, 10, 9]
    base: [ca-certificates, media-types, netbase, procps, tini, tzdata, tzdata-legacy]
    image: ubuntu:24.04
    like: ubuntu24
