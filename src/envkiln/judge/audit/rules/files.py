"""Finds unusable files: damaged binaries, symlink loops, and binaries for another architecture."""

import posixpath
import re
from collections.abc import Iterator

from envkiln.base.formatting import and_more
from envkiln.image.elf import PROCESSORS
from envkiln.judge.audit.evidence.known import is_dormant
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import SEVERITIES, Finding, Severity

IDS = ("damaged-elf", "symlink-loop", "wrong-architecture")

_RUNS_TOO = {"amd64": "386", "arm64": "arm"}
_NAMES_A_PROCESSOR = re.compile(r"aarch64|arm|sbsa|x86|amd64|x64|i[36]86|ppc|s390|riscv|mips", re.I)


def findings(view: View) -> Iterator[Finding]:
    yield from _damaged_binaries(view)
    yield from _link_loops(view)
    yield from _wrong_architecture(view)


def _damaged_binaries(view: View) -> Iterator[Finding]:
    fix = "download or copy it again, and check its checksum"
    for path, file in view.tree.files.items():
        if file.binary and not file.binary.has_its_end and not is_dormant(path):
            problem = "it is truncated: it can still be loaded, but linking against it will fail"
            yield Finding("damaged-elf", _severity_if_unused(view, path), path, problem, fix)
        elif file.damage and not is_dormant(path):
            is_used = view.role(path) != "other" or any(link.provider == path for link in view.all_links)
            severity = "error" if is_used else _severity_if_unused(view, path)
            problem = f"it {file.damage}: loading it will fail or crash"
            yield Finding("damaged-elf", severity, path, problem, fix)


def _link_loops(view: View) -> Iterator[Finding]:
    for path, file in view.tree.files.items():
        if file.kind == "link" and view.tree.is_loop(path) and not is_dormant(path):
            problem = f"it links to {file.target}, which forms a loop: opening it will fail"
            fix = "point it at the real file; the usual cause is `ln -sf NAME DIR/` with a relative NAME"
            yield Finding("symlink-loop", "warning", path, problem, fix)


def _wrong_architecture(view: View) -> Iterator[Finding]:
    """Yield one finding for each package or folder that has binaries for another architecture."""
    ours = view.image.architecture
    groups: dict[tuple[str, str], dict[str, Severity]] = {}
    for path, file in view.tree.files.items():
        theirs = PROCESSORS[file.binary.elf.machine] if file.binary else ours
        if theirs in (ours, _RUNS_TOO.get(ours)) or is_dormant(path):
            continue
        is_used = view.role(path) != "other"
        # A package that supports several processors names each one in the path, so skip such files unless they are
        # used.
        if is_used or not (view.of_package(path) and _NAMES_A_PROCESSOR.search(path)):
            group = groups.setdefault((theirs, view.of_package(path) or posixpath.dirname(path)), {})
            group[path] = "error" if is_used else _severity_if_unused(view, path)
    for (theirs, _), severities in groups.items():
        path, *others = paths = sorted(severities, key=lambda binary: SEVERITIES.index(severities[binary]))
        problem = (
            f"it{view.of_package(path)} is for {theirs}{and_more(paths)}, and the image is for {ours}: "
            "it can't run or be loaded"
        )
        yield Finding("wrong-architecture", severities[path], path, problem, f"use its build for {ours}", tuple(others))


def _severity_if_unused(view: View, path: str) -> Severity:
    """Return the severity for a broken file that nothing uses.

    In a package it is only a note, since it is often test data.
    """
    return "note" if view.of_package(path) else "warning"
