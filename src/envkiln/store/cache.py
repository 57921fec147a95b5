"""The local cache. Entries appear atomically, and each is made only once, even if several builds need it."""

import fcntl
import os
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

import platformdirs

from envkiln.base.atomic import locked
from envkiln.base.errors import InputError, shown
from envkiln.base.log import log
from envkiln.store.remotes import Remotes
from envkiln.store.seals import fits_its_seal, seal_of, seal_path, takes_a_seal

Kind = Literal["audits", "downloads", "layers", "bytecode", "unpacked", "roots", "tools", "indexes", "notes", "logs"]

TAG = "CACHEDIR.TAG"
"""The file that marks a cache. Backup programs skip such a folder, and envkiln may delete anything in it."""
_TAG_TEXT = "Signature: 8a477f597d28d172789f06886806bc55\n# The cache of envkiln.\n"


class Cache:
    def __init__(self, path: Path | None = None, remotes: Remotes | None = None) -> None:
        chosen = path or os.environ.get("ENVKILN_CACHE") or platformdirs.user_cache_path("envkiln")
        self.path = Path(chosen).absolute()
        self.remotes = remotes or Remotes.from_environment()
        self._sound: set[Path] = set()
        """The entries that have been verified, and aren't checked again while this cache stays in use."""
        self._users: list[None] = []

    @cached_property
    def own(self) -> Path:
        """Return the cache's folder, after creating it and marking it as a cache if necessary.

        Raise if the folder has other files, which a clean-up would delete.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        if TAG not in (names := set(os.listdir(self.path))):
            # A tool that deletes old files may have removed the tag, so also recognise a cache by its contents.
            ours = {*get_args(Kind), "in-use", "locks", "scratch"} if "in-use" in names else set()
            if names - ours - {"lost+found"}:
                hint = "set ENVKILN_CACHE to an empty folder or a new one"
                raise InputError(
                    f"{shown(self.path)} contains other files, so it can't be used as the cache", hint=hint
                )
            (self.path / TAG).write_text(_TAG_TEXT)
        return self.path

    def entry(self, kind: Kind, key: str) -> Path:
        return self.path / kind / key

    def find(self, kind: Kind, key: str) -> Path | None:
        """Return an entry's path, or None if it is missing, and mark it as recently used. The entry is not verified."""
        path = self.entry(kind, key)
        try:
            # A file's mtime shows whether it was modified, so record its use in the atime.
            status, now = path.stat(), time.time_ns()
            os.utime(path, ns=(now, now if stat.S_ISDIR(status.st_mode) else status.st_mtime_ns))
        except FileNotFoundError:
            return None
        except PermissionError:
            pass  # In a cache that a group shares, only a file's owner may set its times.
        return path

    def intact(self, kind: Kind, key: str, is_whole: Callable[[Path], object] = lambda _: True) -> Path | None:
        """Return a cache entry's path, or None if it is missing or damaged. A damaged entry is deleted.

        An entry is damaged if it doesn't match the checksum stored with it, or if `is_whole` rejects it.
        """
        if not (path := self.find(kind, key)) or (self._is_sound(kind, key) and is_whole(path)):
            return path
        with self.holding(kind, key):
            # Another process may have rebuilt the entry while we waited for the lock.
            if path.exists() and self._is_sound(kind, key) and is_whole(path):
                return path
            log.debug("%s is damaged or has no checksum, so it will be made again", path)
            self.discard(path)
        return None

    def ensure(self, kind: Kind, key: str, make: Callable[[Path], object]) -> Path:
        """Return an entry's path. If it is missing or damaged, first call `make` to create its file or folder."""
        if path := self.intact(kind, key):
            return path
        with self.in_use(), self.holding(kind, key) as path:
            if not path.exists():
                with self.scratch() as scratch:
                    make(made := scratch / "entry")
                    path.parent.mkdir(exist_ok=True)
                    if takes_a_seal(kind, key):
                        seal_path(path).write_text(seal_of(kind, made))
                    made.rename(path)
                self._sound.add(path)
        return path

    def put(self, kind: Kind, key: str, text: str) -> None:
        """Store text under a key, replacing any existing entry."""
        with self.in_use():
            self.discard(self.entry(kind, key))
            self.ensure(kind, key, lambda to: to.write_text(text))

    @contextmanager
    def holding(self, kind: Kind, key: str) -> Iterator[Path]:
        """Lock an entry against other threads and processes, and yield its path."""
        with locked(self.own / "locks" / f"{kind}-{key}"):
            yield self.entry(kind, key)

    def discard(self, path: Path) -> None:
        with self.scratch() as scratch, suppress(FileNotFoundError):
            path.rename(scratch / "discarded")
        seal_path(path).unlink(missing_ok=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a temporary folder on the same file system as the cache."""
        (self.own / "scratch").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path / "scratch") as folder:
            # Clear a set-group-ID bit inherited from a shared folder, or it would spread into images.
            os.chmod(folder, 0o700)
            yield Path(folder)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep clean-ups from deleting cache entries during the `with` block.

        If nobody else uses the cache, first delete the temporary files that killed builds left.
        """
        with suppress(BlockingIOError), locked(self.own / "in-use", fcntl.LOCK_EX | fcntl.LOCK_NB):
            self._remove_leftovers()
        with locked(self.path / "in-use", fcntl.LOCK_SH):
            if not self._users:
                self._sound.clear()
            self._users.append(None)
            try:
                yield
            finally:
                self._users.pop()

    @contextmanager
    def unused(self) -> Iterator[None]:
        """Wait until nobody uses the cache, and lock everyone else out during the block."""
        with locked(self.own / "in-use"):
            self._remove_leftovers()
            yield

    def _is_sound(self, kind: Kind, key: str) -> bool:
        path = self.entry(kind, key)
        if takes_a_seal(kind, key) and not (self._users and path in self._sound):
            if not fits_its_seal(kind, path):
                return False
            self._sound.add(path)
        return True

    def _remove_leftovers(self) -> None:
        for path in [*self.path.glob("scratch/*"), *self.path.glob("locks")]:
            self.discard(path)
