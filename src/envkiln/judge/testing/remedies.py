"""Suggests the line to add to a matrix to fix a failed check."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from packaging.utils import canonicalize_name

from envkiln.base.archives.trees import resolved
from envkiln.base.facts import read_facts
from envkiln.judge.testing.bounds import Bounds
from envkiln.judge.testing.failure import Raised, exceptions_in
from envkiln.judge.testing.misfit import misfit_in, stated_bounds, suspects_in
from envkiln.judge.testing.releases import Releases
from envkiln.judge.testing.subject import Subject
from envkiln.model.facts import debian_package_of
from envkiln.model.paths import SYSTEM_PATH
from envkiln.spec.language.requirements import requirement_name
from envkiln.spec.needs import FROM_CONDA, Need, Needs

_MODULE = re.compile(r"No module named '([\w.]+)'")
_NAME = re.compile(r"cannot import name '(?P<a>\w+)' from '([\w.]+)'|module '([\w.]+)' has no attribute '(?P<b>\w+)'")
_LIBRARY = re.compile(r"(lib[\w.+-]+?\.so[\d.]*): cannot open shared object")
_PROGRAM = re.compile(r"No such file or directory: '([\w.+-]+)'|([\w.+-]+): (?:command )?not found")
_ADVISED = re.compile(
    r"pip install (?:-U |--upgrade )?['\"]?([A-Za-z][\w.-]*\w(?:\[[\w,-]+\])?)|dependency '([\w.-]+)'"
)


@dataclass(frozen=True)
class _Facts:
    modules: dict[str, str]
    dropped_after: dict[str, tuple[str, ...]]
    programs: dict[str, str]


@dataclass(frozen=True)
class Remedies:
    subject: Subject
    needs: Needs
    releases: Releases

    def lines_for(self, outputs: Iterable[str]) -> list[str]:
        """Return the `fix:` lines to show below the failed checks that printed these outputs."""
        return [f"fix: {remedy}" for remedy in dict.fromkeys(map(self._for_output, outputs)) if remedy]

    def _for_output(self, output: str) -> str | None:
        """Return advice for one failure's output, or None. Try the most reliable rules first."""
        chain, installed = exceptions_in(output), self.subject.distributions
        bounds = Bounds(installed, self.subject.cell, self.releases)
        if remedy := next((line for raised in chain for line in self._known_to_be_missing(raised)), None):
            return remedy
        if misfit := misfit_in(output, installed):
            return bounds.remedy(misfit)
        if remedy := next((line for raised in chain for line in self._said_to_be_missing(raised)), None):
            return remedy
        return f"perhaps {bounds.remedy(suspects)}" if (suspects := suspects_in(output, installed)) else None

    def _known_to_be_missing(self, raised: Raised) -> Iterator[str]:
        for name in _missing_names(raised.error):
            for python, dropped in _facts().dropped_after.items():
                if name in dropped:
                    yield f'{name} is gone from later Pythons: set `python: "{python}"`'
            if (line := _facts().modules.get(name)) and name.startswith("pkg_resources"):
                yield f"{name} is gone from later versions of setuptools: add {_pip(line)}"
        for library in _LIBRARY.findall(raised.error):
            suppliers = {name: one for need in self.needs.table.values() for name, one in _libraries(need).items()}
            if supplier := suppliers.get(library) or debian_package_of(library):
                yield f"{library} is missing: add {_supply(supplier)}"

    def _said_to_be_missing(self, raised: Raised) -> Iterator[str]:
        yield from self._missing_modules(raised)
        yield from self._missing_programs(raised.error)
        # Many packages catch the error, and say in their own words what is missing.
        installed, words = self.subject.distributions, set(re.findall(r"[\w+]+", raised.error.lower()))
        for _, need in self.needs.of(installed.versions):
            for library, supplier in _libraries(need).items():
                stem = library.partition(".so")[0].lower()
                if {stem, stem.removeprefix("lib")} & words and not self._has_library(library):
                    yield f"{library} is missing: add {_supply(supplier)}"
            for program, supplier in need.programs.items():
                names = {program, f"{program}_home", supplier, supplier.partition("-")[0]}
                if names & words and not self._has_program(program):
                    yield f"the program {program} is missing: add {_supply(supplier)}"
        bounds = dict(stated_bounds(raised.error))
        for advised in ("".join(found) for found in _ADVISED.findall(raised.error)):
            if (name := requirement_name(advised)) not in installed.by_name:
                yield f"{name} is missing: add {_pip(f'{advised}{bounds.get(name) or str()}')}"
            elif "[" in advised:
                yield f"an extra of {name} is missing: add {_pip(advised)}"

    def _missing_modules(self, raised: Raised) -> Iterator[str]:
        installed = self.subject.distributions
        for module in (one for one in _MODULE.findall(raised.error) if not installed.owner_of_module(one)):
            top, name = module.partition(".")[0], canonicalize_name(module)
            callers = filter(None, map(installed.owner_of_file, raised.files))
            declared = {requirement.name for caller in callers for requirement in caller.requirements}
            if line := _facts().modules.get(module) or _facts().modules.get(top):
                yield f"{module} is missing: add {_pip(line)}"
            elif known := declared.intersection([name, f"py{name}", f"python-{name}"]):
                yield f"{module} is missing: add {_pip(min(known))}"
            elif not module.startswith("_") and name not in installed.by_name:
                # Anyone can publish a package under a module's name, so tell the user to verify the guess.
                yield f"{module} is missing: add {_pip(name)}, after checking that this is the right package"

    def _missing_programs(self, error: str) -> Iterator[str]:
        of_needs = {str(name): str(one) for need in self.needs.table.values() for name, one in need.programs.items()}
        for program in map("".join, _PROGRAM.findall(error)):
            if (supplier := {**_facts().programs, **of_needs}.get(program)) and not self._has_program(program):
                yield f"the program {program} is missing: add {_supply(supplier)}"

    def _has_program(self, name: str) -> bool:
        folders, tree = self.subject.image.env.get("PATH", SYSTEM_PATH).split(":"), self.subject.root.tree
        return any(resolved(f"{folder}/{name}", tree) in tree for folder in folders)

    def _has_library(self, name: str) -> bool:
        return any(path.endswith(f"/{name}") for path in self.subject.root.tree)


def _missing_names(error: str) -> Iterator[str]:
    yield from (module.partition(".")[0] for module in _MODULE.findall(error))
    for found in _NAME.finditer(error):
        yield f"{found[2] or found[3]}.{found['a'] or found['b']}"


def _libraries(need: Need) -> Mapping[str, str]:
    return {str(name): str(supplier) for name, supplier in {**need.links, **need.opens}.items()}


def _pip(requirement: str) -> str:
    return f"`pip: [{json.dumps(requirement)}]`"


def _supply(supplier: str) -> str:
    return (
        f"`conda: [{supplier.removeprefix(FROM_CONDA)}]`" if supplier.startswith(FROM_CONDA) else f"`apt: [{supplier}]`"
    )


@cache
def _facts() -> _Facts:
    return read_facts(Path(__file__).with_name("remedies.yaml"), _Facts)
