"""Reads parts of a wheel on a server without downloading it. NVIDIA's wheels are gigabytes, and their metadata tiny."""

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
    """Return a wheel's PEP 658 metadata file, or b"". Mirrors often serve that file without advertising it."""
    parts = urlsplit(url)
    log.debug("download %s", url := parts._replace(path=f"{parts.path}.metadata").geturl())
    with suppress(requests.RequestException):
        if (answer := http.session().get(url, timeout=http.timeout_seconds())).ok:
            return answer.content
    return b""


def read_by_ranges(url: str, read: Callable[[zipfile.ZipFile], T]) -> T | None:
    """Call `read` on a remote zip file by using range requests. Return None if the server doesn't support them."""
    log.debug("download parts of %s", url)
    options = {"timeout": http.timeout_seconds(), "headers": {"Accept-Encoding": "identity"}}
    try:
        # A zip's index is at its end, but avoid suffix ranges: PyPI answers them with 501, and Nexus with 404.
        with RemoteZip(
            url, session=http.session(), fetcher=_RangeFetcher, support_suffix_range=False, **options
        ) as archive:
            return read(archive)
    except _UNREADABLE as error:
        log.debug("%s can't be read in parts (%s)", url, type(error).__name__)
        return None


class _RangeFetcher(RemoteFetcher):  # type: ignore[misc]
    def get_file_size(self) -> int:
        """Return the file's size by requesting its first byte, since a signed URL is valid for GET but not HEAD."""
        with http.session().get(self._url, stream=True, **self.prepare_request((0, 0))) as answer:
            told = re.fullmatch(r"bytes 0-0/(\d+)", answer.headers.get("Content-Range", ""))
            if answer.status_code != 206 or not told:
                raise RemoteZipError
            # Reading the byte frees the connection for the next request.
            next(answer.iter_content(2), None)
            return int(told[1])
