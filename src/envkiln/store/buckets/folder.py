"""A bucket that is a folder, for example on a cluster's shared file system."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from envkiln.base.atomic import locked, replacing, write_atomically
from envkiln.base.errors import InputError, shown
from envkiln.base.hashing import file_sha256
from envkiln.base.log import log
from envkiln.store.buckets.bucket import Bucket, Edit

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
"""The errors of a file system that has no locks, such as Lustre mounted without `flock`."""


@dataclass(frozen=True)
class Folder(Bucket):
    path: Path

    def location(self, name: str) -> str:
        return str((self.path / name).absolute())

    def require_usable(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{shown(self.path)} is not a folder", hint="name a folder, which need not exist yet")
        self.path.mkdir(parents=True, exist_ok=True)

    def exists(self, name: str) -> bool:
        return (self.path / name).is_file()

    def checksum(self, name: str) -> str | None:
        return file_sha256(self.path / name) if self.exists(name) else None

    def read(self, name: str) -> bytes | None:
        return (self.path / name).read_bytes() if self.exists(name) else None

    def update(self, name: str, edit: Edit) -> None:
        with _write_lock(path := self.path / name):
            if (data := edit(old := self.read(name))) != old:
                write_atomically(path, data)

    def _send(self, path: Path, name: str, sha256: str) -> None:
        with replacing(self.path / name) as draft:
            shutil.copyfile(path, draft)
            shutil.copymode(path, draft)

    def _receive(self, name: str, path: Path) -> None:
        shutil.copyfile(self.path / name, path)


@contextmanager
def _write_lock(path: Path) -> Iterator[None]:
    """Lock a file for writing, with the same lock file as `update_release`, since both may write one manifest."""
    lock = path.with_name(f".{path.name}.lock")
    lock.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        lock.touch(exist_ok=False)
        # Everyone who may write to the folder must be able to open the lock file.
        with suppress(OSError):
            lock.chmod(0o666)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(lock))
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            log.debug("can't lock %s: %s", lock, error.strerror)
        yield
