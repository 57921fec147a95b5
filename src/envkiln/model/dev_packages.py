"""Which Debian packages a Python project's build sees, and which ones the output of a failed build asks for."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from envkiln.base.facts import read_facts

_NAME = r"([\w.+-]*\w)"
_QUOTE = r"""[`'"]?"""
_SIGNS = {
    "programs": (
        rf"{_NAME}: (?:command )?not found",
        rf"{_NAME}{_QUOTE} (?:executable|program|command) (?:was |is )?not found",
        rf"No such file or directory: {_QUOTE}{_NAME}{_QUOTE}$",
        rf"(?:command|[Uu]nable to execute) {_QUOTE}{_NAME}{_QUOTE}(?: failed)?: No such file",
        rf"(?:[Cc]ould not|[Cc]an ?not|[Uu]nable to|[Ff]ailed to) (?:run|find) {_QUOTE}{_NAME}",
        rf"Error: {_NAME} not found",
    ),
    "modules": (
        rf"Package {_QUOTE}{_NAME}{_QUOTE}(?:, required by \S+)? (?:was )?not found",
        rf"No package {_QUOTE}{_NAME}{_QUOTE} found",
        rf"ERROR: Dependency (?:lookup for )?{_QUOTE}{_NAME}{_QUOTE} (?:not found|with method)",
        rf"Could NOT find {_NAME}",
        rf"Command .*?pkg-config(?:[\s',]+--[\w=.-]+)+[\s',]+{_NAME}.* returned non-zero",
    ),
    "headers": (r"fatal error: '?([\w./+-]+)(?:: No such file|' file not found)",),
}
_FAILS_ON_THE_OLD_C_API = re.compile(r"lvalue required as left.*\n.*Py_(TYPE|SIZE|REFCNT)|longintrepr\.h: No such file")
FOR_THE_OLD_C_API = "take `python: 3.10` or a later release of it, since its C code doesn't compile for later Pythons"


@dataclass(frozen=True)
class DevPackages:
    """dev_packages.yaml explains each field."""

    apt: tuple[str, ...]
    programs: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    others: tuple[str, ...] = ()

    def has(self, kind: str, name: str) -> bool:
        known = (one.lower() for one in getattr(self, kind))
        return any(name.lower() == one or (one.endswith("/") and name.lower().startswith(one)) for one in known)


class Lack(NamedTuple):
    """A program, a module or a header that a build didn't find, and the packages to add for it."""

    name: str
    apt: tuple[str, ...]


@cache
def _known() -> list[DevPackages]:
    return read_facts(Path(__file__).with_name("facts") / "dev_packages.yaml", list[DevPackages])


def for_builds(apt: Iterable[str]) -> list[str]:
    """Return those of a cell's `apt` lines that a build may need: the `-dev` packages, and tools such as swig."""
    tools = {name for known in _known() for name in known.apt}
    return [line for line in apt if (name := line.partition("=")[0]).endswith("-dev") or name in tools]


def lack_in(output: str, installed: Collection[str]) -> Lack | None:
    """Return what a failed build missed, unless a package that has it is installed.

    A missing header ends a build for certain, so it counts before the programs and modules that were only tried.
    """
    missed = {
        kind: [name for sign in signs for name in re.findall(rf"(?<![\w.+-]){sign}", output, re.MULTILINE)]
        for kind, signs in _SIGNS.items()
    }
    kinds = ["headers"] if missed["headers"] else ["programs", "modules"]
    found = ((name, known) for known in _known() for kind in kinds for name in missed[kind] if known.has(kind, name))
    name, known = next(found, ("", None))
    if not known or any(package in installed for package in (known.apt[0], *known.others)):
        return None
    return Lack(name, tuple(package for package in known.apt if package not in installed))


def fails_on_the_old_c_api(output: str) -> bool:
    """Python 3.11 ended two habits of older extensions, and of the code that Cython used to write."""
    return bool(_FAILS_ON_THE_OLD_C_API.search(output))


def how_to_add(lack: Lack, project: str, *, sees_the_cells: bool) -> str:
    """Word the hint. What a build links to is needed in the image too, so the packages always go under `apt`."""
    packages = f"[{', '.join(lack.apt)}]"
    if sees_the_cells:
        return f"add `apt: {packages}`"
    return f"add `apt: {packages}`, and `toolchain: {{apt: [{', '.join(lack.apt)}, pkgconf]}}` in `sources: {project}`"
