"""`envkiln doctor`: checks that this host has what builds need."""

import shutil
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from envkiln.base.errors import EnvkilnError
from envkiln.base.platforms import PLATFORMS, Platform, host_platform
from envkiln.base.process import output_of
from envkiln.base.secrets import redacted
from envkiln.lock.system.debian_apt import describe_apt
from envkiln.sandbox.choice import sandbox_kind
from envkiln.store.cache import Cache
from envkiln.store.fetch import mirrors

_GPU_CELL_BYTES = 15 * 10**9


class HostCheck(NamedTuple):
    name: str
    ok: bool
    required: bool
    """True if every build needs this check to pass."""
    detail: str
    hint: str | None = None


def examine_host(cache: Cache) -> list[HostCheck]:
    others = [platform for platform in PLATFORMS.values() if platform != host_platform()]
    probes: list[tuple[str, bool, Callable[[Cache], str]]] = [
        ("cache", True, _cache),
        ("room for a GPU cell", False, _room),
        ("sandbox", True, lambda _: sandbox_kind(cache).describe()),
        ("overlays in the cache", True, lambda _: "work" if sandbox_kind(cache).has_namespaces else "not needed"),
        *((f"{platform} images", False, partial(_emulation, platform)) for platform in others),
        ("Debian mirror", True, lambda _: redacted(mirrors.debian_mirror("debian"))),
        ("Ubuntu mirror", False, lambda _: redacted(mirrors.debian_mirror("ubuntu"))),
        ("conda mirror", True, lambda _: redacted(mirrors.channel_url("conda-forge"))),
        ("Python index", True, lambda _: redacted(mirrors.index_urls([])[0])),
        ("locking Debian packages", False, _apt),
        ("sources from git", False, lambda _: output_of(["git", "--version"]).strip()),
    ]
    results = []
    for name, required, probe in probes:
        try:
            results.append(HostCheck(name, True, required, probe(cache)))
        except EnvkilnError as error:
            results.append(HostCheck(name, False, required, error.cause, error.hint))
        except OSError as error:
            results.append(HostCheck(name, False, required, str(error), "set ENVKILN_CACHE to a folder of your own"))
    return results


def _cache(cache: Cache) -> str:
    with cache.in_use(), cache.scratch():
        return str(cache.path)


def _room(cache: Cache) -> str:
    free = shutil.disk_usage(cache.path).free
    if free < _GPU_CELL_BYTES:
        hint = "run `envkiln cache gc`, or set ENVKILN_CACHE to a larger disk"
        raise EnvkilnError(f"{free / 1e9:.0f} GB are free, and a GPU cell takes up to 15 GB", hint=hint)
    return f"{free / 1e9:.0f} GB are free"


def _emulation(platform: Platform, cache: Cache) -> str:
    with cache.in_use():
        return sandbox_kind(cache).describe_emulation(platform)


def _apt(cache: Cache) -> str:
    with cache.in_use():
        return describe_apt(cache)
