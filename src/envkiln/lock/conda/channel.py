"""Gives rattler access to channels without giving it secrets, because it writes every URL into its cache."""

import json
from pathlib import Path

import rattler

from envkiln.base.addresses import has_secrets
from envkiln.base.archives.decompress import decompressed
from envkiln.base.archives.entry import BadArchive
from envkiln.base.atomic import replacing
from envkiln.base.errors import EnvkilnError
from envkiln.base.hashing import fingerprint
from envkiln.base.once import once_per_call
from envkiln.base.secrets import redacted
from envkiln.store.cache import Cache
from envkiln.store.fetch import http, mirrors

_INDEX_FILES = ("repodata.json.zst", "repodata.json")


def client() -> rattler.Client:
    return rattler.Client.from_config(rattler.Config.from_toml('tls-root-certs = "system"'))


@once_per_call
def gateway(index_cache: Path) -> rattler.Gateway:
    """Return the rattler gateway that all cells share, so that each channel's index is fetched and parsed once."""
    return rattler.Gateway(cache_dir=index_cache, client=client())


def is_open_to_rattler(channel: str) -> bool:
    """Return whether rattler can read a channel directly: it needs no credentials or special connection settings."""
    url = mirrors.channel_url(channel)
    is_plain = not (has_secrets(mirrors.channel_address(channel)) or http.has_netrc_entry(url))
    return url.startswith("file:") or (is_plain and not mirrors.conda_connection())


def readable_url(channel: str, subdirs: tuple[str, ...], store: Cache) -> str:
    """Return the URL that rattler should read: the channel's own, or that of a local copy of the channel's index."""
    url = mirrors.channel_url(channel)
    if is_open_to_rattler(channel):
        return url
    folder = store.entry("indexes", f"conda-{fingerprint(redacted(url))}")
    for subdir in subdirs:
        _copy_index(f"{url}{subdir}/", folder / subdir / "repodata.json", store)
    return f"{folder.as_uri()}/"


@once_per_call
def _copy_index(url: str, to: Path, store: Cache) -> None:
    with replacing(to) as draft, store.scratch() as scratch:
        download = scratch / "index"
        name = next((name for name in _INDEX_FILES if _downloads(url + name, download)), None)
        if name:
            try:
                with download.open("rb") as stream, draft.open("wb") as file:
                    file.writelines(decompressed(stream, name))
            except BadArchive as error:
                raise EnvkilnError(f"{redacted(url)}{name} {error}", hint="try again, or use another mirror") from None
        elif to.parent.name == "noarch":
            raise EnvkilnError(f"there is no conda channel at {redacted(url)}", hint="check `channels`")
        else:
            draft.write_text(json.dumps({"packages": {}}))


def _downloads(url: str, to: Path) -> bool:
    try:
        http.download(url, to, lambda _: None, mirrors.conda_connection())
    except http.NotThere:
        return False
    except http.Forbidden:
        # A bucket answers 403 for a missing file, so 403 is an error only for the last file that we try.
        if url.endswith(".json"):
            raise
        return False
    return True
