"""The cache: entries that appear whole or not at all, each made once however many builds want it."""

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
"""Backup programs skip a folder with this file. To us it says that all in the folder may be deleted."""
_TAG_TEXT = "Signature: 8a477f597d28d172789f06886806bc55\n# The cache of envkiln.\n"


class Cache:
    def __init__(self, path: Path | None = None, remotes: Remotes | None = None) -> None:
        chosen = path or os.environ.get("ENVKILN_CACHE") or platformdirs.user_cache_path("envkiln")
        self.path = Path(chosen).absolute()
        self.remotes = remotes or Remotes.from_environment()
        self._sound: set[Path] = set()
        """Entries that need no second look while this cache stays in use."""
        self._users: list[None] = []

    @cached_property
    def own(self) -> Path:
        """The folder, for writing to. One that holds other things is refused, since clean-ups would delete them."""
        self.path.mkdir(parents=True, exist_ok=True)
        if TAG not in (names := set(os.listdir(self.path))):
            # A cleaner of old files may have taken the tag.
            ours = {*get_args(Kind), "in-use", "locks", "scratch"} if "in-use" in names else set()
            if names - ours - {"lost+found"}:
                hint = "set ENVKILN_CACHE to an empty folder or a new one"
                raise InputError(f"{shown(self.path)} has other files, and can't be the cache", hint=hint)
            (self.path / TAG).write_text(_TAG_TEXT)
        return self.path

    def entry(self, kind: Kind, key: str) -> Path:
        return self.path / kind / key

    def find(self, kind: Kind, key: str) -> Path | None:
        """An entry if it exists, which then counts as recently used. It may be damaged."""
        path = self.entry(kind, key)
        try:
            # A file's date tells whether it was written to, so its use goes by the time of access.
            status, now = path.stat(), time.time_ns()
            os.utime(path, ns=(now, now if stat.S_ISDIR(status.st_mode) else status.st_mtime_ns))
        except FileNotFoundError:
            return None
        except PermissionError:
            pass  # Only its owner may date a file, in a cache that a group shares.
        return path

    def intact(self, kind: Kind, key: str, is_whole: Callable[[Path], object] = lambda _: True) -> Path | None:
        """Like `find`, but an entry that fails its seal or `is_whole` is removed."""
        if not (path := self.find(kind, key)) or (self._is_sound(kind, key) and is_whole(path)):
            return path
        with self.holding(kind, key):
            # Another process may have made it again meanwhile.
            if path.exists() and self._is_sound(kind, key) and is_whole(path):
                return path
            log.debug("%s is damaged or unsealed, and is made again", path)
            self.discard(path)
        return None

    def ensure(self, kind: Kind, key: str, make: Callable[[Path], object]) -> Path:
        """An entry, after calling `make` to create the file or folder if nobody has, or if it was damaged."""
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
        """Replace an entry whose key stays while its text changes."""
        with self.in_use():
            self.discard(self.entry(kind, key))
            self.ensure(kind, key, lambda to: to.write_text(text))

    @contextmanager
    def holding(self, kind: Kind, key: str) -> Iterator[Path]:
        """An entry's place, to ourselves."""
        with locked(self.own / "locks" / f"{kind}-{key}"):
            yield self.entry(kind, key)

    def discard(self, path: Path) -> None:
        with self.scratch() as scratch, suppress(FileNotFoundError):
            path.rename(scratch / "discarded")
        seal_path(path).unlink(missing_ok=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the cache's file system."""
        (self.own / "scratch").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.path / "scratch") as folder:
            # A shared folder's set-group-ID bit would spread into images.
            os.chmod(folder, 0o700)
            yield Path(folder)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps clean-ups away. The first user also removes what killed builds left."""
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
        """Waits until nobody uses the cache, and keeps it so."""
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
