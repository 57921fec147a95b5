"""The registry client. It talks through crane, which reads the user's Docker credentials and helpers."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.process import Argument, ProgramError, output_of, started
from envkiln.base.progress import Advance
from envkiln.image.artifact import Artifact
from envkiln.image.oci import digest_of
from envkiln.image.reader import BlobKind, explaining_damage
from envkiln.store.cache import Cache

_ABSENT = re.compile(r"(MANIFEST|NAME|BLOB)_UNKNOWN|NOT_FOUND|status code 404")
_REFUSED = re.compile(r"(UNAUTHORIZED|DENIED)[^;]*|status code 40[13] \w*")
_NOT_CREATED = re.compile(r"NAME_UNKNOWN: The repository with name")
"""ECR's words. Other registries that lack a repository make it at the first push."""
_IMMUTABLE = re.compile(r"(TAG_INVALID|PRECONDITION|DENIED|UNSUPPORTED|TAG_IMMUTABLE)[^;]*immutab", re.IGNORECASE)
_WRONG_BYTES = re.compile(r"(DIGEST|SIZE|BLOB_UPLOAD)_INVALID")
_NO_DELETION = re.compile(r"UNSUPPORTED[^;]*|METHOD_NOT_ALLOWED[^;]*|status code 40[05][\w ]*")
_STILL_TAGGED = re.compile(r"DANGLING_TAG")
"""Google's word. Other registries delete a manifest's tags with it."""
_BLOB_DONE = re.compile(r"(pushed|existing|mounted) blob: (sha256:\w+)")
_QUESTIONS_AT_ONCE = 8


class Refused(EnvkilnError):
    """Wrong credentials, or none. Some registries also say so of a repository that does not exist yet."""


class ImmutableTag(EnvkilnError):
    """The tag is there, and the repository lets none be moved."""


class NoRepository(EnvkilnError):
    """The registry takes no push until someone has created the repository."""


class StoredManifest(NamedTuple):
    """A manifest or an index."""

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
    """Where a registry without the referrers API lists what is attached to an image."""
    return digest.replace(":", "-")


@dataclass(frozen=True)
class RegistryClient:
    crane: Callable[[], Path]
    cache: Cache
    insecure: bool = False

    def digest(self, reference: str) -> str | None:
        """None if the registry has no such image."""
        with _explained(reference, unless=_ABSENT):
            return output_of(self._command("digest", reference)).strip()
        return None

    def save(self, reference: str, kind: BlobKind, to: Path) -> bool:
        """Download what REPOSITORY@DIGEST names. False if the registry lacks it."""
        with _explained(reference, unless=_ABSENT):
            output_of(self._command(kind, reference), to=to)
            return True
        return False

    def manifest(self, reference: str) -> StoredManifest | None:
        with self.cache.scratch() as folder, explaining_damage(reference):
            if not self.save(reference, "manifest", path := folder / "manifest"):
                return None
            return StoredManifest(digest_of(data := path.read_bytes()), dict(json.loads(data)))

    def listed_referrers(self, repository: str, digest: str) -> list[str]:
        """Those under the image's `referrers_tag`. crane can't ask the referrers API."""
        listing = self.manifest(f"{repository}:{referrers_tag(digest)}")
        return listing.children if listing else []

    def tags(self, repository: str) -> list[str]:
        """Empty if there is no such repository."""
        with _explained(repository, unless=_ABSENT):
            return output_of(self._command("ls", repository)).split()
        return []

    def repositories(self, host: str) -> list[str] | None:
        """None if the registry won't say. The OCI specification has no such list, and many registries keep none."""
        try:
            return [f"{host}/{name}" for name in output_of(self._command("catalog", host)).split()]
        except ProgramError:
            return None

    def missing(self, repository: str, digests: Iterable[str]) -> list[str]:
        """Those of the blobs that the repository lacks."""
        wanted = list(digests)
        with ThreadPoolExecutor(_QUESTIONS_AT_ONCE) as pool:
            found = list(pool.map(self._has_blob, (f"{repository}@{digest}" for digest in wanted)))
        return [digest for digest, is_there in zip(wanted, found, strict=True) if not is_there]

    def require_repository(self, repository: str) -> None:
        """Raises `Refused` or `NoRepository`. One that the first push would make is taken to be there."""
        with _explained(repository):
            try:
                output_of(self._command("manifest", f"{repository}@{digest_of(b'')}"))
            except ProgramError as error:
                if _NOT_CREATED.search(error.output) or not _ABSENT.search(error.output):
                    raise

    def accepts_login(self, repository: str) -> bool:
        """Whether the registry knows the user, whatever it says of the repository. It changes nothing there."""
        host = repository.partition("/")[0]
        try:
            output_of(self._command("auth", "token", "--push", repository))
            # Token services serve strangers too.
            output_of(self._command("auth", "get", host))
        except ProgramError as error:
            if not (challenge := re.search(r'scheme "(\w*)" is not bearer', error.output)):
                return False
            return not challenge[1] or self._accepts_password(host)
        return True

    def push(self, artifact: Artifact, repository: str, advance: Advance) -> list[str]:
        """By digest, so no tag moves. Returns the blobs that had to travel."""
        with _explained(repository):
            try:
                return self._push(artifact, repository, advance)
            except ProgramError as error:
                # The registry checks each blob. If ours is damaged, trying again would not help.
                if _WRONG_BYTES.search(error.output):
                    artifact.require_intact()
                raise

    def copy(self, source: str, repository: str, digest: str) -> None:
        """Within a registry no blob travels. No tag is set."""
        with _explained(repository):
            output_of(self._command("copy", f"{source}@{digest}", f"{repository}@{digest}"))

    def tag(self, repository: str, digest: str, tag: str) -> None:
        with _explained(f"{repository}:{tag}"):
            output_of(self._command("tag", f"{repository}@{digest}", tag))

    def delete(self, repository: str, digest: str, tags: Sequence[str] = ()) -> None:
        """A manifest, and with it every tag that names it. `tags` are those. One that is gone is no error."""
        reference = f"{repository}@{digest}"
        with _explained(repository):
            try:
                self._delete(reference)
            except ProgramError as error:
                if not _STILL_TAGGED.search(error.output):
                    raise
                for tag in tags:
                    self._delete(f"{repository}:{tag}")
                self._delete(reference)
            # The specification says that they are gone now, but crane's own registry keeps them.
            for tag in (tag for tag in tags if self.digest(f"{repository}:{tag}") == digest):
                self._delete(f"{repository}:{tag}")

    def _delete(self, reference: str) -> None:
        try:
            output_of(self._command("delete", reference))
        except ProgramError as error:
            # A proxy that passes no DELETE on may answer 404 too.
            if (absent := _ABSENT.search(error.output)) and not self.digest(reference):
                return
            refusal = _NO_DELETION.search(error.output) or _REFUSED.search(error.output) or absent
            if not refusal or _STILL_TAGGED.search(error.output):
                raise
            raise _forbids_deletion(reference, refusal[0].strip()) from None

    def _accepts_password(self, host: str) -> bool:
        try:
            output_of(self._command("catalog", host))
        except ProgramError as error:
            return not _REFUSED.search(error.output)
        return True

    def _push(self, artifact: Artifact, repository: str, advance: Advance) -> list[str]:
        sizes, sent = artifact.blob_sizes, []
        with self.cache.scratch() as folder:
            artifact.lay_out(folder)
            with started(self._command("push", folder, f"{repository}@{artifact.digest}")) as process:
                for line in process.log():
                    if done := _BLOB_DONE.search(line):
                        advance(sizes.pop(done[2], 0))
                        if done[1] == "pushed":
                            sent.append(done[2])
        return sent

    def _has_blob(self, reference: str) -> bool:
        # crane can't ask without downloading, so the first byte is the answer.
        with _explained(reference, unless=_ABSENT), started(self._command("blob", reference)) as process:
            return process.prints_anything()
        return False

    def _command(self, *words: Argument) -> list[Argument]:
        return [self.crane(), *words, f"--insecure={self.insecure}"]


@contextmanager
def _explained(reference: str, unless: re.Pattern[str] | None = None) -> Iterator[None]:
    """Turns crane's log into one line. A failure that matches `unless` only ends the block."""
    try:
        yield
    except ProgramError as error:
        last_words = error.output.rpartition("Error: ")[2]
        if not (unless and unless.search(last_words)):
            raise _failure(reference, " ".join(last_words.split())) from None


def _failure(reference: str, words: str) -> EnvkilnError:
    host, repository = reference.partition("/")[0], re.sub(r"(@.*|:[^/]*)$", "", reference)
    if _IMMUTABLE.search(words):
        return _immutable(reference, repository)
    if "NAME_UNKNOWN" in words:
        name = repository.partition("/")[2]
        hint = f"create it first; on ECR, with `aws ecr create-repository --repository-name {name}`"
        return NoRepository(f"{host} has no repository {name}", hint=hint)
    if found := _REFUSED.search(words):
        hint = f"run `docker login {host}` with the credentials of someone who has access"
        return Refused(f"{host} refused access to {repository} ({found[0].strip()})", hint=hint)
    if "error getting credentials" in words:
        hint = "install the helper that Docker's config.json names, or take it out of there"
        return EnvkilnError(f"no credentials for {host}: {words.partition('credentials - ')[2]}", hint=hint)
    if found := re.search(r"x509: [^;]*", words):
        hint = "add its authority to the system's CA store, or name it in SSL_CERT_FILE"
        return EnvkilnError(f"the certificate of {host} is not trusted ({found[0]})", hint=hint)
    if found := re.search(r"connection refused|no such host|i/o timeout|network is unreachable", words):
        return EnvkilnError(f"can't reach {host}: {found[0]}", hint="check the name, and that the registry is up")
    if words.endswith("server gave HTTP response to HTTPS client"):
        return EnvkilnError(f"{host} does not speak TLS", hint="--insecure allows plain HTTP")
    return EnvkilnError(f"{repository}: {words}", hint="try again; what has arrived does not travel twice")


def _forbids_deletion(reference: str, words: str) -> InputError:
    hint = (
        "log in as someone who may delete, or have deletion turned on; "
        "the reference registry needs REGISTRY_STORAGE_DELETE_ENABLED=true"
    )
    return InputError(f"{reference.partition('/')[0]} forbids deletion of {reference} ({words})", hint=hint)


def _immutable(reference: str, repository: str) -> EnvkilnError:
    if reference != repository:
        hint = "make the repository's tags mutable, or use `envkiln publish --version VERSION --no-moving-tag`"
        return ImmutableTag(f"{reference} can't be moved, as the repository's tags are immutable", hint=hint)
    # A push by digest sets no tag of its own.
    cause = f"{repository} has immutable tags and no referrers API, so it can't list an image's attachments"
    return EnvkilnError(cause, hint="allow tags that start with sha256- to move")
