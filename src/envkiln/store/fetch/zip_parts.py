"""Reads a wheel on a server without downloading it. NVIDIA's wheels are gigabytes, and their metadata is kilobytes."""

import re
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlsplit

import requests
from remotezip import RemoteFetcher, RemoteZip, RemoteZipError
from urllib3.exceptions import HTTPError

from envkiln.base.log import log
from envkiln.store.fetch import http

T = TypeVar("T")

_UNREADABLE = (RemoteZipError, requests.RequestException, HTTPError, zipfile.BadZipFile, zlib.error, EOFError)


def served_metadata(url: str) -> bytes:
    """Return the wheel's PEP 658 file, or nothing. Mirrors often have that file and don't say so."""
    parts = urlsplit(url)
    log.debug("download %s", url := parts._replace(path=f"{parts.path}.metadata").geturl())
    with suppress(requests.RequestException):
        if (answer := http.session().get(url, timeout=http.timeout_seconds())).ok:
            return answer.content
    return b""


def read_by_ranges(url: str, read: Callable[[zipfile.ZipFile], T]) -> T | None:
    """Return None if the server doesn't send parts of the file. The caller then needs all of it."""
    log.debug("download parts of %s", url)
    options = {"timeout": http.timeout_seconds(), "headers": {"Accept-Encoding": "identity"}}
    try:
        # A zip's index is at its end. Asked for "the last N bytes", PyPI answers 501 and Nexus 404.
        with RemoteZip(url, session=http.session(), fetcher=_Parts, support_suffix_range=False, **options) as archive:
            return read(archive)
    except _UNREADABLE as error:
        log.debug("%s can't be read in parts (%s)", url, type(error).__name__)
        return None


class _Parts(RemoteFetcher):  # type: ignore[misc]
    def get_file_size(self) -> int:
        """Ask for the first byte, since a signed address is valid only for GET and refuses HEAD."""
        with http.session().get(self._url, stream=True, **self.prepare_request((0, 0))) as answer:
            told = re.fullmatch(r"bytes 0-0/(\d+)", answer.headers.get("Content-Range", ""))
            if answer.status_code != 206 or not told:
                raise RemoteZipError
            # Reading the byte frees the connection for the next request.
            next(answer.iter_content(2), None)
            return int(told[1])
