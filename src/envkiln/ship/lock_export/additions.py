"""Finds the packages that are not in an image, but that its Python packages need when they are installed elsewhere.

For example, click needs colorama on Windows, and PyPI's torch needs wheels for libraries that conda's torch gets from
conda.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from envkiln.base.threads import side_by_side
from envkiln.ship.lock_export.releases import IndexRelease, ReleaseFinder
from envkiln.ship.lock_export.systems import SYSTEMS, applies_on

AT_ONCE = 8


@dataclass
class AdditionSearch:
    """A search for the dependencies that an exported lock needs on a laptop and the image lacks, such as colorama.

    It never backtracks, since the image's versions must not change.
    """

    finder: ReleaseFinder
    releases: Sequence[IndexRelease]
    settled: Collection[str]
    """The packages never to add to the export, because they are built from source or were left out on purpose."""
    preferred: Mapping[str, Version]
    solved: Collection[str]
    """The packages whose dependencies on Linux are already in the lock."""
    unmet: list[str] = field(default_factory=list)

    def run(self) -> list[IndexRelease]:
        merged: dict[tuple[str, Version], IndexRelease] = {}
        for system in sorted(SYSTEMS):
            for release in self._added_on(system):
                earlier = merged.get(key := (release.name, release.version))
                merged[key] = replace(release, systems=frozenset({system, *(earlier.systems if earlier else ())}))
        return list(merged.values())

    def _added_on(self, system: str) -> Iterator[IndexRelease]:
        have = {release.name: release for release in self.releases if system in release.systems}
        known = {*self.settled, *(release.name for release in self.releases)}
        level = [(release, "") for name, release in have.items() if system != "linux" or name not in self.solved]
        seen = {(release.name, extra) for release, extra in level}
        while level:
            needs = side_by_side(partial(self._needs, system), level, AT_ONCE)
            asked = [(by, need) for (by, _), listed in zip(level, needs, strict=True) for need in listed]
            for name in sorted({need.name for _, need in asked} - known):
                known.add(name)
                if release := self._chosen(name, [need for _, need in asked if need.name == name], system):
                    have[name] = release
                    yield release
            level = []
            for by, need in asked:
                if not (release := have.get(need.name)):
                    continue
                if system == "linux" and not need.specifier.contains(release.version, prereleases=True):
                    self.unmet.append(f"{by} requires {need.name}{need.specifier}")
                for extra in ("", *sorted(need.extras)):
                    if (need.name, extra) not in seen and (extra or need.name not in self.solved):
                        seen.add((need.name, extra))
                        level.append((release, extra))

    def _needs(self, system: str, wanted: tuple[IndexRelease, str]) -> list[Requirement]:
        release, extra = wanted
        needs = []
        for line in self.finder.requirements(release, system):
            with suppress(InvalidRequirement):
                need = Requirement(line)
                need.name = canonicalize_name(need.name)
                if not need.url and applies_on(system, need, self.finder.python, extra):
                    needs.append(need)
        return needs

    def _chosen(self, name: str, needs: Sequence[Requirement], system: str) -> IndexRelease | None:
        allowed = SpecifierSet(",".join(str(need.specifier) for need in needs))
        version = self.preferred.get(name)
        release = (version and self.finder.same_version(name, version)) or self.finder.newest(name, allowed, system)
        if not release and system == "linux":
            self.unmet.append(f"no index has {name}{allowed}")
        return release
