"""Converts an imported project's dependencies and indexes to requirements lines, and collects them in a `Declared`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from envkiln.base.errors import InputError
from envkiln.base.platforms import Platform
from envkiln.spec.imported.lines.addresses import is_public_index
from envkiln.spec.imported.lines.declared import Declared, Note
from envkiln.spec.imported.projects.dependency import Dependency, path_address
from envkiln.spec.imported.projects.pythons import NO_PYTHON, PythonSet, pythons_of
from envkiln.spec.language.document import Text
from envkiln.spec.language.hashes import is_valid, stated_hash
from envkiln.spec.language.model import Index
from envkiln.spec.language.requirement_files import MOST_REQUIREMENTS, too_many_requirements


@dataclass
class PipCollector:
    declared: Declared
    platform: Platform
    searched: list[Text] = field(default_factory=list)
    """The indexes that are searched for every project, in order."""
    flat: set[str] = field(default_factory=set)
    """The URLs of the indexes that are flat lists of files, as with `--find-links`."""
    _wanted: dict[str, PythonSet] = field(default_factory=lambda: defaultdict(PythonSet))
    _added: set[tuple[int, str]] = field(default_factory=set)
    _pinned: dict[str, dict[Text, PythonSet]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, dependency: Dependency, pythons: PythonSet, into: list[Text] | None = None) -> None:
        """Add a requirements line for a dependency, with a marker that limits it to the Python versions in `pythons`.

        `pythons` must already take the dependency's own marker into account. The line is appended to `into`, or by
        default to the imported file's pip lines.
        """
        if not pythons:
            return
        if dependency.index:
            pinned = self._pinned[dependency.name]
            pinned[dependency.index] = pinned.get(dependency.index, NO_PYTHON) | pythons
        if not dependency.address:
            self._wanted[dependency.name] |= pythons
        own = Text(dependency.marker, dependency.origin)
        if "extra" in own or pythons_of(own, self.platform) != pythons:
            dependency = replace(dependency, marker=pythons.marker)
        self._append(dependency.line(), into)

    def add_override(self, dependency: Dependency, pythons: PythonSet, into: list[Text]) -> None:
        """Append a dependency to `into`, which is the imported file's list of overrides or of constraints.

        envkiln allows no URL in those lists, so a dependency with a URL is also added as a normal requirement.
        """
        if dependency.address and pythons:
            text = f"{dependency.name} has a URL or path, so it is installed even if nothing needs it"
            self.declared.notes.append(Note(dependency.origin, text))
            self.add(dependency, pythons)
            dependency = replace(dependency, address="", versions="")
        self.add(dependency, pythons, into)

    def option(self, name: str, value: Text) -> None:
        self._append(Text(f"{name} {value}".strip(), value.origin))

    def find_links(self, place: Text) -> None:
        self.option("-f", place if "://" in place else Text(path_address(place), place.origin))

    def finish(self) -> Declared:
        for url in self.searched:
            if url in self.flat:
                self.find_links(url)
        searched = [_checked(url) for url in dict.fromkeys(self.searched) if url not in self.flat]
        for url, projects in self._projects_by_index().items():
            if url in searched[:1]:
                continue
            # A spec identifies an index by its URL. If an index is both general and pinned for some projects, spell one
            # of its two entries with a different trailing slash.
            spelled = url if url not in searched else url.removesuffix("/") if url.endswith("/") else f"{url}/"
            self.declared.indexes.append(Index.model_construct(url=Text(spelled, url.origin), only=tuple(projects)))
        self.declared.indexes += (Index.model_construct(url=url, only=()) for url in searched)
        return self.declared

    def _projects_by_index(self) -> dict[Text, list[Text]]:
        projects = defaultdict(list)
        for name, pinned in self._pinned.items():
            if len(pinned) == 1 and self._wanted[name] in pinned.values() and not self.flat & pinned.keys():
                url = next(iter(pinned))
                projects[_checked(url)].append(Text(name, url.origin))
                continue
            # A spec can pin a project to only one index for all Python versions. So use find-links pages instead.
            for url in pinned:
                if url in self.flat:
                    self.find_links(url)
                elif not is_public_index(_checked(url)):
                    self.find_links(Text(f"{url.rstrip('/')}/{name}/", url.origin))
            if not self.declared.is_lock and (len(pinned) > 1 or self._wanted[name] not in pinned.values()):
                text = f"{name} has more than one index, so the newest compatible version on any of them is used"
                self.declared.notes.append(Note(next(iter(pinned)).origin, text))
        return projects

    def _append(self, line: Text, into: list[Text] | None = None) -> None:
        if re.search(r"[\0\n\r]", line):
            raise InputError("a value spans lines", hint="write it on one line", origin=line.origin)
        lines = self.declared.pip if into is None else into
        if (key := (id(lines), line)) not in self._added:
            self._added.add(key)
            lines.append(line)
        if len(lines) > MOST_REQUIREMENTS:
            raise too_many_requirements(line.origin)


def checkable_hashes(hashes: Iterable[str]) -> tuple[str, ...]:
    """Return the files' hashes, given one ALGORITHM:DIGEST for each file.

    Return an empty tuple if any file lacks a valid hash, because the others' hashes would rule that file out.
    """
    stated = [stated_hash(*one.partition(":")[::2]) for one in hashes]
    return tuple(dict.fromkeys(stated)) if all(map(is_valid, stated)) else ()


def _checked(index: Text) -> Text:
    with suppress(ValueError):
        if re.fullmatch(r"(\w+://|\$)[^\s\0]+", index) and urlsplit(index):
            return index
    hint = "write it like https://HOST/simple; a folder of wheels goes in find-links"
    raise InputError("an index must be a URL", hint=hint, origin=index.origin)
