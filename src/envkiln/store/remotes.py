"""The settings for where the cache gets files from, other than package mirrors."""

import os
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, kw_only=True)
class Remotes:
    """The settings for a vendored copy, offline mode and a shared cache.

    Each address is a folder, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX.
    """

    vendor: str | None = None
    """The address of a copy that `envkiln vendor` wrote. It is tried before any mirror."""
    offline: bool = False
    """Whether downloads from mirrors, registries and git repositories are forbidden."""
    shared_cache: str | None = None
    shared_cache_read_only: bool = False

    @classmethod
    def from_environment(cls) -> Self:
        return cls(
            vendor=os.environ.get("ENVKILN_VENDOR") or None,
            offline=_is_on("ENVKILN_OFFLINE"),
            shared_cache=os.environ.get("ENVKILN_SHARED_CACHE") or None,
            shared_cache_read_only=_is_on("ENVKILN_SHARED_CACHE_READ_ONLY"),
        )


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "false", "no", "off")
