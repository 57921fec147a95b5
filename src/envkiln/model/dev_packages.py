"""Chooses the Debian packages for a Python project's build, and finds the missing one in a failed build's output."""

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
FOR_THE_OLD_C_API = "use `python: 3.10` or a newer version of the package; this C code doesn't compile on Python 3.11+"


@dataclass(frozen=True)
class DevPackages:
    """The Debian packages that provide some programs, modules and headers. dev_packages.yaml explains the fields."""

    apt: tuple[str, ...]
    programs: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()
    others: tuple[str, ...] = ()

    def has(self, kind: str, name: str) -> bool:
        known = (one.lower() for one in getattr(self, kind))
        return any(name.lower() == one or (one.endswith("/") and name.lower().startswith(one)) for one in known)


class Lack(NamedTuple):
    """A program, module or header that a build didn't find, with the Debian packages that provide it."""

    name: str
    apt: tuple[str, ...]


@cache
def _known() -> list[DevPackages]:
    return read_facts(Path(__file__).with_name("facts") / "dev_packages.yaml", list[DevPackages])


def for_builds(apt: Iterable[str]) -> list[str]:
    """Return the cell's `apt` entries that compiling a pip package may need: `-dev` packages and tools like swig."""
    tools = {name for known in _known() for name in known.apt}
    return [line for line in apt if (name := line.partition("=")[0]).endswith("-dev") or name in tools]


def lack_in(output: str, installed: Collection[str]) -> Lack | None:
    """Return what a failed build's output says is missing, or None if it is unknown or its package is installed.

    A missing header always fails a build, while programs and modules may only have been probed for. So if the output
    reports a missing header, only headers are considered.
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
    """Return whether a build failed on C API features that Python 3.11 removed.

    Older extensions use them, and so does code that older versions of Cython generated.
    """
    return bool(_FAILS_ON_THE_OLD_C_API.search(output))


def how_to_add(lack: Lack, project: str, *, sees_the_cells: bool) -> str:
    """Return the hint that tells the user to add the Debian packages that compiling `project` lacked.

    The image needs the libraries that a build links to, so the packages always go under `apt`. If the build can't use
    the cell's `apt` packages (`sees_the_cells` is false), they also go into its toolchain.
    """
    packages = f"[{', '.join(lack.apt)}]"
    if sees_the_cells:
        return f"add `apt: {packages}`"
    return f"add `apt: {packages}`, and `toolchain: {{apt: [{', '.join(lack.apt)}, pkgconf]}}` in `sources: {project}`"
