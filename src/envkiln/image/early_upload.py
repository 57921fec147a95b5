"""Sends layers to a repository before their image is whole. crane can't, as it pushes only whole images.

This is only a head start: the push that follows sends whatever is missing, and explains any failure.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from requests.auth import HTTPBasicAuth

from envkiln.base.errors import EnvkilnError, Stopped
from envkiln.base.log import log
from envkiln.image.oci import Blob
from envkiln.image.plain_http import is_loopback
from envkiln.image.registry import RegistryClient
from envkiln.store.fetch.http import session, timeout_seconds

_Authorize = Callable[[requests.PreparedRequest], requests.PreparedRequest]


@dataclass
class EarlyUploads:
    registry: RegistryClient
    repository: str
    stop: threading.Event

    def send(self, layer: Blob) -> None:
        for _ in range(2):
            try:
                self._send(layer)
                return
            except (OSError, KeyError, EnvkilnError, Stopped) as error:
                log.debug("%s will travel with its image (%s)", layer.digest, type(error).__name__)
                # Tokens last for minutes.
                if getattr(getattr(error, "response", None), "status_code", None) != 401:
                    break
                vars(self).pop("_credentials", None)

    def _send(self, layer: Blob) -> None:
        if self._ask("HEAD", f"{self._blobs}{layer.digest}").status_code != 404:
            return
        (started := self._ask("POST", f"{self._blobs}uploads/")).raise_for_status()
        place = urljoin(started.url, started.headers["Location"])
        if urlsplit(place).scheme != "https" and not _is_this_host(place):
            return
        headers = {"Content-Type": "application/octet-stream"}
        body = _Body(layer, self.stop)
        self._ask("PUT", place, params={"digest": layer.digest}, headers=headers, data=body).raise_for_status()

    def _ask(self, method: str, url: str, **options: Any) -> requests.Response:
        is_the_registry = urlsplit(url)[:2] == urlsplit(self._blobs)[:2]
        response = _request(method, url, auth=self._credentials if is_the_registry else _anonymous, **options)
        if response.status_code == 401:
            response.raise_for_status()
        return response

    @cached_property
    def _blobs(self) -> str:
        host, _, name = self.repository.partition("/")
        scheme = "https"
        if _is_this_host(f"//{host}"):
            with suppress(OSError):
                answer = _request("GET", f"http://{host}/v2/", auth=_anonymous)
                scheme = "http" if answer.status_code in (200, 401) else "https"
        return f"{scheme}://{host}/v2/{name}/blobs/"

    @cached_property
    def _credentials(self) -> _Authorize:
        with suppress(EnvkilnError):
            if token := self.registry.push_token(self.repository):
                return lambda request: _with_token(request, token)
        with suppress(EnvkilnError):
            user, password = self.registry.stored_login(self.repository.partition("/")[0])
            return HTTPBasicAuth(user.encode(), password.encode())
        return _anonymous


def _is_this_host(url: str) -> bool:
    return is_loopback(urlsplit(url).hostname or "")


def _request(method: str, url: str, **options: Any) -> requests.Response:
    with requests.Session() as client:
        # Like crane, it takes no proxy to this host.
        client.trust_env, client.verify = not _is_this_host(url), session().verify
        return client.request(method, url, timeout=timeout_seconds(), allow_redirects=False, **options)


def _anonymous(request: requests.PreparedRequest) -> requests.PreparedRequest:
    """With no `auth` at all, requests would take a password from ~/.netrc."""
    return request


def _with_token(request: requests.PreparedRequest, token: str) -> requests.PreparedRequest:
    request.headers["Authorization"] = f"Bearer {token}"
    return request


@dataclass(frozen=True)
class _Body:
    layer: Blob
    stop: threading.Event

    def __len__(self) -> int:
        return self.layer.size

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self.layer.span.chunks():
            if self.stop.is_set():
                raise Stopped
            yield chunk
