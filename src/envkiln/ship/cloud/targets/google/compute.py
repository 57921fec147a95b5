"""Compute Engine's REST API, with the user's application default credentials."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import google.auth
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError
from google.auth.transport.requests import AuthorizedSession
from requests import RequestException
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.secrets import redacted

_ROOT = "https://compute.googleapis.com/compute/v1/"
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_SIGN_IN = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"
_RIGHTS = "check your Google Cloud permissions; the manual lists those needed in docs/integrations/machine-images.md"
# This must exceed the two minutes for which Compute Engine keeps a wait request open.
_TIMEOUT_SECONDS = 180


def relative(link: str) -> str:
    """Return a resource's address in the form projects/…, whether it was given as a URL or as a path."""
    return link[max(link.find("projects/"), 0) :]


class Compute:
    def get(self, path: str) -> Any:
        """Return the resource at `path`, or None if it doesn't exist."""
        return self._request("GET", path, may_be_absent=True)

    def items(self, path: str, **query: str) -> Iterator[Any]:
        for page in self._pages(path, query):
            yield from page.get("items", ())

    def everywhere(self, project: str, kind: str) -> Iterator[Any]:
        """Yield the project's resources of one kind from all zones and regions.

        Raise if one of those is unreachable.
        """
        for page in self._pages(f"projects/{project}/aggregated/{kind}", {}):
            scopes = page.get("items", {})
            silent = [name for name, scope in scopes.items() if scope.get("warning", {}).get("code") == "UNREACHABLE"]
            if missing := [*silent, *page.get("unreachables", ())]:
                raise EnvkilnError(f"can't list the {kind} of {project} in {missing[0]}", hint="run this again later")
            for scope in scopes.values():
                yield from scope.get(kind, ())

    def post(self, path: str, body: object) -> None:
        self._request("POST", path, json=body)

    def change(self, method: str, path: str, body: object = None) -> None:
        """Start an operation and wait for it to finish. Raise if it fails."""
        operation = self._request(method, path, json=body)
        while operation["status"] != "DONE":
            operation = self._request("POST", f"{relative(operation['selfLink'])}/wait")
        if errors := operation.get("error", {}).get("errors"):
            raise EnvkilnError(f"{path}: {'; '.join(error['message'] for error in errors)}", hint="run this again")

    def _pages(self, path: str, query: dict[str, str]) -> Iterator[Any]:
        yield (page := self._request("GET", path, params=query))
        while token := page.get("nextPageToken"):
            yield (page := self._request("GET", path, params=query | {"pageToken": token}))

    def _request(self, method: str, path: str, *, may_be_absent: bool = False, **options: object) -> Any:
        root = os.environ.get("CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE", _ROOT).rstrip("/")
        try:
            answer = self._session.request(method, f"{root}/{path}", timeout=_TIMEOUT_SECONDS, **options)
            if answer.status_code == 404 and may_be_absent:
                return None
            document = answer.json()
        except DefaultCredentialsError:
            raise InputError("there are no usable credentials for Google Cloud", hint=_SIGN_IN) from None
        except GoogleAuthError as error:
            raise InputError(f"can't sign in to Google Cloud: {error.args[0]}", hint=_SIGN_IN) from None
        except RequestException as error:
            raise EnvkilnError(redacted(f"{path}: {error}"), hint="check the network") from None
        if not answer.ok:
            raise EnvkilnError(f"{path}: {document.get('error', {}).get('message', answer.reason)}", hint=_RIGHTS)
        return document

    @cached_property
    def _session(self) -> Any:
        session = AuthorizedSession(google.auth.default([_SCOPE])[0])  # type: ignore[no-untyped-call]
        # Every method is safe to retry: an insert has a unique name, and the others set a state.
        retry = Retry(
            total=8, connect=2, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503), allowed_methods=None
        )
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        return session
