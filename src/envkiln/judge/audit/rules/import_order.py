"""Finds Python extensions that load on their own, but fail after another one has been imported.

A process keeps the first library that it loads under a name, even if a later extension needs a different copy.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations

from envkiln.base.formatting import and_more
from envkiln.judge.audit.evidence.loader import Link
from envkiln.judge.audit.evidence.loading import loading_of
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding

IDS = ("import-order",)


def findings(view: View) -> Iterator[Finding]:
    loading = loading_of(view)
    takers: dict[tuple[str, str], dict[str, dict[str, list[Link]]]] = defaultdict(dict)
    for path in (path for path in view.binaries if view.role(path) == "extension" and loading.loads(path)):
        for link in view.links[path]:
            if link.provider and not link.is_presumed:
                copies = takers[view.python_of(path) or "", link.name]
                copies.setdefault(link.provider, {}).setdefault(path, []).append(link)
    for (_, name), copies in takers.items():
        for first, second in permutations(copies, 2):
            lacking = {
                link: _lacking(view, link, first)
                for link in {one for links in copies[second].values() for one in links}
            }
            victims = {path: found for path, links in copies[second].items() if (found := _first(links, lacking))}
            if victims:
                yield _finding(view, name, first, list(copies[first]), second, victims)


def _first(links: Sequence[Link], lacking: Mapping[Link, str | None]) -> str | None:
    return next(filter(None, map(lacking.get, links)), None)


def _lacking(view: View, link: Link, other: str) -> str | None:
    linker = loading_of(view).linker
    if versions := linker.lacking_versions(link._replace(provider=other)):
        return versions[0]
    lost = linker.offered_by(link.provider or "") - linker.offered_by(other)
    return min(lost.intersection(linker.needed_by(link.user)), default=None) if lost else None


def _finding(view: View, name: str, first: str, loaders: list[str], second: str, victims: dict[str, str]) -> Finding:
    def is_used(path: str) -> bool:
        """Return whether users are likely to import the extension.

        libmambapy runs only in conda's own process, which has no wheels.
        """
        if "/libmambapy/" in path:
            return False
        return not view.owner_of(path) or view.import_graph.is_always_imported(path)

    def loads_only_its_copy(path: str) -> bool:
        """Return whether importing the extension's package never loads `second`, the rival copy of the library."""
        imported = view.import_graph.with_the_package_of(path)
        return not any(link.provider == second for one in imported for link in view.links.get(one, ()))

    certain = [path for path in loaders if is_used(path) and loads_only_its_copy(path)]
    loader = (certain or loaders)[0]
    path, *others = paths = sorted(victims, key=lambda path: (not is_used(path), path))
    problem = (
        f"it{view.of_package(path)} needs {second}, so it fails to import after {loader}{view.of_package(loader)}. "
        f"That loads another {name}, {first}, which lacks {victims[path][:120]}{and_more(paths)}"
    )
    line = f"env: {{LD_PRELOAD: {posixpath.dirname(second)}/{name}}}"
    fix = f"keep one copy of {name}, or load the newer copy first (in a matrix: `{line}`)"
    return Finding(
        "import-order", "error" if certain and is_used(path) else "warning", path, problem, fix, tuple(others)
    )
