"""Finds libraries in an image as glibc's ld.so would. See ld.so(8)."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from envkiln.image.elf import Elf
from envkiln.image.merged_tree import MergedTree
from envkiln.judge.audit.evidence.scanned_file import ScannedFile

_TRIPLETS = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu", "ppc64le": "powerpc64le-linux-gnu"}


class Link(NamedTuple):
    """A file (`user`) that needs a library (`name`), and the file that the loader finds for it (`provider`)."""

    user: str
    name: str
    provider: str | None
    is_presumed: bool = False
    """True if the loader would not find the library, but the process has probably loaded it already."""


Presumption = Callable[[str], str | None]
"""A function that guesses which copy of a shared library is in a process's memory already.

It takes the library's name and returns a path, or None. It is used only when ld.so's search finds no copy.
"""


class Loader:
    def __init__(self, tree: MergedTree[ScannedFile], env: Mapping[str, str], architecture: str, workdir: str) -> None:
        self._tree = tree
        self._triplet = triplet = _TRIPLETS.get(architecture, f"{architecture}-linux-gnu")
        listed = filter(None, re.split("[:;]", env.get("LD_LIBRARY_PATH", "")))
        self.library_path = self._expanded((posixpath.normpath(posixpath.join(workdir, one)) for one in listed), "/")
        self.defaults = [f"/lib/{triplet}", f"/usr/lib/{triplet}", "/lib64", "/usr/lib64", "/lib", "/usr/lib"]
        always = file.text if (file := tree.file("/etc/ld.so.preload")) else ""
        self._preloads = re.findall(r"[^:\s]+", f"{env.get('LD_PRELOAD', '')} {always}")
        self._cached: dict[str, list[str]] = {}
        self._found: dict[tuple[str, int, tuple[str, ...]], str | None] = {}
        if cache := tree.file("/etc/ld.so.cache"):
            for name, _, path in (line.partition("\t") for line in cache.text.splitlines()):
                self._cached.setdefault(name, []).append(path)
        elif any(name.startswith("ld-musl-") for name in tree.names_in("/lib")):
            self.defaults = ["/lib", "/usr/local/lib", "/usr/lib"]

    @cached_property
    def preloaded(self) -> list[str]:
        """Return the real paths of the libraries in LD_PRELOAD and /etc/ld.so.preload."""
        found = (next(filter(self._tree.file, self.candidates(name, self.library_path)), "") for name in self._preloads)
        return [real for path in found if path and (real := self._tree.resolve(path))]

    def elf(self, path: str) -> Elf | None:
        file = self._tree.file(path)
        return file.binary.elf if file and file.binary else None

    def candidates(self, name: str, folders: Sequence[str]) -> list[str]:
        """Return the paths at which the loader looks for a library, in order."""
        if "/" in name:
            return [name]
        first, last = ([f"{folder}/{name}" for folder in group] for group in (folders, self.defaults))
        # The glibc-hwcaps folders need newer processors, so use a copy in them only if there is no other.
        tuned = (
            f"{folder}/glibc-hwcaps/x86-64-v{level}/{name}" for folder in (*folders, *self.defaults) for level in "432"
        )
        return [*first, *self._cached.get(name, ()), *last, *tuned]

    def find(self, name: str, machine: int, folders: tuple[str, ...]) -> str | None:
        """Return the path at which the loader finds a library, with links unresolved.

        Skip libraries for other processors.
        """
        if (key := (name, machine, folders)) not in self._found:
            files = ((path, self._tree.file(path)) for path in self.candidates(name, folders))
            usable = (path for path, file in files if file and (not file.binary or file.binary.elf.machine == machine))
            self._found[key] = next(usable, None)
        return self._found[key]

    def opened_by(self, path: str, name: str, host: str | None) -> str | None:
        """Return the file that `dlopen(name)` finds when the binary at `path` calls it.

        `host` is the program that loaded that binary.
        """
        if not (elf := self.elf(path)):
            return next(filter(self._tree.file, self.candidates(name, self.library_path)), None)
        if elf.runpath:
            return self.find(name, elf.machine, (*self.library_path, *self._expanded(elf.runpath, path)))
        program = self.elf(host or "")
        inherited = self._expanded(program.rpath, host) if host and program and not program.runpath else ()
        return self.find(name, elf.machine, (*self._expanded(elf.rpath, path), *inherited, *self.library_path))

    def links(
        self, path: str, host: str | None = None, presumed: Presumption = lambda _: None, opened: Sequence[str] = ()
    ) -> list[Link]:
        """Return every direct and indirect library dependency of the file at `path`, with real paths.

        `host` is the program that opens the file, and `opened` lists the libraries that the program opened earlier.
        """
        loaded: dict[str, str | None] = {}
        for library in (*self.preloaded, *opened):
            loaded.update({elf.soname: library} if (elf := self.elf(library)) else {})
        inherited: tuple[str, ...] = ()
        if host and (program := self.elf(host)):
            self._load(host, (), loaded, lambda _: None)
            loaded = {name: provider for name, provider in loaded.items() if provider}
            inherited = () if program.runpath else self._expanded(program.rpath, host)
        return self._load(path, inherited, loaded, presumed)

    def _load(
        self, start: str, inherited: tuple[str, ...], loaded: dict[str, str | None], presumed: Presumption
    ) -> list[Link]:
        """Resolve the dependencies of `start` breadth first, as ld.so does.

        A library that is already loaded is not searched for again, and dependencies inherit DT_RPATH.
        """
        links, queue, guessed = [], [(start, inherited)], set()
        for path, above in queue:
            if not (elf := self.elf(path)):
                continue
            user = self._tree.resolve(path) or path
            loaded.setdefault(elf.soname, user)
            rpath = above if elf.runpath else tuple(dict.fromkeys((*self._expanded(elf.rpath, path), *above)))
            folders = (
                (*self.library_path, *self._expanded(elf.runpath, path)) if elf.runpath else rpath + self.library_path
            )
            for name in elf.needed:
                if name not in loaded:
                    wanted = next(iter(self._expanded([name], path)), name) if "$" in name else name
                    found = self.find(wanted, elf.machine, folders)
                    if not found and (found := presumed(name)):
                        guessed.add(name)
                    loaded[name] = found and self._tree.resolve(found)
                    if found:
                        queue.append((self._with_real_folder(found), rpath))
                links.append(Link(user, name, loaded[name], name in guessed))
        return links

    def _with_real_folder(self, path: str) -> str:
        """Resolve the links in a path's folder, but not in its file name.

        A library's $ORIGIN is the folder in which the loader found it, even if the file is a link into another folder.
        """
        folder, name = posixpath.split(path)
        return posixpath.join(self._tree.resolve(folder) or folder, name)

    def _expanded(self, folders: Iterable[str], path: str) -> tuple[str, ...]:
        """Expand $ORIGIN and $LIB in the search folders of the binary at `path`.

        Debian and Red Hat expand $LIB differently, so return both forms.
        """
        beside = (re.sub(r"\$\{?ORIGIN\}?", lambda _: posixpath.dirname(path), folder) for folder in folders)
        spelled = (
            re.sub(r"\$\{?LIB\}?", lib, folder) for folder in beside for lib in (f"lib/{self._triplet}", "lib64")
        )
        return tuple(dict.fromkeys(folder.rstrip("/") for folder in spelled if folder.startswith("/")))
