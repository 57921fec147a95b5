"""Finds libraries that are installed twice, and files that two packages both install."""

import posixpath
import re
from collections.abc import Iterator

from envkiln.base.formatting import and_more
from envkiln.image.inventory import InstalledPackage
from envkiln.judge.audit.evidence.known import known_files
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding, Severity

IDS = ("duplicate-library", "file-conflict")

_LIBRARY = re.compile(r"(lib\w+)(-[0-9a-f]{8})?\.so(\.|$)")
"""A pattern for a library's file name. auditwheel adds the hash to the name of a wheel's private copy."""
_CODE = re.compile(r"\.(py|so(\.[\d.]+)?)$|/bin/[^/]+$")
_STRAY = re.compile(r"-packages/(tests?|docs?|examples?|benchmarks?|scripts|build)/")
"""Folders that wheels ship by mistake, and that nothing imports."""


def findings(view: View) -> Iterator[Finding]:
    yield from _duplicate_libraries(view)
    yield from _file_conflicts(view)


def _duplicate_libraries(view: View) -> Iterator[Finding]:
    titles = known_files().singletons
    copies: dict[str, list[str]] = {}
    for path, binary in view.binaries.items():
        if (match := _LIBRARY.match(binary.elf.soname or posixpath.basename(path))) and match[1] in titles:
            copies.setdefault(match[1], []).append(path)
    for stem, paths in copies.items():
        if len(paths) > 1:
            yield _duplicate(view, titles[stem], paths)


def _duplicate(view: View, title: str, paths: list[str]) -> Finding:
    used_by = {path: _users_of(view, path) for path in paths}
    paths = sorted(paths, key=lambda path: (not used_by[path], path))
    listed = "; ".join(f"{path}{view.of_package(path)}, used by {used_by[path] or 'nothing'}" for path in paths)
    shared = [path for path in paths if not re.search(r"-[0-9a-f]{8}\.so", path)]
    severity: Severity = "note"
    if len({view.binaries[path].checksum for path in paths}) == 1:
        effect = "They are identical, so they only waste space"
    elif len({view.binaries[path].checksum for path in shared}) <= 1:
        effect = "A wheel's renamed copy is loaded beside the others"
    else:
        severity = "warning"
        effect = "A process uses whichever copy it loads first, so the result depends on the order of imports"
    problem = f"there are {len(paths)} copies of {title}: {listed}. {effect}"
    fix = f"take {title} from one place: the base image, conda or pip"
    return Finding("duplicate-library", severity, paths[0], problem, fix, tuple(paths[1:]))


def _users_of(view: View, path: str) -> str:
    elf = view.binaries[path].elf
    found = view.loader.find(elf.soname or posixpath.basename(path), elf.machine, view.loader.library_path)
    users = sorted({link.user for link in view.all_links if link.provider == path})
    used_by = ["the loader's default search"] if found and view.tree.resolve(found) == path else []
    return " and ".join(used_by + [posixpath.basename(user) + and_more(users) for user in users[:1]])


def _file_conflicts(view: View) -> Iterator[Finding]:
    """Yield a finding for each pair of packages that install different content at one path.

    A conda package and the Python distribution inside it list the same files, so they count as one package.
    """
    claimed: dict[str, tuple[InstalledPackage, str]] = {}
    conflicts: dict[tuple[InstalledPackage, InstalledPackage], list[str]] = {}
    for package in view.packages:
        if package.manager != "conda" and not view.is_pips(package):
            continue
        for path, digest in package.files.items():
            other, theirs = claimed.setdefault(path, (package, digest))
            is_unhashed = other is not package and not (digest and theirs) and _may_differ(view, path)
            if is_unhashed or (digest and theirs and digest != theirs):
                conflicts.setdefault((other, package), []).append(path)
    for (first, second), paths in conflicts.items():
        code = sorted(path for path in paths if _CODE.search(path) and not _STRAY.search(path))
        path, *others = code + sorted(set(paths) - set(code))
        how = "with different contents" if first.files[path] and second.files[path] else "and have no hashes to compare"
        problem = (
            f"{first} ({first.manager}) and {second} ({second.manager}) both install it{and_more(paths)}, {how}"
            ": one runs with the other's files, and removing either breaks both"
        )
        fix = "install only one of them; `pip_exclude` leaves a wheel out"
        yield Finding("file-conflict", "warning" if code else "note", path, problem, fix, tuple(others))


def _may_differ(view: View, path: str) -> bool:
    """Return whether two packages' copies of a file may differ.

    Copies in different layers can be compared roughly, but a single layer keeps only the last copy.
    """
    copies = [scan[path] for scan in view.scans if path in scan]
    return len({(copy.size, copy.target, copy.binary and copy.binary.checksum) for copy in copies}) > 1 or (
        len(copies) == 1 and bool(copies[0].size) and not path.endswith("/__init__.py")
    )
