"""Libraries that the loader won't find, or will find the wrong copy of."""

import posixpath
from collections.abc import Iterator

from envkiln.base.formatting import and_more
from envkiln.base.globs import is_among
from envkiln.cuda.names import cuda_names
from envkiln.judge.audit.evidence.known import is_optional, known_files
from envkiln.judge.audit.evidence.loader import Link
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import SEVERITIES, Finding, Severity

IDS = ("conda-shadows-system", "missing-library", "missing-symbol-version")


def findings(view: View) -> Iterator[Finding]:
    yield from _missing_libraries(view)
    yield from _missing_versions(view)
    yield from _shadowing(view)


def _missing_libraries(view: View) -> Iterator[Finding]:
    users: dict[str, dict[str, Severity]] = {}
    for path, links in view.links.items():
        names = [link.name for link in links if not link.provider and not _is_supplied(view, path, link)]
        interpreter = view.binaries[path].elf.interpreter
        if interpreter and view.tree.files[path].is_executable and not view.tree.file(interpreter):
            names = [interpreter]
        for name in names:
            users.setdefault(name, {})[path] = _severity(view, path)
    for name, severities in users.items():
        path, *others = paths = _worst_first(severities)
        if elsewhere := view.by_name.get(name):
            folder = posixpath.dirname(elsewhere[0])
            cause = f"which is in {folder}, where the loader does not look"
            fix = f"list {folder} in /etc/ld.so.conf.d and run ldconfig, or link with a run path"
        else:
            cause, fix = "which is not in the image", f"install the package that has {name}"
        problem = f"{_subject(view, path)} needs {name}, {cause}: {_effect(view, path)}{and_more(paths)}"
        yield Finding("missing-library", severities[path], path, problem, fix, tuple(others))


def _missing_versions(view: View) -> Iterator[Finding]:
    lacking: dict[Link, list[str]] = {}
    users: dict[str, dict[str, Severity]] = {}
    examples: dict[tuple[str, str], Link] = {}
    for path, links in view.links.items():
        for link in links:
            if link not in lacking:
                lacking[link] = _lacking(view, link)
            if lacking[link] and link.provider:
                users.setdefault(link.provider, {})[path] = _severity(view, path)
                examples.setdefault((link.provider, path), link)
    for provider, severities in users.items():
        path, *others = paths = _worst_first(severities)
        link = examples[provider, path]
        through = "" if link.user == path else f", through {link.user},"
        problem = (
            f"{_subject(view, path)} needs{through} version {', '.join(lacking[link][:3])} of {link.name}, and the "
            f"loader takes {provider}{view.of_package(provider)}, which lacks it: "
            f"{_effect(view, path)}{and_more(paths)}"
        )
        better = (copy for copy in view.by_name.get(link.name, ()) if not _lacking(view, link._replace(provider=copy)))
        fix = f"use a newer {link.name}, or a build made against this one"
        if copy := next(better, None):
            fix = f"make the loader take {copy}, which has it"
        yield Finding("missing-symbol-version", severities[path], path, problem, fix, tuple(others))


def _shadowing(view: View) -> Iterator[Finding]:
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
            "they warn, or refuse to start, as soon as the versions part"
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


def _is_supplied(view: View, start: str, link: Link) -> bool:
    """Whether something that can't be seen in the files is likely to have loaded a library already."""
    if is_among(link.name, cuda_names().driver_libraries):
        return True
    copies = view.by_name.get(link.name, ())
    if view.role(start) == "extension":
        # Packages load their own and each other's libraries first, as `import torch` does for torchvision.
        return any("-packages/" in copy or (view.is_conda(copy) and view.is_conda(start)) for copy in copies)
    # A plugin is loaded by a program, and a package's helper is started by a script: their paths count too.
    is_plugin = view.role(start) == "other" and not view.binaries[start].elf.interpreter
    return bool(copies) and view.role(start) != "program" and (is_plugin or bool(view.of_package(start)))


def _lacking(view: View, link: Link) -> list[str]:
    user, provider = view.loader.elf(link.user), view.loader.elf(link.provider or "")
    # A library with no versions at all draws only a warning from the loader.
    if not user or not provider or not provider.versions_defined:
        return []
    return [version for version in user.versions_needed.get(link.name, ()) if version not in provider.versions_defined]


def _severity(view: View, path: str) -> Severity:
    if view.role(path) in ("program", "extension"):
        return "error"
    # Packages ship plugins for what they can use if it is there. What was copied in is there to be used.
    is_packaged = bool(view.of_package(path))
    return "note" if is_packaged or is_optional(path) else "warning"


def _worst_first(severities: dict[str, Severity]) -> list[str]:
    return sorted(severities, key=lambda path: (SEVERITIES.index(severities[path]), path))


def _subject(view: View, path: str) -> str:
    return posixpath.basename(path) + view.of_package(path)


def _effect(view: View, path: str) -> str:
    effects = {"program": "it won't start", "extension": "importing it will fail"}
    return effects.get(view.role(path), "whatever uses it will fail to load it")
