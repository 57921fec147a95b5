"""The rules for what `slim: true` leaves out. Package names are globs, and paths are full-match regexes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class SlimFiles:
    """Patterns for the files to leave out or keep.

    The paths of a Debian package are relative to the root. The paths of a conda package or a wheel are relative to its
    prefix.
    """

    left_out: tuple[str, ...]
    kept: tuple[str, ...]
    """The paths that are always kept, even if another rule would leave them out."""

    def leaves_out(self, path: str) -> bool:
        return bool(_any_of(self.left_out).fullmatch(path)) and not self.keeps(path)

    def keeps(self, path: str) -> bool:
        return bool(_any_of(self.kept).fullmatch(path))

    def also_without(self, paths: Iterable[str]) -> "SlimFiles":
        return SlimFiles((*self.left_out, *paths), self.kept)


@dataclass(frozen=True)
class SlimRules:
    debian: tuple[str, ...]
    """The Debian packages that are left out, unless the cell requests one or a remaining package needs it."""
    conda: tuple[str, ...]
    """The conda packages that are left out, unless the cell requests one or a remaining package needs it."""
    debian_installers: tuple[str, ...]
    """The Debian packages that other packages need only while they are installed.

    If the cell requests one, `slim` leaves out no Debian package.
    """
    debian_for_scripts: tuple[str, ...]
    """The Debian packages that `slim` keeps if a cell has steps or adds Debian packages, whose scripts assume them."""
    step_programs: dict[str, str]
    """A map from each program that `slim` removes to the Debian package that a cell must request to call it in a step.
    """
    compilers: tuple[str, ...]
    """The Debian or conda packages whose presence shows that the image compiles code at run time."""
    for_compiling: tuple[str, ...]
    """The conda packages that are kept in an image that compiles code at run time."""
    kernel_headers: tuple[str, ...]
    """The packages, other than CUDA's own, whose headers NVRTC reads. NVRTC compiles kernels without a compiler."""
    stripped: tuple[str, ...]
    """The conda packages whose debug symbols are stripped."""
    files: SlimFiles
    headers: tuple[str, ...]
    """The header files, which are left out unless the image compiles code at run time."""
    static_libraries: tuple[str, ...]
    """The static libraries, which are left out unless the image compiles code at run time."""
    remains: dict[str, tuple[str, ...]]
    """The extra paths to remove with each package that `slim` leaves out, beyond those in the package's file list."""


@cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns) or "(?!)", re.DOTALL)
