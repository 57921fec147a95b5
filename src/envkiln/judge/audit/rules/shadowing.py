"""Finds system programs that would load conda's libraries instead of their own."""

import posixpath
from collections.abc import Iterator

from envkiln.judge.audit.evidence.known import known_files
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding

IDS = ("conda-shadows-system",)


def findings(view: View) -> Iterator[Finding]:
    shadowed: dict[str, dict[str, None]] = {}
    for program in known_files().system_programs:
        if (real := view.tree.resolve(program)) and not view.is_conda(real):
            for link in view.links.get(real, ()):
                if link.provider and view.is_conda(link.provider):
                    shadowed.setdefault(link.provider, {})[posixpath.basename(program)] = None
    folders: dict[str, list[str]] = {}
    for library in sorted(shadowed):
        folders.setdefault(posixpath.dirname(library), []).append(library)
    for folder, libraries in folders.items():
        programs = ", ".join(sorted({name for library in libraries for name in shadowed[library]}))
        names = ", ".join(
            view.binaries[library].elf.soname or library for library in libraries if library in view.binaries
        )
        problem = (
            f"the system's {programs} would load conda's {names} in place of the libraries they were built with: "
            "they warn, or refuse to start, as soon as the versions differ"
        )
        on_path = folder in map(view.tree.resolve, view.loader.library_path)
        fix = (
            f"take {folder} off LD_LIBRARY_PATH"
            if on_path
            else f"take {folder} out of /etc/ld.so.conf.d and run ldconfig"
        )
        yield Finding(
            "conda-shadows-system",
            "warning",
            libraries[0],
            problem,
            f"{fix}; conda's own programs don't need it",
            tuple(libraries[1:]),
        )
