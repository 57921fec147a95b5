"""The registry client. It runs crane, which uses the user's Docker credentials and credential helpers."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.hashing import file_sha256
from envkiln.base.process import Argument, ProgramError, Running, output_of, started
from envkiln.base.progress import Advance
from envkiln.image.artifact import Artifact
from envkiln.image.crane import CraneFailure, FailureKind, bearer_token, failure_of, finished_blob, user_and_password
from envkiln.image.oci import digest_of
from envkiln.image.plain_http import client_settings, waiver_hint
from envkiln.image.reader import BlobKind, explaining_damage
from envkiln.store.cache import Cache

_CONCURRENT_REQUESTS = 8
_DELETION_REFUSALS = (FailureKind.UNSUPPORTED, FailureKind.REFUSED, FailureKind.IMMUTABLE_TAG)
_ON_GHCR = (
    "There, use the package's page or GitHub's Packages API to delete each image that a run without --yes lists, "
    "and the versions whose tags start with its digest's first 24 digits"
)


class Refused(EnvkilnError):
    """An error for wrong or missing credentials. Some registries also report it for a repository that doesn't exist."""


class ImmutableTag(EnvkilnError):
    """An error for moving an existing tag in a repository whose tags are immutable."""


class NoRepository(EnvkilnError):
    """An error for a repository that must be created before the registry accepts a push to it."""


class NoAnswer(Exception):
    """An error for a failed HTTP request about a blob, after which it is unknown whether the registry has it.

    The message omits the URL, which may be signed.
    """


class StoredManifest(NamedTuple):
    """A manifest or an index that was read from a registry."""

    digest: str
    document: dict[str, Any]

    @property
    def children(self) -> list[str]:
        return [child["digest"] for child in self.document.get("manifests") or ()]

    @property
    def inner_indexes(self) -> list[str]:
        children = self.document.get("manifests") or ()
        return [child["digest"] for child in children if re.search("index|list", child.get("mediaType", ""))]


def referrers_tag(digest: str) -> str:
    """Return the tag under which a registry without the referrers API lists an image's attachments."""
    return digest.replace(":", "-")


@dataclass(frozen=True)
class RegistryClient:
    crane: Callable[[], Path]
    cache: Cache
    insecure: bool = False

    def digest(self, reference: str) -> str | None:
        """Return an image's digest, or None if the registry lacks it. Docker Hub doesn't count this HEAD as a pull."""
        with _explained(reference, may_be_absent=True):
            return self._ask(["digest"], reference).strip()
        return None

    def save(self, reference: str, kind: BlobKind, to: Path) -> bool:
        """Download the manifest or blob REPOSITORY@DIGEST to `to`. Return False if the registry doesn't have it."""
        with _explained(reference, may_be_absent=True):
            self._ask([kind], reference, to=to)
            return True
        return False

    def manifest(self, reference: str) -> StoredManifest | None:
        with self.cache.scratch() as folder, explaining_damage(reference):
            if not self.save(reference, "manifest", path := folder / "manifest"):
                return None
            return StoredManifest(digest_of(data := path.read_bytes()), dict(json.loads(data)))

    def manifest_by_digest(self, repository: str, digest: str) -> StoredManifest | None:
        """Return a manifest, or None if it is missing. It may come from the cache although the registry deleted it."""
        with explaining_damage(f"{repository}@{digest}"):
            data = self.content(repository, digest, "manifest")
            return None if data is None else StoredManifest(digest, dict(json.loads(data)))

    def content(self, repository: str, digest: str, kind: BlobKind) -> bytes | None:
        """Return a manifest or a small blob, or None. It is cached, since Docker Hub counts each manifest as a pull."""
        key = digest.partition(":")[2]
        if re.fullmatch(r"[0-9a-f]{64}", key) and (
            path := self.cache.intact("downloads", key, lambda path: file_sha256(path) == key)
        ):
            return path.read_bytes()
        with self.cache.scratch() as folder:
            if not self.save(f"{repository}@{digest}", kind, path := folder / "content"):
                return None
            # Don't cache a signed Docker schema 1 manifest, whose digest is not the hash of its bytes.
            if digest_of(data := path.read_bytes()) == digest:
                self.cache.ensure("downloads", key, path.rename)
            return data

    def listed_referrers(self, repository: str, digest: str) -> list[str]:
        """Return the digests of the manifests attached to an image, such as SBOMs, from its `referrers_tag`.

        The tag is used because crane can't call the referrers API.
        """
        listing = self.manifest(f"{repository}:{referrers_tag(digest)}")
        return listing.children if listing else []

    def tags(self, repository: str) -> list[str]:
        """Return a repository's tags, or [] if the repository doesn't exist."""
        with _explained(repository, may_be_absent=True):
            return self._ask(["ls"], repository).split()
        return []

    def repositories(self, host: str) -> list[str] | None:
        """Return a registry's repositories, or None if it won't list them. The OCI specification doesn't require it."""
        with _explained(host, may_be_absent=True):
            try:
                return [f"{host}/{name}" for name in self._ask(["catalog"], host).split()]
            except ProgramError as error:
                if failure_of(error).kind not in (FailureKind.REFUSED, FailureKind.UNSUPPORTED):
                    raise
        return None

    def missing(self, repository: str, digests: Iterable[str]) -> list[str]:
        """Return the digests, among those given, of the blobs that the repository doesn't have."""
        wanted = list(digests)
        with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as pool:
            found = list(pool.map(self._has_blob, (f"{repository}@{digest}" for digest in wanted)))
        return [digest for digest, is_there in zip(wanted, found, strict=True) if not is_there]

    def require_repository(self, repository: str) -> None:
        """Raise `Refused` or `NoRepository` if a repository can't be used. One that a push would create is accepted."""
        with _explained(repository):
            try:
                self._ask(["manifest"], f"{repository}@{digest_of(b'')}")
            except ProgramError as error:
                if failure_of(error).kind not in (FailureKind.NOT_FOUND, FailureKind.UNKNOWN_REPOSITORY):
                    raise

    def token(self, repository: str, *, to_push: bool, mounting_from: str | None = None) -> str:
        """Return a bearer token for a repository. Raise `ProgramError` if the registry has no token service."""
        mounts = [f"--mount={mounting_from}"] if mounting_from else []
        return bearer_token(self._ask(["auth", "token", f"--push={to_push}", *mounts], repository))

    def stored_login(self, host: str) -> tuple[str, str]:
        """Return the user and password stored for a host. Raise `ProgramError` if the user has not logged in."""
        return user_and_password(self._ask(["auth", "get"], host))

    def accepts_login(self, repository: str) -> bool:
        """Return whether the registry accepts the user's login, regardless of the rights to this repository."""
        host = repository.partition("/")[0]
        try:
            self.token(repository, to_push=True)
            # Token services also give tokens to anonymous users, so check that there is a login.
            self.stored_login(host)
        except ProgramError as error:
            if (kind := failure_of(error).kind) is FailureKind.NEEDS_PASSWORD:
                return self._accepts_password(host)
            return kind is FailureKind.NEEDS_NO_LOGIN
        return True

    def push(self, artifact: Artifact, repository: str, advance: Advance, tag: str | None = None) -> list[str]:
        """Push an artifact, and return the digests of the uploaded blobs. Without `tag`, no tag is set or moved."""
        with _explained(repository):
            try:
                return self._push(
                    artifact, f"{repository}:{tag}" if tag else f"{repository}@{artifact.digest}", advance
                )
            except ProgramError as error:
                # The registry rejected a blob. If our copy is damaged, say so, because retrying wouldn't help.
                if failure_of(error).kind is FailureKind.WRONG_BYTES:
                    artifact.require_intact()
                raise

    def copy(self, source: str, repository: str, digest: str) -> None:
        """Copy an image from `source` to `repository` by digest, without a tag.

        Within a registry, nothing is uploaded.
        """
        with _explained(repository):
            self._ask(["copy"], f"{source}@{digest}", f"{repository}@{digest}")

    def tag(self, repository: str, digest: str, tag: str) -> None:
        with _explained(f"{repository}:{tag}"):
            self._ask(["tag"], f"{repository}@{digest}", then=[tag])

    def delete(self, repository: str, digest: str, tags: Sequence[str] = ()) -> None:
        """Delete a manifest and `tags`, the tags that point to it. A manifest that is already gone is not an error."""
        reference = f"{repository}@{digest}"
        with _explained(repository):
            try:
                self._delete(reference)
            except ProgramError as error:
                if failure_of(error).kind is not FailureKind.STILL_TAGGED:
                    raise
                for tag in tags:
                    self._delete(f"{repository}:{tag}")
                self._delete(reference)
            # The specification says that the tags are gone now, but crane's own registry keeps them.
            for tag in (tag for tag in tags if self.digest(f"{repository}:{tag}") == digest):
                self._delete(f"{repository}:{tag}")

    def _delete(self, reference: str) -> None:
        try:
            self._ask(["delete"], reference)
        except ProgramError as error:
            failure = failure_of(error)
            # Quay deletes only tags. It reports an untagged manifest as unknown, and garbage-collects it later.
            if failure.is_unknown_manifest and "@" in reference:
                return
            # A proxy that blocks DELETE may also answer 404, so check that the manifest is really gone.
            if failure.is_absent and not self.digest(reference):
                return
            if failure.is_absent or failure.kind in _DELETION_REFUSALS:
                raise _forbids_deletion(reference, failure) from None
            raise

    def _accepts_password(self, host: str) -> bool:
        try:
            self._ask(["catalog"], host)
        except ProgramError as error:
            return failure_of(error).kind is not FailureKind.REFUSED
        return True

    def _push(self, artifact: Artifact, reference: str, advance: Advance) -> list[str]:
        sizes, sent = artifact.blob_sizes, []
        with self.cache.scratch() as folder:
            artifact.lay_out(folder)
            with self._start(["push", folder], reference) as process:
                for line in process.log():
                    if blob := finished_blob(line):
                        advance(sizes.pop(blob.digest, 0))
                        if blob.was_sent:
                            sent.append(blob.digest)
        return sent

    def _has_blob(self, reference: str) -> bool:
        # crane can't check for a blob without downloading it, so stop at the first byte.
        with _explained(reference, may_be_absent=True), self._start(["blob"], reference) as process:
            return process.prints_anything()
        return False

    def _ask(
        self, words: Sequence[Argument], *references: str, then: Sequence[str] = (), to: Path | None = None
    ) -> str:
        insecure, env = client_settings(references, insecure=self.insecure)
        return output_of([self.crane(), *words, *references, *then, f"--insecure={insecure}"], env=env, to=to)

    def _start(self, words: Sequence[Argument], reference: str) -> AbstractContextManager[Running]:
        insecure, env = client_settings([reference], insecure=self.insecure)
        return started([self.crane(), *words, reference, f"--insecure={insecure}"], env=env)


@contextmanager
def _explained(reference: str, *, may_be_absent: bool = False) -> Iterator[None]:
    """Turn crane's failure into an error with a hint. With `may_be_absent`, "not found" just ends the block."""
    try:
        yield
    except ProgramError as error:
        if not ((failure := failure_of(error)).is_absent and may_be_absent):
            raise _error_for(reference, failure) from None


def _error_for(reference: str, failure: CraneFailure) -> EnvkilnError:
    host, repository = reference.partition("/")[0], re.sub(r"(@.*|:[^/]*)$", "", reference)
    match failure.kind:
        case FailureKind.IMMUTABLE_TAG:
            return _immutable(reference, repository)
        case FailureKind.UNKNOWN_REPOSITORY | FailureKind.REPOSITORY_NOT_CREATED:
            name = repository.partition("/")[2]
            hint = f"create it first; on ECR, with `aws ecr create-repository --repository-name {name}`"
            return NoRepository(f"{host} has no repository {name}", hint=hint)
        case FailureKind.REFUSED:
            hint = f"run `docker login {host}` with the credentials of someone who has access"
            return Refused(f"{host} refused access to {repository} ({failure.reason})", hint=hint)
        case FailureKind.NO_CREDENTIALS:
            hint = "install the credential helper that Docker's config.json names, or remove it from that file"
            return EnvkilnError(f"no credentials for {host}: {failure.reason}", hint=hint)
        case FailureKind.UNTRUSTED_CERTIFICATE:
            hint = "add its authority to the system's CA store, or name it in SSL_CERT_FILE"
            return EnvkilnError(f"the certificate of {host} is not trusted ({failure.reason})", hint=hint)
        case FailureKind.UNREACHABLE:
            hint = "check the name, and that the registry is up"
            return EnvkilnError(f"can't reach {host}: {failure.reason}", hint=hint)
        case FailureKind.NO_TLS:
            return EnvkilnError(f"{host} does not support TLS", hint=waiver_hint(host))
        case FailureKind.PLAIN_HTTP:
            cause = f"{host} or its token service does not support TLS, and plain HTTP is allowed only on loopback"
            return EnvkilnError(cause, hint=waiver_hint(host))
        case FailureKind.TOO_MANY_REQUESTS:
            hint = f"try again later; `docker login {host}` may raise the limit"
            return EnvkilnError(f"{host} is rate-limiting requests ({failure.reason})", hint=hint)
    return EnvkilnError(f"{repository}: {failure.message}", hint="try again; finished layers are not transferred again")


def _forbids_deletion(reference: str, failure: CraneFailure) -> InputError:
    host = reference.partition("/")[0]
    if failure.kind is FailureKind.REFUSED:
        hint = "log in as someone who may delete, and check the repository's rules for protected tags"
    elif failure.kind is FailureKind.IMMUTABLE_TAG:
        hint = "turn off the repository's rule for immutable tags"
    elif host == "ghcr.io":
        hint = f"GHCR never allows this. {_ON_GHCR}"
    else:
        # Distribution and GHCR give the same answer, and either may be behind another host name, so mention both.
        hint = (
            "if this is Docker's `registry` server, start it with REGISTRY_STORAGE_DELETE_ENABLED=true. "
            f"GHCR never allows this. {_ON_GHCR}"
        )
    return InputError(f"{host} forbids deletion of {reference} ({failure.reason})", hint=hint)


def _immutable(reference: str, repository: str) -> EnvkilnError:
    if reference != repository:
        hint = "make the repository's tags mutable, or use `envkiln publish --version VERSION --no-moving-tag`"
        return ImmutableTag(f"{reference} can't be moved, as the repository's tags are immutable", hint=hint)
    # A push by digest sets no tag itself, so the tag that failed is the one that lists the attachments.
    cause = f"{repository} has immutable tags and no referrers API, so it can't list an image's attachments"
    return EnvkilnError(cause, hint="allow tags that start with sha256- to move")
