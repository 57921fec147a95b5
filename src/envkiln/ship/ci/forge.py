"""The interface to a forge: the service, such as GitHub or GitLab, that hosts the repository and runs the job."""

import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import requests

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.log import log
from envkiln.base.plugins import plugins
from envkiln.base.secrets import hide, redacted
from envkiln.store.fetch.http import session, timeout_seconds

TOKEN_VARIABLE = "ENVKILN_FORGE_TOKEN"
_PAGE_SIZE = 100


class ForgeRefusal(EnvkilnError):
    """An error from the forge because the token is wrong or lacks a permission."""


class PullRequest(NamedTuple):
    number: int
    address: str


@dataclass(frozen=True)
class ForgeApi:
    address: str
    needed_rights: str
    """The hint to show if the forge denies a request."""

    def call(self, method: str, path: str, body: object = None, **query: str | int) -> Any:
        url, token = f"{self.address.rstrip('/')}/{path}", forge_token()

        def with_token(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers["Authorization"] = f"Bearer {token}"
            return request

        log.debug("%s %s", method, redacted(url))
        try:
            answer = session().request(method, url, params=query, json=body, auth=with_token, timeout=timeout_seconds())
            if answer.ok:
                return answer.json()
        except requests.RequestException as error:
            hint = "check that the job can reach this address, and run it again"
            raise EnvkilnError(redacted(f"{method} {url} failed ({error})"), hint=hint) from None
        words = " ".join(redacted(answer.text).split())[:300]
        cause = f"{method} {redacted(url)} returned {answer.status_code}: {words}"
        # GitHub and GitLab both return 404 for what a token is not allowed to see.
        if answer.status_code in (401, 403, 404):
            raise ForgeRefusal(cause, hint=self.needed_rights)
        raise EnvkilnError(cause, hint="fix what the response above reports, or run the job again later")

    def listed(self, path: str, **query: str | int) -> Iterator[Any]:
        for page in itertools.count(1):
            yield from (items := self.call("GET", path, per_page=_PAGE_SIZE, page=page, **query))
            if len(items) < _PAGE_SIZE:
                return


class Forge(ABC):
    @property
    @abstractmethod
    def git_address(self) -> str: ...

    @property
    @abstractmethod
    def branch(self) -> str:
        """Return the branch that the job runs on, for a job that is not for a pull request."""

    @property
    @abstractmethod
    def target_branch(self) -> str:
        """Return the branch that this job's pull request would be merged into."""

    @property
    @abstractmethod
    def is_from_a_fork(self) -> bool: ...

    @abstractmethod
    def own_comments(self) -> Iterator[tuple[int, str]]:
        """Yield the id and the text of each comment on this job's pull request that the token's account wrote."""

    @abstractmethod
    def put_comment(self, existing: int | None, text: str) -> None: ...

    @abstractmethod
    def open_request(self, branch: str) -> PullRequest | None:
        """Return the open pull request from `branch` into `self.branch`, if any.

        Pull requests from forks are ignored.
        """

    @abstractmethod
    def put_request(self, existing: PullRequest | None, branch: str, title: str, text: str) -> PullRequest: ...


def current_forge() -> Forge:
    modules = plugins(f"{__package__}.forges")
    for module in modules:
        if os.environ.get(module.MARK):
            forge: Forge = module.forge()
            return forge
    cause = f"this command only works in a CI job: none of {', '.join(module.MARK for module in modules)} is set"
    raise InputError(cause, hint="`envkiln init --ci` writes the workflows that run this command")


def job_variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise InputError(
            f"{name} is not set", hint="run this command in the job that `envkiln init --ci` writes for it"
        )
    return value


def has_forge_token() -> bool:
    """Return whether the forge token is set. GitLab leaves an undefined variable as the literal text `$NAME`."""
    return os.environ.get(TOKEN_VARIABLE, "").strip()[:1] not in ("", "$")


def forge_token() -> str:
    if not has_forge_token():
        raise InputError(
            f"{TOKEN_VARIABLE} is empty", hint="the comment at the top of the workflow file says which token to set"
        )
    hide(token := os.environ[TOKEN_VARIABLE].strip())
    if not (token.isascii() and token.isprintable()):
        raise InputError(
            f"{TOKEN_VARIABLE} contains characters that are not valid in a token", hint="set it again, on one line"
        )
    return token
