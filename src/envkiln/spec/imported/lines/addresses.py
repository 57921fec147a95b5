"""Recognizes the URLs of public conda channels and indexes, so that this host's mirrors can be used instead."""

import re
from functools import cache
from urllib.parse import urlsplit

from envkiln.base.addresses import is_address

_ANACONDAS = re.compile(r"/pkgs/(main|r|free|msys2)/?$")
_PYTORCH_PATH = re.compile(r"/whl(/nightly|/test)?(/(cu\d+|cpu|rocm[\d.]+|xpu))?/?$")


def short_channel(channel: str) -> str:
    """Return a channel's short name if its URL is on Anaconda's public servers. Otherwise return the URL."""
    if not is_address(channel):
        return channel
    if _ANACONDAS.search(urlsplit(channel).path):
        return "defaults"
    parts = urlsplit(channel)
    return parts.path.strip("/") if parts.netloc == _public_conda_host() else channel.rstrip("/")


def is_public_index(address: str) -> bool:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT  # slow to import

    return urlsplit(address).netloc == urlsplit(PYPI_SIMPLE_ENDPOINT).netloc


def has_pytorchs_path(index: str) -> bool:
    return bool(_PYTORCH_PATH.search(urlsplit(index).path))


@cache
def _public_conda_host() -> str:
    import rattler  # slow to import

    return urlsplit(rattler.Channel("any").base_url).netloc
