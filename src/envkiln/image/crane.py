"""Parses crane's text output into typed values. crane has no JSON for it, and no other module matches on its text."""

import json
import re
from enum import Enum
from typing import NamedTuple

from envkiln.base.process import ProgramError

_BLOB_DONE = re.compile(r"(pushed|existing|mounted) blob: (sha256:\w+)")


class FailureKind(Enum):
    """The kinds of crane error. Each value is a pattern for crane's message, and the first match wins."""

    # ECR reports this. Other registries create a missing repository on the first push.
    REPOSITORY_NOT_CREATED = r"NAME_UNKNOWN: The repository with name"
    UNKNOWN_REPOSITORY = r"NAME_UNKNOWN"
    NOT_FOUND = r"(MANIFEST|BLOB)_UNKNOWN|NOT_FOUND|status code 404"
    TOO_MANY_REQUESTS = r"TOOMANYREQUESTS[^;]*|status code 429[\w ]*"
    IMMUTABLE_TAG = r"(?i)(TAG_INVALID|PRECONDITION|DENIED|UNSUPPORTED|TAG_IMMUTABLE|IMMUTABLE_TAG)[^;]*immutab[^;]*"
    # Google's registry reports this. Other registries delete a manifest's tags together with it.
    STILL_TAGGED = r"DANGLING_TAG"
    # GitLab reports PROTECTED for a repository that has tag protection rules.
    REFUSED = r"(UNAUTHORIZED|DENIED|PROTECTED_)[^;]*|status code 40[13] \w*"
    WRONG_BYTES = r"(DIGEST|SIZE|BLOB_UPLOAD)_INVALID"
    NO_CREDENTIALS = r"(?<=error getting credentials - ).*"
    UNTRUSTED_CERTIFICATE = r"x509: [^;]*"
    UNREACHABLE = r"connection refused|no such host|i/o timeout|network is unreachable"
    NO_TLS = r"(server gave HTTP response to HTTPS client|first record does not look like a TLS handshake)$"
    # The first two result from the settings in `plain_http.py`. The last is crane's own rule for a token service.
    PLAIN_HTTP = r'65536: invalid port|refusing to use HTTP_PROXY|realm scheme "http" not allowed'
    UNSUPPORTED = r"UNSUPPORTED[^;]*|METHOD_NOT_ALLOWED[^;]*|status code 40[05][\w ]*"
    # `crane auth token` fails in these two ways if the registry has no token service.
    NEEDS_NO_LOGIN = r'scheme "" is not bearer'
    NEEDS_PASSWORD = r'scheme "\w+" is not bearer'
    OTHER = r".*"


class CraneFailure(NamedTuple):
    kind: FailureKind
    reason: str
    """The part of `message` that matched the kind's pattern."""
    message: str
    """crane's last error, on one line."""

    @property
    def is_absent(self) -> bool:
        return self.kind in (FailureKind.NOT_FOUND, FailureKind.UNKNOWN_REPOSITORY, FailureKind.REPOSITORY_NOT_CREATED)

    @property
    def is_unknown_manifest(self) -> bool:
        """Return whether the registry itself says that the manifest is unknown. A bare 404 may come from a proxy."""
        return self.reason == "MANIFEST_UNKNOWN"


class FinishedBlob(NamedTuple):
    digest: str
    was_sent: bool
    """Whether the blob was uploaded. It is False if the registry already had it."""


def failure_of(error: ProgramError) -> CraneFailure:
    # Use only the last error. The earlier lines log attempts that crane retried.
    message = " ".join(re.split(r"(?m)^Error: ", error.output)[-1].split())
    kind, found = next((kind, found) for kind in FailureKind if (found := re.search(kind.value, message)))
    return CraneFailure(kind, found[0].strip(), message)


def finished_blob(line: str) -> FinishedBlob | None:
    """Return the blob that a log line of `crane push` reports as done, or None for any other line."""
    return FinishedBlob(found[2], found[1] == "pushed") if (found := _BLOB_DONE.search(line)) else None


def bearer_token(output: str) -> str:
    """Return the token in the output of `crane auth token`. Services call it either `token` or `access_token`."""
    answer = json.loads(output)
    return str(answer.get("token") or answer.get("access_token") or "")


def user_and_password(output: str) -> tuple[str, str]:
    """Return the user and password in the output of `crane auth get`. Both are empty if the login is only a token."""
    login = json.loads(output)
    return login.get("Username", ""), login.get("Secret", "")
