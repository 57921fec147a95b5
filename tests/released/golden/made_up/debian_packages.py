"""The made-up Debian. Both of its releases have the same packages."""

from released.golden.host import COREUTILS
from released.golden.made_up.archives import Link, Owned, Package, deb, stand_in, tarball

# Features and builders name these, and need nothing of them.
_EMPTY = """
    autoconf automake curl git ibverbs-providers ibverbs-utils infiniband-diags krb5-user libaio-dev libc6-dev
    libcu++-dev libcub-dev libcudart11.0 libgl1 libglib2.0-0 libibverbs1 libkrb5-dev librdmacm1 libthrust-dev libtool
    media-types netbase ninja-build nvidia-cuda-dev openssh-client passwd pdsh pkgconf procps rdmacm-utils tini tzdata
    tzdata-legacy usr-is-merged wget
"""
_RANDOM = '"$RANDOM$RANDOM"'

_ADD_ACCOUNTS = f"""\
printf '%s\\n' root:x:0:0::/root:/bin/bash man:x:6:12::/var/cache/man:/bin/false >/etc/passwd
printf '%s\\n' root:x:0: man:x:12: shadow:x:42: staff:x:50: users:x:100: >/etc/group
echo 'root:*:18262:0:99999:7:::' >/etc/shadow
echo 'root:*::' >/etc/gshadow
chmod 640 /etc/shadow /etc/gshadow
echo {_RANDOM} >/etc/passwd-
"""
_MAKE_CERTIFICATES = f"""\
mkdir -p /etc/ssl/certs /etc/ssl/private
echo "$1 on $HOSTNAME as $UID at $SOURCE_DATE_EPOCH in $TZ, $LC_ALL, $DEBIAN_FRONTEND" >/etc/ssl/certs/bundle
echo {_RANDOM} >/etc/ssl/private/made-up.key
"""
_MAKE_HOST_KEYS = f"""\
echo {_RANDOM} >/etc/ssh/ssh_host_made_up_key
/usr/sbin/policy-rc.d || echo "no service starts: $?" >/etc/ssh/started
"""
# Only the first program has an override, so the second loses its group and with it the set-group-ID bit.
_SET_UP_LOCATE = f"""\
echo locate:x:101: >>/etc/group
echo 'root locate 2755 /usr/bin/locate' >>/var/lib/dpkg/statoverride
chgrp 101 /usr/bin/locate /usr/bin/updatedb
chmod 2775 /usr/bin/locate /usr/bin/updatedb
ln -s /usr/bin/locate /etc/alternatives/locate
rm /etc/issue
mkdir -p /usr/share/locate/__pycache__ /var/cache/fontconfig /var/cache/man /var/lib/dbus
for litter in /etc/machine-id /etc/group- /usr/share/locate/__pycache__/index.pyc /var/cache/fontconfig/fonts \\
  /var/cache/man/index.db /var/lib/dbus/machine-id /var/log/alternatives.log; do
  echo {_RANDOM} >"$litter"
done
"""


def debs():
    yield from _essential()
    examples = {"usr/share/doc/apt/examples/sources.list": "deb http://mirror.invalid/debian stable main\n"}
    yield deb("apt", {"usr/bin/apt-get": stand_in("dpkg"), **examples}, Depends="libapt | libother")
    yield deb("libapt-made-up", Provides="libapt")
    yield deb("mawk", {"usr/bin/mawk": "#!/bin/sh\n"}, Provides="awk", scripts={"postinst": "ln -s mawk /bin/awk\n"})
    yield deb("ca-certificates", scripts={"postinst": _MAKE_CERTIFICATES})
    yield deb("openssh-server", {"etc/ssh/sshd_config": "Port 22\n"}, scripts={"postinst": _MAKE_HOST_KEYS})
    files = {
        "usr/bin/locate": "#!/bin/sh\n",
        "usr/bin/updatedb": "#!/bin/sh\n",
        "var/lib/locate": Owned(None, 0o750, 6, 12),
        "var/lib/locate/index": Owned("empty\n", 0o640, 6, 12),
    }
    scripts = {"preinst": 'echo "$1" >/etc/locate-preinst\n', "postinst": _SET_UP_LOCATE}
    yield deb("locate", files, Depends="liblocate1 (>= 1)", scripts=scripts)
    yield deb("liblocate1", {"lib/liblocate.so.1": "a library\n"})
    # In coreutils it would change the digests of the cells that were recorded without it.
    yield deb("chown", _lent("chown"))
    yield from _toolchain()
    yield from map(deb, _EMPTY.split())


def upstream_tarballs():
    paths = ["LICENSE", *(f"torch/csrc/distributed/c10d/ProcessGroupMPI.{kind}" for kind in ("cpp", "hpp")), "unused"]
    yield Package("pytorch", "pytorch_1.orig.tar.gz", tarball("pytorch-1", dict.fromkeys(paths, "Made up.\n")))


def _essential():
    folders = {name: Owned(None, 0o755) for name in ("dev", "etc/alternatives", "home", "opt", "proc", "run", "sys")}
    folders |= {"root": Owned(None, 0o700), "tmp": Owned(None, 0o1777), "var/local": Owned(None, 0o2775, 0, 50)}
    files = {**folders, "etc/issue": "Made up\n", "usr/local/bin": Owned(None, 0o755), "var/run": Link("/run")}
    yield deb("base-files", files, Essential="yes", Depends="awk")
    yield deb("base-passwd", Essential="yes", scripts={"preinst": _ADD_ACCOUNTS})
    yield deb("bash", {"bin/bash": Link("/host/bin/bash"), "bin/sh": Link("bash")}, Essential="yes")
    yield deb("coreutils", _lent(*COREUTILS, "find", "sed"), Essential="yes")
    yield deb("dpkg", {"usr/bin/dpkg": stand_in("dpkg")}, Essential="yes")
    yield deb("libc-bin", {"sbin/ldconfig": stand_in("ldconfig")}, Essential="yes", scripts={"postinst": "ldconfig\n"})
    # The host's loader, which starts the lent programs, looks in another folder first.
    glibc = {"usr/lib/libc.so.6": "\x7fELF, made up\n", "etc/nsswitch.conf": "passwd: files # made up\n"}
    yield deb("libc6", glibc, Essential="yes")


def _toolchain():
    compiler = stand_in("compiler")
    yield deb("binutils", {"usr/bin/strip": stand_in("strip")})
    yield deb("gcc", {"usr/bin/gcc": compiler, "usr/bin/cc": Link("gcc")}, Depends="binutils")
    yield deb("g++", {"usr/bin/g++": compiler}, Depends="gcc")
    for name in (f"{program}-{major}" for program in ("gcc", "g++") for major in (11, 12, 13, 14)):
        yield deb(name, {f"usr/bin/{name}": compiler}, Depends="binutils")
    yield deb("nvidia-cuda-toolkit", {"usr/bin/nvcc": compiler}, version="11.8")
    yield deb("cmake", {"usr/bin/cmake": stand_in("cmake")})
    yield deb("make", _lent("make"))
    yield deb("patch", _lent("patch"))


def _lent(*names):
    return {f"usr/bin/{name}": Link(f"/host/bin/{name}") for name in names}
