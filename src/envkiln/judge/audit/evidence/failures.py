"""Finds why ld.so would refuse to load a file: a missing library, symbol version or symbol, or an executable stack."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from envkiln.base.globs import is_among
from envkiln.cuda.names import cuda_names
from envkiln.image.symbols import Symbols, keys_for
from envkiln.judge.audit.evidence.loader import Link
from envkiln.judge.audit.evidence.view import View

_NOT_THE_DRIVERS = re.compile(r"_Z|.*@")
"""A pattern for symbols that can't come from NVIDIA's driver, which exports only unversioned C functions."""
_REFUSES_EXECUTABLE_STACKS = (2, 41)


class LoadFailure(NamedTuple):
    kind: Literal["library", "version", "symbol", "call", "stack"]
    """The kind of failure. A `call` is a missing function that fails only when the program calls it."""
    user: str
    """The binary that needs the missing library or symbol. It may be a dependency of the file that ld.so is loading."""
    name: str = ""
    """The name of the library that is missing or incomplete."""
    provider: str | None = None
    missing: tuple[str, ...] = ()
    """The missing symbol versions or symbols."""


class Linker:
    def __init__(self, view: View) -> None:
        self._view = view
        self._unbound: dict[tuple[str, tuple[str, ...]], frozenset[str]] = {}
        self._offered: dict[str, frozenset[str]] = {}

    @cached_property
    def failures(self) -> dict[str, list[LoadFailure]]:
        """Return the load failures of each binary, by path. Binaries that load are left out."""
        found = ((path, list(self._failures(path, links))) for path, links in self._view.links.items())
        return {path: failures for path, failures in found if failures}

    def lacking_versions(self, link: Link) -> tuple[str, ...]:
        user, provider = self._view.loader.elf(link.user), self._view.loader.elf(link.provider or "")
        # If a library defines no versions at all, the loader only warns.
        if not user or not provider or not provider.versions_defined:
            return ()
        return tuple(one for one in user.versions_needed.get(link.name, ()) if one not in provider.versions_defined)

    def offered_by(self, path: str) -> frozenset[str]:
        """Return the symbols that the file at `path` defines and that some binary in the image needs."""
        if path not in self._offered:
            keys = symbols.keys if (symbols := self._symbols_in(path)) else ()
            self._offered[path] = frozenset(name for key in self._by_key.keys() & keys for name in self._by_key[key])
        return self._offered[path]

    def needed_by(self, path: str) -> list[str]:
        binary = self._view.binaries.get(path)
        return binary.symbols.needed if binary and binary.symbols else []

    def _failures(self, path: str, links: Sequence[Link]) -> Iterator[LoadFailure]:
        view, interpreter = self._view, self._view.binaries[path].elf.interpreter
        if interpreter and view.tree.files[path].is_executable and not view.tree.file(interpreter):
            yield LoadFailure("library", path, interpreter)
            return
        own = (link for link in links if not is_among(link.name, cuda_names().driver_libraries))
        absent = [link for link in own if not self._is_elf(link.provider)]
        earlier = [
            *(LoadFailure("library", link.user, link.name, link.provider) for link in absent),
            *(
                LoadFailure("version", link.user, link.name, link.provider, lacking)
                for link in links
                if (lacking := self.lacking_versions(link))
            ),
        ]
        yield from earlier or self._symbols(path, links)
        yield from self._stack(path, links)

    def _symbols(self, path: str, links: Sequence[Link]) -> Iterator[LoadFailure]:
        view, host = self._view, self._view.python_of(path)
        of_host = view.links.get(host or "", ())
        scope = [
            *view.loader.preloaded,
            *filter(None, [host, path]),
            *(link.provider for link in (*of_host, *links) if link.provider),
        ]
        if not all(map(self._symbols_in, scope)):
            return
        direct: dict[str, list[str]] = {path: []}
        for link in links:
            direct.setdefault(link.user, []).extend(filter(None, [link.provider]))
        for user, providers in direct.items():
            if left := self._undefined_in(user, tuple(providers)):
                left = left.difference(*map(self.offered_by, dict.fromkeys(scope)))
            if left and (left := frozenset(self._unresolvable(left, path, links))):
                yield self._symbol_failure(path, user, left, links)

    def _undefined_in(self, user: str, providers: tuple[str, ...]) -> frozenset[str]:
        """Return the symbols that the binary `user` needs and that its linked libraries (`providers`) don't define.

        The result is nearly always empty. It doesn't depend on which program loads the binary, so it is cached.
        """
        if (user, providers) not in self._unbound:
            self._unbound[user, providers] = frozenset(self.needed_by(user)).difference(
                *map(self.offered_by, providers)
            )
        return self._unbound[user, providers]

    def _unresolvable(self, left: Iterable[str], path: str, links: Sequence[Link]) -> Iterator[str]:
        """Yield those of the binary's undefined symbols (`left`) that no other file could supply at run time.

        A plugin can get symbols from the program that opens it, but not from a second copy of a library that the plugin
        already links to.
        """
        taken = {link.name for link in links if not link.is_presumed}
        has_driver = any(not link.provider for link in links)
        is_program = self._view.role(path) == "program" and path not in self._view.loader.preloaded
        is_hosted = self._view.role(path) == "extension" and self._view.python_of(path)
        for symbol in left:
            helpers = () if is_program else self._providers.get(symbol, ())
            elves = (self._view.binaries[helper].elf for helper in helpers)
            # A Python extension is loaded by its Python, whose symbols are already counted. So no other program can
            # supply any.
            elves = (
                elf for elf in elves if not (is_hosted and (elf.interpreter or elf.soname.startswith("libpython")))
            )
            is_helped = any(elf.soname not in taken for elf in elves)
            if not (is_helped or (has_driver and not _NOT_THE_DRIVERS.match(symbol))):
                yield symbol

    def _symbol_failure(self, path: str, user: str, left: frozenset[str], links: Sequence[Link]) -> LoadFailure:
        view, symbols = self._view, self._view.binaries[user].symbols
        assert symbols
        at_load = left.intersection(symbols.at_load.splitlines()) if view.role(path) == "program" else left
        missing = tuple(sorted(at_load or left))
        copies = {view.binaries[one].elf.soname for one in self._providers.get(missing[0], ())}
        versions = view.binaries[user].elf.versions_needed
        named = (name for name in versions if missing[0].partition("@")[2] in versions[name])
        copies.update(named)
        link = next((link for link in links if link.name in copies), Link(user, "", None))
        return LoadFailure("symbol" if at_load else "call", user, link.name, link.provider, missing)

    def _stack(self, path: str, links: Sequence[Link]) -> Iterator[LoadFailure]:
        view = self._view
        if view.glibc < _REFUSES_EXECUTABLE_STACKS or view.binaries[path].elf.interpreter:
            return
        host = view.binaries.get(view.python_of(path) or "")
        if not (host and host.elf.wants_executable_stack) and "execstack=2" not in view.env.get("GLIBC_TUNABLES", ""):
            loaded = (one for one in (path, *(link.provider for link in links)) if one in view.binaries)
            if culprit := next((one for one in loaded if one and view.binaries[one].elf.wants_executable_stack), None):
                yield LoadFailure("stack", culprit)

    def _is_elf(self, path: str | None) -> bool:
        """Return whether `path` is an ELF file. A damaged ELF file counts, because another rule reports it."""
        file = self._view.tree.files.get(path or "")
        return bool(file and (file.binary or file.damage))

    def _symbols_in(self, path: str) -> Symbols | None:
        file = self._view.tree.files.get(path)
        return file.binary.symbols if file and file.binary else None

    @cached_property
    def _by_key(self) -> Mapping[int, list[str]]:
        found: dict[int, list[str]] = {}
        for symbol in {symbol for path in self._view.binaries for symbol in self.needed_by(path)}:
            for key in keys_for(symbol):
                found.setdefault(key, []).append(symbol)
        return found

    @cached_property
    def _providers(self) -> Mapping[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self._view.binaries:
            for symbol in self.offered_by(path):
                found.setdefault(symbol, []).append(path)
        return found
