"""The cache: entries that appear whole or not at all, each made once however many builds want it."""

import fcntl
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

import platformdirs

from envkiln.base.atomic import locked
from envkiln.base.errors import InputError, shown
from envkiln.store.remotes import Remotes

Kind = Literal["audits", "downloads", "layers", "bytecode", "unpacked", "roots", "tools", "indexes", "notes", "logs"]

TAG = "CACHEDIR.TAG"
"""Backup programs skip a folder with this file. To us it says that all in the folder may be deleted."""
_TAG_TEXT = "Signature: 8a477f597d28d172789f06886806bc55\n# The cache of envkiln.\n"


class Cache:
    def __init__(self, path: Path | None = None, remotes: Remotes | None = None) -> None:
        chosen = path or os.environ.get("ENVKILN_CACHE") or platformdirs.user_cache_path("envkiln")
        self.path = Path(chosen).absolute()
        self.remotes = remotes or Remotes.from_environment()

    @cached_property
    def own(self) -> Path:
        """The folder, for writing to. One that holds other things is refused, since clean-ups would delete them."""
        self.path.mkdir(parents=True, exist_ok=True)
        if TAG not in (names := set(os.listdir(self.path))):
            if names - {"lost+found"}:
                hint = "set ENVKILN_CACHE to an empty folder or a new one"
                raise InputError(f"{shown(self.path)} has other files, and can't be the cache", hint=hint)
            (self.path / TAG).write_text(_TAG_TEXT)
        return self.path

    def entry(self, kind: Kind, key: str) -> Path:
        return self.path / kind / key

    def find(self, kind: Kind, key: str) -> Path | None:
        """An entry if it exists, which then counts as recently used."""
        path = self.entry(kind, key)
        try:
            os.utime(path)
        except FileNotFoundError:
            return None
        return path

    def ensure(self, kind: Kind, key: str, make: Callable[[Path], object]) -> Path:
        """An entry, after calling `make` to create the file or folder if nobody has."""
        if path := self.find(kind, key):
            return path
        with self.in_use(), self.holding(kind, key):
            path = self.entry(kind, key)
            if not path.exists():
                with self.scratch() as scratch:
                    make(scratch / "entry")
                    path.parent.mkdir(exist_ok=True)
                    (scratch / "entry").rename(path)
        return path

    @contextmanager
    def holding(self, kind: Kind, key: str) -> Iterator[Path]:
        """An entry's place, to ourselves."""
        with locked(self.own / "locks" / f"{kind}-{key}"):
            yield self.entry(kind, key)

    def discard(self, path: Path) -> None:
        with self.scratch() as scratch, suppress(FileNotFoundError):
            path.rename(scratch / "discarded")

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
            yield

    @contextmanager
    def unused(self) -> Iterator[None]:
        """Waits until nobody uses the cache, and keeps it so."""
        with locked(self.own / "in-use"):
            self._remove_leftovers()
            yield

    def _remove_leftovers(self) -> None:
        for path in [*self.path.glob("scratch/*"), *self.path.glob("locks")]:
            self.discard(path)
