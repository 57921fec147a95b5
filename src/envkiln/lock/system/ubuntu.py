"""Sets up apt for Ubuntu's archive. This is the same apt as for Debian, so locking for arm64 needs no emulator."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from envkiln.base.platforms import AMD64, Platform
from envkiln.lock.system.apt import Apt
from envkiln.lock.system.debian_apt import AptSources, apt_with
from envkiln.model.lock import Archive
from envkiln.store.cache import Cache
from envkiln.store.fetch import mirrors

KEYRING = "usr/share/keyrings/ubuntu-archive-keyring.gpg"
"""The path of the archive keys in Ubuntu's image. The lock pins that image, and so also the keys that apt trusts."""
_PHASED = "\nPhased-Update-Percentage: "


def ubuntu_archive(platform: Platform) -> Archive:
    return "ubuntu" if platform == AMD64 else "ubuntu-ports"


@contextmanager
def ubuntu_apt(cache: Cache, suite: str, platform: Platform, keyring: bytes, status: str) -> Iterator[Apt]:
    """Yield an apt for Ubuntu's archive that ignores updates which are still being phased in.

    `keyring` and `status` are the archive keys and the dpkg status file from Ubuntu's image.
    """
    mirror = mirrors.debian_mirror(ubuntu_archive(platform))
    mirror_of = dict.fromkeys([suite, f"{suite}-updates", f"{suite}-security"], mirror)
    sources = AptSources("ubuntu", mirror_of, "main restricted universe multiverse", keyring)
    with apt_with(cache, sources, platform.architecture) as apt:
        # apt's own setting for phased updates affects `upgrade` but not `install`, so we block those versions with apt
        # pins.
        pins = (
            f"Package: {name}\nPin: version {version}\nPin-Priority: -1\n" for name, version in _phased(apt, status)
        )
        (apt.home / "preferences").write_text("\n".join(pins))
        yield replace(apt, preinstalled=status)


def _phased(apt: Apt, status: str) -> Iterator[tuple[str, str]]:
    """Yield the name and version of each update that is still being phased in.

    An update is skipped if the image already has one of its packages, because the rest must then match.
    """
    in_the_image = set(map(_upload, status.split("\n\n")))
    for index in sorted(apt.lists.glob("*-updates_*_Packages")):
        for stanza in index.read_text(errors="replace").split("\n\n"):
            is_phased = _PHASED in stanza and _field(stanza, "Phased-Update-Percentage") != "100"
            if is_phased and _upload(stanza) not in in_the_image:
                yield _field(stanza, "Package"), _field(stanza, "Version")


def _upload(stanza: str) -> tuple[str, str]:
    source, _, version = (_field(stanza, "Source") or _field(stanza, "Package")).partition(" ")
    return source, version.strip("()") or _field(stanza, "Version")


def _field(stanza: str, name: str) -> str:
    return found[1].strip() if (found := re.search(rf"^{name}:(.*)", stanza, re.MULTILINE)) else ""
