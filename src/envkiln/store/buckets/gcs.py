"""A bucket in Google Cloud Storage, accessed with the user's application default credentials."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from google.api_core.exceptions import Forbidden, GoogleAPIError, NotFound, PreconditionFailed
from google.auth.exceptions import GoogleAuthError
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from requests import RequestException

from envkiln.base.errors import EnvkilnError
from envkiln.base.secrets import redacted
from envkiln.store.buckets.bucket import PART_SIZE, SHA256_KEY
from envkiln.store.buckets.object_store import ObjectRevision, ObjectStore


@dataclass(frozen=True)
class GCS(ObjectStore):
    bucket: str
    prefix: str

    def location(self, name: str) -> str:
        return f"gs://{self.bucket}/{self.prefix}{name}"

    def require_usable(self) -> None:
        # An account may be allowed to write but not to list.
        with self._explained(""), suppress(Forbidden):
            next(self._bucket.list_blobs(prefix=self.prefix, max_results=1), None)

    def checksum(self, name: str) -> str | None:
        with self._explained(name):
            blob = self._bucket.get_blob(self.prefix + name)
        return str((blob.metadata or {}).get(SHA256_KEY, "")) if blob else None

    def _revision(self, name: str) -> ObjectRevision | None:
        with self._explained(name):
            while blob := self._bucket.get_blob(self.prefix + name):
                generation = str(blob.generation)
                # If another writer has replaced this generation in the meantime, the download fails, so try again.
                with suppress(NotFound):
                    return ObjectRevision(blob.download_as_bytes(checksum="crc32c"), generation)
        return None

    def _replace(self, name: str, old: ObjectRevision | None, data: bytes, sha256: str) -> None:
        with self._explained(name), suppress(PreconditionFailed):
            blob = self._bucket.blob(self.prefix + name)
            blob.metadata = {SHA256_KEY: sha256}
            generation = int(old.token) if old else 0
            blob.upload_from_string(data, "application/octet-stream", if_generation_match=generation, checksum="crc32c")

    def _send(self, path: Path, name: str, sha256: str) -> None:
        with self._explained(name):
            blob = self._bucket.blob(self.prefix + name, chunk_size=PART_SIZE)
            blob.metadata = {SHA256_KEY: sha256}
            blob.upload_from_filename(path, "application/octet-stream", checksum="crc32c")

    def _receive(self, name: str, path: Path) -> None:
        with self._explained(name):
            self._bucket.blob(self.prefix + name).download_to_filename(path, checksum="crc32c")

    @cached_property
    def _bucket(self) -> Any:
        # Objects need no project, and looking up the default project fails if none is set.
        return Client(project=None).bucket(self.bucket)

    @contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        try:
            yield
        except (
            GoogleAPIError,
            GoogleAuthError,
            DataCorruption,
            InvalidResponse,
            RequestException,
            ValueError,
        ) as error:
            hint = "check that the bucket exists, and that your `gcloud auth application-default login` can use it"
            raise EnvkilnError(f"{self.location(name)}: {redacted(str(error))}", hint=hint) from None


connect = GCS
