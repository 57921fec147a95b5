"""Explains why a cell has a package, using only its spec and its lock."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from packaging.utils import canonicalize_name

from envkiln.base.errors import suggest
from envkiln.cuda.packages import conda_runtime
from envkiln.model.closure import base_names
from envkiln.model.facts import frameworks
from envkiln.model.lock import BASE_IMAGE, Lock
from envkiln.model.ubuntu import is_ubuntu
from envkiln.spec.cell import Cell
from envkiln.spec.downloads import wanted_files
from envkiln.spec.language.document import Text
from envkiln.spec.language.requirements import requirement_name
from envkiln.spec.pip_sources import named_directs

Key = tuple[str, str]
"""A package's kind and name."""


class Explanation(NamedTuple):
    name: str
    version: str
    kind: str
    """The kind of package: conda, pypi, source, base, debian, model or download."""
    asked: list[str]
    """The lines of the spec that request the package."""
    needed_by: list[str]
    """The packages that depend on this package, each with the versions that it requires."""
    chain: list[str]
    """The shortest chain of dependencies from a line of the spec to the package."""
    notes: list[str]


@dataclass
class _Locked:
    version: str
    needs: dict[Key, str] = field(default_factory=dict)
    asked: list[str] = field(default_factory=list)


def why(cell: Cell, lock: Lock, package: str) -> list[Explanation]:
    """Explain why a lock has a package. Return several explanations if, say, conda and Debian both have that name."""
    graph = _graph(cell, lock)
    providers = {("conda", one.by) for one in lock.provided if one.name == canonicalize_name(package)}
    if not (
        keys := [key for key in graph if canonicalize_name(key[1]) == canonicalize_name(package) or key in providers]
    ):
        raise cell.error(
            f"has no package '{package}'", hint=suggest(package, {name for _, name in graph}, listing=False)
        )
    said = [*lock.notes, *(lock.basis.held_back if lock.basis else ())]
    return [
        Explanation(
            name=key[1],
            version=graph[key].version,
            kind=key[0],
            asked=graph[key].asked,
            needed_by=[
                f"{name} {other.version} {other.needs[key]}".strip()
                for (_, name), other in graph.items()
                if key in other.needs
            ],
            chain=_chain(key, graph),
            notes=[note for note in said if {key[1], canonicalize_name(package)} & _words_of(note)],
        )
        for key in keys
    ]


def _words_of(note: str) -> set[str]:
    """Return the words in a note. The first word is also kept whole, because it may be a model name with a slash."""
    return {note.partition(" ")[0], *re.findall(r"[\w-]+", note)}


def _chain(wanted: Key, graph: dict[Key, _Locked]) -> list[str]:
    chains = {key: [locked.asked[0], key[1]] for key, locked in graph.items() if locked.asked}
    pending = list(chains)
    for key in pending:
        for needed in graph[key].needs:
            if needed in graph and needed not in chains:
                chains[needed] = [*chains[key], needed[1]]
                pending.append(needed)
    return chains.get(wanted, [])


def _graph(cell: Cell, lock: Lock) -> dict[Key, _Locked]:
    projects = {one.name: ("base", one.name) if one.by == BASE_IMAGE else ("conda", one.by) for one in lock.provided}
    projects |= {wheel.name: ("pypi", wheel.name) for wheel in lock.pypi}
    projects |= {source.name: ("source", source.name) for source in lock.all_sources}
    limits = lock.basis.upper_limits if lock.basis else {}

    def of_pip(name: str, version: str, needs: Iterable[str]) -> _Locked:
        asks = {
            needed: [line.split(" ")[1] for line in limits.get(needed, ()) if line.startswith(f"{name} ")]
            for needed in needs
        }
        return _Locked(
            version,
            {projects[one]: f"({one}{','.join(asks[one])})" if asks[one] else "" for one in asks if one in projects},
        )

    graph = {
        ("base", one.name): _Locked(one.version, asked=["the base"]) for one in lock.provided if one.by == BASE_IMAGE
    }
    for package in lock.conda:
        needs = {
            ("conda", name): f"({spec})" if spec != name else ""
            for name, spec in zip(package.needs, package.depends, strict=True)
        }
        graph["conda", package.name] = _Locked(package.version, needs)
    graph |= {("pypi", wheel.name): of_pip(wheel.name, wheel.version, wheel.needs) for wheel in lock.pypi}
    for source in lock.all_sources:
        version = source.sdist.version if source.sdist else source.version or source.commit or "local"
        graph["source", source.name] = of_pip(
            source.name, version, source.sdist.needs if source.sdist else source.needs
        )
    for deb in lock.debian:
        names = set(re.findall(r"(?:^|[,|])\s*([^\s,|:(]+)", deb.depends))
        providers = (
            other.name for other in lock.debian if names & {other.name, *re.findall(r"[^\s,()]+", other.provides)}
        )
        graph["debian", deb.name] = _Locked(deb.version, {("debian", name): "" for name in providers})
    graph |= {("model", model.repo): _Locked(model.commit[:12]) for model in lock.all_models}
    graph |= {("download", file.path): _Locked(f"sha256:{file.sha256:.12}") for file in lock.all_downloads}
    for key, reason in _asked(cell, lock, projects):
        if key in graph:
            graph[key].asked.append(reason)
    return graph


def _asked(cell: Cell, lock: Lock, projects: dict[str, Key]) -> Iterator[tuple[Key | None, str]]:
    spec = cell.spec

    def typed(key: str, line: Text) -> str:
        return f"`{key}: {line}` at {line.origin}"

    yield from ((("conda", name), typed("python", cell.python)) for name in ("python", "pip"))
    for name, version in cell.frameworks.items():
        known = frameworks()[name]
        yield projects.get(known.distribution, ("conda", known.conda)), typed(name, version)
    if cell.cuda:
        yield ("conda", conda_runtime(cell.cuda)), typed("cuda", cell.cuda)
    yield from ((("conda", re.split(r"[\s=<>!~\[]", line.lower())[0]), typed("conda", line)) for line in spec.conda)
    yield from ((projects.get(requirement_name(line)), typed("pip", line)) for line in spec.pip.wanted)
    yield from ((projects[name], f"`pip` at {direct.place.origin}") for name, direct in named_directs(cell, lock))
    yield from ((("source", name), typed("sources", name)) for name in spec.sources)
    yield from ((("model", model.repo), typed("models", model.repo)) for model in spec.models)
    yield from ((("download", file.path), f"`files` at {file.url.origin}") for file in wanted_files(cell))
    yield from ((("debian", line.partition("=")[0]), typed("apt", line)) for line in (*spec.feature_apt, *spec.apt))
    yield from ((("debian", name), "the table of needs") for name in lock.needed_apt)
    if parent := cell.parent:
        theirs, reason = parent.lock, typed("extends", parent.named)
        yield from ((("conda", package.name), reason) for package in theirs.conda)
        yield from ((projects.get(pin.name), reason) for pin in theirs.beside_conda)
        yield from ((("model", model.repo), reason) for model in theirs.all_models)
        yield from ((("download", file.path), reason) for file in theirs.all_downloads)
    yield ("conda", "conda"), "the conda command (`conda_cli`)"
    moved = {deb.name for deb in lock.debian if deb.in_the_base}
    system = f"{'Ubuntu' if is_ubuntu(lock.os) else 'Debian'}'s base system"
    for name in dict.fromkeys(base_names(lock.rules, lock.os, lock.debian)):
        yield ("debian", name), "the base image, which has another version" if name in moved else system
    yield from ((("debian", name), f"the build of {source.name}") for source in lock.sources for name in source.apt)
