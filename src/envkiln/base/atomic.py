"""Writes files atomically, so that a crash or a full disk never leaves a partly written file."""

import errno
import fcntl
import os
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_ABANDONED_AFTER_SECONDS = 86400
"""The age at which another host's temporary file counts as abandoned. Folder locks don't work across hosts."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path next to `path`. If the block succeeds, the file that it created there replaces `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned_drafts(path.parent)
    draft = path.with_name(f".draft-{uuid.uuid4().hex}.{_host()}")
    with _folder_locked(path.parent, fcntl.LOCK_SH, tries=20):
        try:
            yield draft
            os.replace(draft, path)
        except OSError as error:
            if error.errno in DISK_FULL and (not error.filename or draft.name in str(error)):
                raise OSError(error.errno, error.strerror, str(path)) from None
            raise
        finally:
            draft.unlink(missing_ok=True)


def remove_abandoned_drafts(folder: Path) -> None:
    """Delete the temporary files that killed commands left in a folder, unless a running command is writing there."""
    with suppress(OSError):
        if not (drafts := list(folder.glob(".draft-*"))):
            return
        with _folder_locked(folder, fcntl.LOCK_EX, tries=1) as nobody_writes:
            pass
        for draft in drafts if nobody_writes else ():
            if draft.suffix in ("", f".{_host()}") or draft.lstat().st_mtime < time.time() - _ABANDONED_AFTER_SECONDS:
                draft.unlink()


@contextmanager
def _folder_locked(folder: Path, operation: int, tries: int) -> Iterator[bool]:
    """Try to lock a folder, and yield whether that succeeded.

    It waits only briefly, because a parent process may hold the lock, as with `flock FOLDER envkiln …`.
    """
    with ExitStack() as stack:
        is_locked = False
        # Some file systems can't lock folders.
        with suppress(OSError):
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            while tries and not is_locked:
                try:
                    fcntl.flock(descriptor, operation | fcntl.LOCK_NB)
                    is_locked = True
                except BlockingIOError:
                    tries -= 1
                    time.sleep(0.005 if tries else 0)
        yield is_locked


def _host() -> str:
    return f"{zlib.crc32(os.uname().nodename.encode()):x}"


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def link_or_copy(source: Path, to: Path) -> None:
    try:
        os.link(source, to)
    except OSError:
        shutil.copy2(source, to)


@contextmanager
def locked(path: Path, operation: int = fcntl.LOCK_EX) -> Iterator[None]:
    """Hold a file lock against other threads and processes. The kernel releases it if this process is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+") as file:
        fcntl.flock(file, operation)
        yield
