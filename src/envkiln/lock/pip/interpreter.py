"""Describes the Python that packages are chosen for. Nothing depends on this host's own Python."""

from dataclasses import dataclass
from functools import cache

from packaging import tags
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from envkiln.base.platforms import Platform
from envkiln.base.versions import numbers, series
from envkiln.spec.language.requirements import applies

_LEGACY_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


@dataclass(frozen=True)
class Interpreter:
    version: str
    glibc: str
    platform: Platform

    def __str__(self) -> str:
        return f"Python {self.series} on {self.platform} with glibc {self.glibc}"

    @property
    def series(self) -> str:
        return series(self.version)

    def rank(self, wheel: str) -> int | None:
        """Return how well a wheel's file name suits this Python: 0 is best, and None means that the wheel is
        incompatible.
        """
        return _rank("-".join(wheel.removesuffix(".whl").split("-")[-3:]), self.series, self.glibc, self.platform)

    def meets(self, requires_python: str | None) -> bool:
        return not requires_python or _meets(self.version, requires_python)

    def applies(self, requirement: Requirement, extra: str = "") -> bool:
        return applies(requirement, self.version, self.platform, extra)


@cache
def _meets(version: str, requires_python: str) -> bool:
    """Return whether a Python version satisfies `Requires-Python`. Upper bounds are ignored, as uv ignores them."""
    try:
        lower = [bound for bound in SpecifierSet(requires_python) if bound.operator in (">=", ">", "==", "~=")]
    except InvalidSpecifier:
        return True
    return all(Version(version) >= Version(bound.version.removesuffix(".*")) for bound in lower)


@cache
def _rank(tag: str, series: str, glibc: str, platform: Platform) -> int | None:
    ranks = _ranks(series, glibc, platform)
    try:
        return min((ranks[one] for one in tags.parse_tag(tag) if one in ranks), default=None)
    except ValueError:
        return None


@cache
def _ranks(series: str, glibc: str, platform: Platform) -> dict[tags.Tag, int]:
    version = numbers(series)
    platforms = [
        f"{name}_{platform.machine}"
        for minor in range(numbers(glibc)[1], 4, -1)
        for name in filter(None, (f"manylinux_2_{minor}", _LEGACY_MANYLINUX.get(minor)))
    ] + [f"linux_{platform.machine}"]
    cpython = f"cp{version[0]}{version[1]}"
    abi = cpython + ("m" if version < (3, 8) else "")
    best_first = [*tags.cpython_tags(version, [abi], platforms), *tags.compatible_tags(version, cpython, platforms)]
    return {tag: rank for rank, tag in reversed(list(enumerate(best_first)))}
