"""A folder as a bucket, such as one on a cluster's shared file system."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from envkiln.base.atomic import replacing
from envkiln.base.errors import InputError, shown
from envkiln.base.hashing import file_sha256
from envkiln.store.buckets.bucket import Bucket


@dataclass(frozen=True)
class Folder(Bucket):
    path: Path

    def location(self, name: str) -> str:
        return str((self.path / name).absolute())

    def require_usable(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{shown(self.path)} is not a folder", hint="name a folder; a missing one is made")
        self.path.mkdir(parents=True, exist_ok=True)

    def exists(self, name: str) -> bool:
        return (self.path / name).is_file()

    def checksum(self, name: str) -> str | None:
        return file_sha256(self.path / name) if self.exists(name) else None

    def _send(self, path: Path, name: str, sha256: str) -> None:
        with replacing(self.path / name) as draft:
            shutil.copyfile(path, draft)
            shutil.copymode(path, draft)

    def _receive(self, name: str, path: Path) -> None:
        shutil.copyfile(self.path / name, path)
