"""What `slim: true` leaves out of an image. Names are globs, and paths are regular expressions for a whole path."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class SlimFiles:
    """Debian's paths are relative to the root, and those of conda packages and wheels to their prefix."""

    left_out: tuple[str, ...]
    kept: tuple[str, ...]
    """These stay, whatever else would leave them out."""

    def leaves_out(self, path: str) -> bool:
        return bool(_any_of(self.left_out).fullmatch(path)) and not self.keeps(path)

    def keeps(self, path: str) -> bool:
        return bool(_any_of(self.kept).fullmatch(path))

    def also_without(self, paths: Iterable[str]) -> "SlimFiles":
        return SlimFiles((*self.left_out, *paths), self.kept)


@dataclass(frozen=True)
class SlimRules:
    debian: tuple[str, ...]
    conda: tuple[str, ...]
    """Both name the packages that are left out, unless the cell names one or one that stays needs it."""
    debian_installers: tuple[str, ...]
    """Other packages need these only while they are installed. If the cell names one, all of Debian's stay."""
    debian_for_scripts: tuple[str, ...]
    """These stay in a cell that has steps or adds Debian packages, since both take them for granted."""
    step_programs: dict[str, str]
    """The Debian package of each program that a step can't call unless the cell names it."""
    compilers: tuple[str, ...]
    """With one of these Debian or conda packages, the image compiles as it runs."""
    for_compiling: tuple[str, ...]
    """The conda packages that stay in such an image."""
    kernel_headers: tuple[str, ...]
    """Beside CUDA's, the packages whose headers are read by NVRTC, which needs no compiler."""
    stripped: tuple[str, ...]
    """The conda packages that lose their debugging data."""
    files: SlimFiles
    headers: tuple[str, ...]
    static_libraries: tuple[str, ...]
    """Both stay in an image that compiles as it runs."""
    remains: dict[str, tuple[str, ...]]
    """The paths that go with a package that is left out, though they are not in its list of files."""


@cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns) or "(?!)", re.DOTALL)
