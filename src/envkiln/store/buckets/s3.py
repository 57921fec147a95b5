"""S3 and its likes, through boto3: the user's own profile, credentials and AWS_ENDPOINT_URL apply."""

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
_OVERTAKEN = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


@dataclass(frozen=True)
class S3(ObjectStore):
    bucket: str
    prefix: str

    def location(self, name: str) -> str:
        return f"s3://{self.bucket}/{self.prefix}{name}"

    def require_usable(self) -> None:
        # One may have the right to write and not to list.
        with self._talking("", expected=("AccessDenied",)):
            self._client.list_objects_v2(Bucket=self.bucket, Prefix=self.prefix, MaxKeys=1)

    def checksum(self, name: str) -> str | None:
        # To those who may not list the bucket, a missing object is 403.
        with self._talking(name, expected=("404", "403")):
            return self._client.head_object(Bucket=self.bucket, Key=self.prefix + name)["Metadata"].get(SHA256_KEY, "")
        return None

    def _revision(self, name: str) -> ObjectRevision | None:
        with self._talking(name, expected=("NoSuchKey", "AccessDenied")):
            found = self._client.get_object(Bucket=self.bucket, Key=self.prefix + name)
            return ObjectRevision(found["Body"].read(), found["ETag"])
        return None

    def _replace(self, name: str, old: ObjectRevision | None, data: bytes, sha256: str) -> None:
        put: dict[str, Any] = {"Bucket": self.bucket, "Key": self.prefix + name, "Body": data, **_checked(sha256)}
        condition: dict[str, Any] = {"IfMatch": old.token} if old else {"IfNoneMatch": "*"}
        with self._talking(name, expected=_OVERTAKEN):
            try:
                self._client.put_object(**put | condition)
            except ClientError as error:
                # Not every store that speaks S3 has conditions.
                if error.response["Error"]["Code"] != "NotImplemented":
                    raise
                self._client.put_object(**put)

    def _send(self, path: Path, name: str, sha256: str) -> None:
        with self._talking(name):
            self._client.upload_file(str(path), self.bucket, self.prefix + name, _checked(sha256), Config=_IN_PARTS)

    def _receive(self, name: str, path: Path) -> None:
        with self._talking(name):
            self._client.download_file(self.bucket, self.prefix + name, str(path), Config=_IN_PARTS)

    @cached_property
    def _client(self) -> "S3Client":
        return boto3.Session().client("s3")

    @contextmanager
    def _talking(self, name: str, expected: tuple[str, ...] = ()) -> Iterator[None]:
        try:
            yield
        except (ClientError, BotoCoreError, Boto3Error, ValueError) as error:
            if not isinstance(error, ClientError) or error.response["Error"]["Code"] not in expected:
                hint = "check that the bucket exists, and the account that AWS_PROFILE or the AWS_ keys choose"
                raise EnvkilnError(f"{self.location(name)}: {redacted(str(error))}", hint=hint) from None


def _checked(sha256: str) -> dict[str, Any]:
    return {"ChecksumAlgorithm": "SHA256", "Metadata": {SHA256_KEY: sha256}}


connect = S3
