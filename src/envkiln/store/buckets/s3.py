"""A bucket in S3 or a compatible store. boto3 uses the user's profile, credentials and AWS_ENDPOINT_URL."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import boto3
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.exceptions import BotoCoreError, ClientError

from envkiln.base.errors import EnvkilnError
from envkiln.base.secrets import redacted
from envkiln.store.buckets.bucket import PART_SIZE, SHA256_KEY
from envkiln.store.buckets.object_store import ObjectRevision, ObjectStore

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_IN_PARTS = TransferConfig(multipart_threshold=PART_SIZE, multipart_chunksize=PART_SIZE)
_WRITE_CONFLICTS = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


@dataclass(frozen=True)
class S3(ObjectStore):
    bucket: str
    prefix: str

    def location(self, name: str) -> str:
        return f"s3://{self.bucket}/{self.prefix}{name}"

    def require_usable(self) -> None:
        # An account may be allowed to write but not to list.
        with self._explained("", expected=("AccessDenied",)):
            self._client.list_objects_v2(Bucket=self.bucket, Prefix=self.prefix, MaxKeys=1)

    def checksum(self, name: str) -> str | None:
        # S3 answers 403 for a missing object if the account may not list the bucket.
        with self._explained(name, expected=("404", "403")):
            return self._client.head_object(Bucket=self.bucket, Key=self.prefix + name)["Metadata"].get(SHA256_KEY, "")
        return None

    def _revision(self, name: str) -> ObjectRevision | None:
        with self._explained(name, expected=("NoSuchKey", "AccessDenied")):
            found = self._client.get_object(Bucket=self.bucket, Key=self.prefix + name)
            return ObjectRevision(found["Body"].read(), found["ETag"])
        return None

    def _replace(self, name: str, old: ObjectRevision | None, data: bytes, sha256: str) -> None:
        put: dict[str, Any] = {"Bucket": self.bucket, "Key": self.prefix + name, "Body": data, **_checked(sha256)}
        condition: dict[str, Any] = {"IfMatch": old.token} if old else {"IfNoneMatch": "*"}
        with self._explained(name, expected=_WRITE_CONFLICTS):
            try:
                self._client.put_object(**put | condition)
            except ClientError as error:
                # Some S3-compatible stores don't support conditional writes.
                if error.response["Error"]["Code"] != "NotImplemented":
                    raise
                self._client.put_object(**put)

    def _send(self, path: Path, name: str, sha256: str) -> None:
        with self._explained(name):
            self._client.upload_file(str(path), self.bucket, self.prefix + name, _checked(sha256), Config=_IN_PARTS)

    def _receive(self, name: str, path: Path) -> None:
        with self._explained(name):
            self._client.download_file(self.bucket, self.prefix + name, str(path), Config=_IN_PARTS)

    @cached_property
    def _client(self) -> "S3Client":
        return boto3.Session().client("s3")

    @contextmanager
    def _explained(self, name: str, expected: tuple[str, ...] = ()) -> Iterator[None]:
        try:
            yield
        except (ClientError, BotoCoreError, Boto3Error, ValueError) as error:
            if not isinstance(error, ClientError) or error.response["Error"]["Code"] not in expected:
                hint = "check that the bucket exists, and that your AWS_PROFILE or AWS_* keys give access to it"
                raise EnvkilnError(f"{self.location(name)}: {redacted(str(error))}", hint=hint) from None


def _checked(sha256: str) -> dict[str, Any]:
    return {"ChecksumAlgorithm": "SHA256", "Metadata": {SHA256_KEY: sha256}}


connect = S3
