"""Maps conda packages to the projects that advisories name, because OSV has no advisories for conda."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from packaging.utils import canonicalize_name

from envkiln.base.facts import read_facts
from envkiln.base.globs import is_among
from envkiln.base.versions import series
from envkiln.judge.scan.contents.packages import ScannedPackage, Uncovered
from envkiln.judge.scan.data.advisories import UPSTREAM
from envkiln.judge.scan.data.index import PYPI


@dataclass(frozen=True)
class _Table:
    projects: dict[str, list[str]]
    without_code: list[str]


def conda_contents(
    packages: Iterable[tuple[str, str]], distributions: Mapping[str, Sequence[tuple[str, str]]]
) -> Iterator[ScannedPackage | Uncovered]:
    """Yield each conda package under the project name and version that vulnerability advisories use for it.

    Then yield one `Uncovered` for the packages that have no known project. `packages` has (name, version) pairs, and
    `distributions` has such pairs for the Python distributions that each package installs.
    """
    installed = {name for provided in distributions.values() for name, _ in provided}
    unknown = set()
    for name, version in packages:
        if name in distributions:
            yield from (ScannedPackage("conda", name, version, PYPI, *provided) for provided in distributions[name])
        if project := _projects().get(name):
            project = project.format(series=series(version))
            yield ScannedPackage("conda", name, version, UPSTREAM, project, version, inferred=True)
        # Don't report a metapackage as unknown: tensorflow is empty, and its dependency tensorflow-base has the
        # distribution.
        elif not (
            name in distributions or canonicalize_name(name) in installed or is_among(name, _table().without_code)
        ):
            unknown.add(name)
    if unknown:
        yield Uncovered("conda", "envkiln knows no upstream project with advisories for these", tuple(sorted(unknown)))


def is_in_the_table(name: str) -> bool:
    return name in _projects() or is_among(name, _table().without_code)


@cache
def _table() -> _Table:
    return read_facts(Path(__file__).with_name("conda_projects.yaml"), _Table)


@cache
def _projects() -> dict[str, str]:
    return {name: project for project, names in _table().projects.items() for name in names}
