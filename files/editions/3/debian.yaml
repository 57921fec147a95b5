# Beyond edition 1's base, programs take for granted that there are time zones, MIME types and `ps`. tini is the first
# process of an image's command. Debian 13 moved names such as US/Eastern to a package of their own.
debian:
  debian-12:
    base: [apt, ca-certificates, mawk, media-types, netbase, procps, tini, tzdata, usr-is-merged]
  debian-13:
    base: [apt, ca-certificates, mawk, media-types, netbase, procps, tini, tzdata, tzdata-legacy]
