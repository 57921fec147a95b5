"""Computes the SHA-256 of a file whose index lists only a weaker hash, or none."""

import hashlib
from collections.abc import Mapping

from envkiln.base.errors import EnvkilnError
from envkiln.base.secrets import redacted
from envkiln.store.cache import Cache
from envkiln.store.fetch import http
from envkiln.store.fetch.mirrors import Connection


def measured(
    url: str, listed: Mapping[str, str], cache: Cache, connection: Connection | None = None
) -> tuple[str, int]:
    """Download a file into the cache, verify the `listed` hashes (by algorithm), and return its SHA-256 and size."""
    with cache.scratch() as scratch:
        try:
            sha256 = http.download(url, path := scratch / "file", lambda _: None, connection)
        except http.NotThere:
            raise EnvkilnError(f"{redacted(url)} was not found", hint="check the URL, or tell its publisher") from None
        for algorithm, digest in listed.items():
            with path.open("rb") as file:
                if hashlib.file_digest(file, algorithm).hexdigest() != digest:
                    cause = f"{redacted(url)} does not have the {algorithm} that its index lists"
                    raise EnvkilnError(cause, hint="the download was discarded; try again, or tell its publisher")
        size = path.stat().st_size
        cache.ensure("downloads", sha256, path.rename)
    return sha256, size
