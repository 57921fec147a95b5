"""Sets up apt for Debian's or Ubuntu's archives. It uses envkiln's pinned apt, or the host's if that can't run."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.log import log
from envkiln.base.once import once_per_call
from envkiln.base.process import ProgramError, output_of
from envkiln.lock.system.apt import Apt
from envkiln.lock.system.apt_network import files_named, host_settings
from envkiln.sandbox.choice import sandbox_kind
from envkiln.sandbox.interface import Mount, Sandbox
from envkiln.store.cache import Cache
from envkiln.store.fetch import mirrors
from envkiln.tools.apt import apt_root

_DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
"""The path of Debian's keys, both in the pinned apt's root and on a Debian host."""
_COMPONENTS = "main contrib non-free"
_VERSION = ("/usr/bin/apt-get", "--version")
_UNKNOWN_KEY = re.compile("NO_PUBKEY|Missing key")


@dataclass(frozen=True)
class AptSources:
    system: Literal["debian", "ubuntu"]
    mirror_of: Mapping[str, str]
    """The mirror of each suite, starting with the main suite."""
    components: str
    keyring: bytes | None = None
    """The keys to trust. If it is None, Debian's keys are trusted."""


def apt_for(
    cache: Cache, suite: str, architecture: str, *, kind: str = "deb", updates: bool = True
) -> AbstractContextManager[Apt]:
    """Return a context with an apt that has fresh, signature-checked indexes of a Debian suite.

    `kind` is deb or deb-src.
    """
    mirror_of = {suite: mirrors.debian_mirror("debian")}
    if updates:
        mirror_of[f"{suite}-updates"] = mirror_of[suite]
        mirror_of[f"{suite}-security"] = mirrors.debian_mirror("debian-security")
    return apt_with(cache, AptSources("debian", mirror_of, _COMPONENTS), architecture, kind)


@contextmanager
def apt_with(cache: Cache, sources: AptSources, architecture: str, kind: str = "deb") -> Iterator[Apt]:
    site_keys, mirror_of = _site_keys(sources.system), sources.mirror_of
    network = host_settings(mirror_of.values())
    with (
        cache.in_use(),
        cache.holding("indexes", f"apt-{kind}-{next(iter(mirror_of))}-{architecture}") as indexes,
        cache.scratch() as home,
    ):
        if sandbox := _sandbox_or_host(cache):
            shown = files_named(network, mirror_of.values())
            sandbox = replace(sandbox, mounts=[Mount(path, str(path), "ro-bind") for path in shown])
        apt = Apt(home, indexes / "lists", sandbox)
        signed_by = f"[signed-by={','.join(_keyrings(apt, sources.keyring, site_keys))}]"
        lines = (f"{kind} {signed_by} {url} {suite} {sources.components}\n" for suite, url in mirror_of.items())
        (home / "sources.list").write_text("".join(lines))
        (home / "empty").mkdir()
        apt.configure(_own_settings(apt, architecture) | network)
        _update(apt, sources.system)
        yield apt


def describe_apt(cache: Cache) -> str:
    """Return the version of the apt that locking would use, and whether it is the pinned one or the host's."""
    _site_keys()
    if sandbox := _sandbox_or_host(cache):
        return f"{sandbox.capture(_VERSION).stdout.splitlines()[0]}, pinned"
    return f"{output_of(['apt-get', '--version']).splitlines()[0]}, the host's own"


@once_per_call
def _sandbox_or_host(cache: Cache) -> Sandbox | None:
    """Return the sandbox with the pinned apt, or None if the host's apt must be used.

    The result is memoised for all cells, because finding out can take several timeouts.
    """
    try:
        return _pinned(cache)
    except EnvkilnError as error:
        has_keys = os.path.exists(_DEBIAN_KEYRING) or _site_keys()
        if not (shutil.which("apt-get") and has_keys):
            raise
        log.debug("use the host's apt, since the pinned one is not available: %s", error.cause)
        return None


def _pinned(cache: Cache) -> Sandbox:
    sandbox = Sandbox(sandbox_kind(cache), apt_root(cache), network=True, building=True)
    if (outcome := sandbox.capture(_VERSION)).status:
        hint = "it needs Linux 5.11, bubblewrap 0.11, and ENVKILN_CACHE on a local disk without noexec"
        raise EnvkilnError(f"the pinned apt doesn't start in the sandbox ({outcome.stderr.strip()})", hint=hint)
    return sandbox


def _keyring_variable(system: str) -> str:
    return f"ENVKILN_{system.upper()}_KEYRING"


def _site_keys(system: str = "debian") -> bytes | None:
    if not (path := os.environ.get(_keyring_variable(system))):
        return None
    try:
        return Path(path).read_bytes()
    except OSError as error:
        cause = f"{_keyring_variable(system)} names {path}, which can't be read ({error.strerror})"
        raise InputError(cause, hint="set it to a file that `gpg --export` wrote, or unset it") from None


def _keyrings(apt: Apt, own: bytes | None, site_keys: bytes | None) -> Iterator[str]:
    if own is not None:
        (apt.home / "archive.gpg").write_bytes(own)
        yield apt.path_of("archive.gpg")
    elif apt.sandbox or os.path.exists(_DEBIAN_KEYRING):
        yield _DEBIAN_KEYRING
    if site_keys:
        # apt detects a keyring's format from its file extension.
        name = "site.asc" if b"-----BEGIN PGP" in site_keys else "site.gpg"
        (apt.home / name).write_bytes(site_keys)
        yield apt.path_of(name)


def _own_settings(apt: Apt, architecture: str) -> dict[str, str]:
    """Return the settings that stop apt from reading the configuration and state of the system that it runs on."""
    return {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Cmd::Pattern-Only": "true",
        "Dir::State": apt.path_of(""),
        "Dir::Etc": apt.path_of(""),
        "Dir::Etc::main": "/dev/null",
        "Dir::Etc::parts": apt.path_of("empty"),
        "Dir::Etc::sourceparts": apt.path_of("empty"),
        "Dir::Etc::preferencesparts": apt.path_of("empty"),
    }


def _update(apt: Apt, system: str) -> None:
    try:
        apt.run("apt-get", "update", hint="check the mirror that `envkiln doctor` shows")
    except ProgramError as error:
        if _UNKNOWN_KEY.search(error.output):
            error.hint = (
                f"if your site signs this mirror, name the file with its public key in {_keyring_variable(system)}"
            )
        raise
