"""Lists the versions of a package that exist, and for which Pythons, when the requested version is not available."""

import re
from collections.abc import Mapping
from itertools import groupby

from packaging.specifiers import SpecifierSet

from envkiln.base.versions import distance, numbers
from envkiln.cuda.packages import conda_variant_specs
from envkiln.lock.conda.solver import CondaSolver, admits, match_spec, spec_name
from envkiln.lock.pip.finder import version_of
from envkiln.lock.pip.solver import PipSolver

_MOST_GROUPS = 4


def on_the_channels(name: str, asked: str, cuda: str | None, solver: CondaSolver) -> str:
    """Describe a conda package's versions. A framework's CPU builds don't count for a CUDA cell, nor the reverse."""
    builds, kind = list(solver.builds_of([name]).get(name, ())), ""
    if variant := next((match_spec(spec) for spec in conda_variant_specs(cuda) if spec_name(spec) == name), None):
        builds, kind = list(filter(variant.matches, builds)), f"{'CUDA' if cuda else 'CPU'} builds of "
    pythons: dict[str, set[str]] = {}
    for build in sorted(builds, key=lambda build: build.version, reverse=True):
        found = (re.match(r"python_abi (\d\.\d+)|python >=(\d\.\d+)[^,]*,<\d\.\d+", line) for line in build.depends)
        series = (one[1] or one[2] for one in found if one and not build.noarch.python)
        pythons.setdefault(str(build.version), set()).update(series)
    return _summary(name, pythons, [version for version in pythons if admits(asked, version)], kind)


def on_the_index(name: str, asked: SpecifierSet, solver: PipSolver) -> str:
    pythons = _wheels_of(name, solver)
    return _summary(name, pythons, [version for version in pythons if asked.contains(version)], "wheels of ")


def pythons_with_wheels(name: str, asked: SpecifierSet, solver: PipSolver) -> list[str]:
    """Return the Python versions that the requested versions have wheels for, closest to the cell's first.

    The list is empty if there is a wheel for the cell's own Python.
    """
    own, wheels = solver.python.series, _wheels_of(name, solver)
    found = {python for version, pythons in wheels.items() if asked.contains(version) for python in pythons}
    return [] if own in found else sorted(found, key=lambda python: (abs(distance(python, own)), numbers(python)))


def _wheels_of(name: str, solver: PipSolver) -> dict[str, set[str]]:
    """Return, for each version, the Python versions that it has wheels for on the cell's architecture.

    Sdists are ignored, because an sdist doesn't say where it builds.
    """
    machine, pythons = solver.python.platform.machine, dict[str, set[str]]()
    files = ((version_of(file.name, name), file) for file in solver.files.finder.files(name) if not file.is_yanked)
    files = ((version, file) for version, file in files if version and not version.is_prerelease)
    for version, file in sorted(((one, file) for one, file in files if one), key=lambda pair: pair[0], reverse=True):
        if re.search(rf"(linux\w*_{machine}|-any)\.whl$", file.name) and "musllinux" not in file.name:
            exact = re.findall(r"-cp(\d)(\d+)-cp\d+m?u?-", file.name)
            pythons.setdefault(str(version), set()).update(map(".".join, exact))
    return pythons


def _summary(name: str, pythons: Mapping[str, set[str]], wanted: list[str], kind: str) -> str:
    """Return a sentence that lists versions, newest first. Consecutive versions for the same Pythons form one range."""
    groups = [(found, list(versions)) for found, versions in groupby(pythons, lambda one: frozenset(pythons[one]))]
    first = sorted(groups, key=lambda group: set(wanted).isdisjoint(group[1]))[:_MOST_GROUPS]
    parts = [
        (f"{versions[-1]} to {versions[0]}" if len(versions) > 1 else versions[0])
        + (f" for Python {', '.join(sorted(found, key=numbers))}" if found else "")
        for found, versions in groups
        if (found, versions) in first
    ]
    more = "; and others" if len(groups) > len(first) else ""
    return f"there are {kind}{name} {'; '.join(parts)}{more}" if parts else ""
