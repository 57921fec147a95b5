"""Checks for, downloads, mounts and uploads single blobs. crane can only download them, with one process for each.

These operations are all optional. If one fails, the crane push that follows explains what is wrong with the registry.
"""

import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
import urllib3
from requests.auth import HTTPBasicAuth

from envkiln.base.errors import EnvkilnError, Stopped
from envkiln.base.once import Once
from envkiln.base.progress import Advance
from envkiln.image.oci import Blob
from envkiln.image.plain_http import client_settings, is_loopback
from envkiln.image.registry import NoAnswer, RegistryClient
from envkiln.store.fetch.http import session, timeout_seconds

_Authorize = Callable[[requests.PreparedRequest], requests.PreparedRequest]
_CHUNK = 1 << 20


class RepositoryBlobs:
    def __init__(self, registry: RegistryClient, repository: str) -> None:
        self._registry, self._repository, self._once = registry, repository, Once()
        self._host, _, self._name = repository.partition("/")
        self._is_insecure = client_settings([repository], insecure=registry.insecure).insecure
        self._client, self._has_timed_out = requests.Session(), False
        self._client.headers["Accept-Encoding"] = "identity"
        # Like crane, use no proxy for a registry on loopback.
        self._client.trust_env = not _is_this_host(f"//{self._host}")
        if self._is_insecure:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)

    def size_of(self, digest: str) -> int | None:
        """Return a blob's size, or None if the repository doesn't have it."""
        with _failing_as_no_answer():
            if (answer := self._ask("HEAD", digest, allow_redirects=True)).status_code == 404:
                return None
            answer.raise_for_status()
            return int(answer.headers["Content-Length"])

    def save(self, digest: str, to: Path, advance: Advance = lambda _: None) -> bool:
        """Download a blob to `to`, and return whether its bytes match the digest."""
        found = hashlib.sha256()
        with _failing_as_no_answer(), self._ask("GET", digest, allow_redirects=True, stream=True) as answer:
            answer.raise_for_status()
            with to.open("wb") as file:
                for chunk in answer.raw.stream(_CHUNK, decode_content=False):
                    file.write(chunk)
                    found.update(chunk)
                    advance(len(chunk))
        return f"sha256:{found.hexdigest()}" == digest

    def mount(self, digest: str, source: str) -> bool:
        """Ask the registry to link a blob from its repository `source` into this one. Return whether it did."""
        with _failing_as_no_answer():
            query = {"mount": digest, "from": source.partition("/")[2]}
            return self._ask("POST", "uploads/", source=source, params=query).status_code == 201

    def send(self, digest: str, content: Blob | bytes, stop: threading.Event | None = None) -> None:
        with _failing_as_no_answer():
            (started := self._ask("POST", "uploads/")).raise_for_status()
            place = urljoin(started.url, started.headers["Location"])
            if urlsplit(place).scheme != "https" and not (_is_this_host(place) or self._is_insecure):
                raise NoAnswer("the registry asks for an upload over plain HTTP")
            body = content if isinstance(content, bytes) else _Body(content, stop or threading.Event())
            headers = {"Content-Type": "application/octet-stream"}
            self._ask("PUT", place, params={"digest": digest}, headers=headers, data=body).raise_for_status()

    def _ask(self, method: str, place: str, *, source: str | None = None, **options: Any) -> requests.Response:
        blobs = self._once.get("address", self._address)
        url = place if "://" in place else f"{blobs}{place}"
        if urlsplit(url)[:2] != urlsplit(blobs)[:2]:
            return self._request(method, url, _anonymous, **options)
        rights = method in ("POST", "PUT"), source
        for is_last in (False, True):
            once = self._once
            answer = self._request(method, url, once.get(rights, partial(self._credentials, *rights)), **options)
            if answer.status_code != 401 or is_last:
                break
            # Tokens expire within minutes, so discard the cached credentials and try once more.
            self._once = Once() if self._once is once else self._once
        return answer

    def _request(self, method: str, url: str, auth: _Authorize, **options: Any) -> requests.Response:
        if self._has_timed_out:
            raise requests.Timeout
        options.setdefault("allow_redirects", False)
        verify = False if self._is_insecure else session().verify
        try:
            return self._client.request(method, url, auth=auth, verify=verify, timeout=timeout_seconds(), **options)
        except requests.Timeout:
            # Fail all further requests immediately, since each would wait for the same timeout.
            self._has_timed_out = True
            raise

    def _address(self) -> str:
        def speaks(scheme: str) -> bool:
            with suppress(requests.RequestException):
                return self._request("GET", f"{scheme}://{self._host}/v2/", _anonymous).status_code in (200, 401)
            return False

        is_plain = speaks("http") if _is_this_host(f"//{self._host}") else self._is_insecure and not speaks("https")
        # Images say docker.io, but Docker Hub's registry is at another host.
        host = "index.docker.io" if self._host == "docker.io" else self._host
        return f"{'http' if is_plain else 'https'}://{host}/v2/{self._name}/blobs/"

    def _credentials(self, writes: bool, source: str | None) -> _Authorize:
        with suppress(EnvkilnError):
            if token := self._registry.token(self._repository, to_push=writes, mounting_from=source):
                return partial(_with_token, token)
        with suppress(EnvkilnError):
            user, password = self._registry.stored_login(self._host)
            return HTTPBasicAuth(user.encode(), password.encode())
        return _anonymous


@contextmanager
def _failing_as_no_answer() -> Iterator[None]:
    try:
        yield
    except (requests.RequestException, urllib3.exceptions.HTTPError, KeyError, ValueError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        raise NoAnswer(f"status {status}" if status else type(error).__name__) from None


def _is_this_host(url: str) -> bool:
    return is_loopback(urlsplit(url).hostname or "")


def _anonymous(request: requests.PreparedRequest) -> requests.PreparedRequest:
    """Return the request unchanged. Without an `auth` function, requests would send a password from ~/.netrc."""
    return request


def _with_token(token: str, request: requests.PreparedRequest) -> requests.PreparedRequest:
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
