# Programs assume that time zones, MIME types and `ps` are present, so this edition adds them to edition 1's base
# packages. It also adds tini, which runs as PID 1. Debian 13 needs two more: tzdata-legacy has names such as
# US/Eastern, and passwd has `useradd`, which its apt no longer depends on.
debian:
  debian-12:
    base: [apt, ca-certificates, mawk, media-types, netbase, procps, tini, tzdata, usr-is-merged]
  debian-13:
    base: [apt, ca-certificates, mawk, media-types, netbase, passwd, procps, tini, tzdata, tzdata-legacy]
  # An Ubuntu cell starts from `image`, Canonical's official image, which the lock pins. The packages of `base` that the
  # image lacks are installed on top. The first `gcc` is the system's default. A solve reads the version of glibc from
  # the image.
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
