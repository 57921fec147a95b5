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
    """One library that one file needs."""

    user: str
    name: str
    provider: str | None
    is_presumed: bool = False
    """The loader would not find it, but something else is likely to have loaded it before."""


Presumption = Callable[[str], str | None]
"""For a library's name, the copy that is taken to be loaded already."""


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
        """Real paths."""
        found = (next(filter(self._tree.file, self.candidates(name, self.library_path)), "") for name in self._preloads)
        return [real for path in found if path and (real := self._tree.resolve(path))]

    def elf(self, path: str) -> Elf | None:
        file = self._tree.file(path)
        return file.binary.elf if file and file.binary else None

    def candidates(self, name: str, folders: Sequence[str]) -> list[str]:
        """Where the loader looks, in order."""
        if "/" in name:
            return [name]
        first, last = ([f"{folder}/{name}" for folder in group] for group in (folders, self.defaults))
        # These are for newer processors, and count here only if there is no other.
        tuned = (
            f"{folder}/glibc-hwcaps/x86-64-v{level}/{name}" for folder in (*folders, *self.defaults) for level in "432"
        )
        return [*first, *self._cached.get(name, ()), *last, *tuned]

    def find(self, name: str, machine: int, folders: tuple[str, ...]) -> str | None:
        """The path as the loader spells it. It passes over a library for another processor."""
        if (key := (name, machine, folders)) not in self._found:
            files = ((path, self._tree.file(path)) for path in self.candidates(name, folders))
            usable = (path for path, file in files if file and (not file.binary or file.binary.elf.machine == machine))
            self._found[key] = next(usable, None)
        return self._found[key]

    def opened_by(self, path: str, name: str, host: str | None) -> str | None:
        """Return what `dlopen` finds when that file calls it. `host` is the program that has loaded the file."""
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
        """All that loading a file needs, by real paths. `host` is the program that opens it, after those `opened`."""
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
        """Breadth first. A name that is loaded is not searched again, and DT_RPATH passes down to dependencies."""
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
        """A library's $ORIGIN is the folder in which it was found, even if it is a link to another."""
        folder, name = posixpath.split(path)
        return posixpath.join(self._tree.resolve(folder) or folder, name)

    def _expanded(self, folders: Iterable[str], path: str) -> tuple[str, ...]:
        """$LIB is one thing on Debian and another on Red Hat."""
        beside = (re.sub(r"\$\{?ORIGIN\}?", lambda _: posixpath.dirname(path), folder) for folder in folders)
        spelled = (
            re.sub(r"\$\{?LIB\}?", lib, folder) for folder in beside for lib in (f"lib/{self._triplet}", "lib64")
        )
        return tuple(dict.fromkeys(folder.rstrip("/") for folder in spelled if folder.startswith("/")))
