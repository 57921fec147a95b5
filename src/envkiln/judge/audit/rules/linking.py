"""Finds files that the dynamic loader will refuse. Files that fail for the same cause share one finding."""

import posixpath
import re
from collections.abc import Iterator

from envkiln.base.formatting import and_more
from envkiln.cuda.packages import library_cuda_major
from envkiln.judge.audit.evidence.failures import LoadFailure
from envkiln.judge.audit.evidence.loader import Link
from envkiln.judge.audit.evidence.loading import loading_of
from envkiln.judge.audit.evidence.view import View
from envkiln.model.facts import debian_package_of
from envkiln.model.findings import SEVERITIES, Finding, Severity

_ID_OF = {
    "library": "missing-library",
    "version": "missing-symbol-version",
    "symbol": "undefined-symbol",
    "call": "undefined-symbol",
    "stack": "executable-stack",
}
IDS = tuple(set(_ID_OF.values()))

_OLD_STRING, _NEW_STRING = re.compile(r"_Z.*(?:[RKPE]|\d[A-Za-z_]+)Ss"), "St7__cxx11"
_LONGEST_SYMBOL = 120


def findings(view: View) -> Iterator[Finding]:
    loading = loading_of(view)
    causes: dict[tuple[str, str], dict[str, LoadFailure]] = {}
    for path, failures in loading.failures.items():
        for failure in failures:
            causes.setdefault((failure.kind, _cause(view, failure)), {}).setdefault(path, failure)
    for (kind, _), failing in causes.items():
        severities = {path: _severity(view, path, kind) for path in failing}
        paths = sorted(failing, key=lambda path: (SEVERITIES.index(severities[path]), failing[path].user != path, path))
        path, *others = paths
        cause, fix = _EXPLAINERS[kind](view, failure := failing[path])
        through = "" if failure.user == path else f", through {failure.user},"
        subject = posixpath.basename(path) + view.of_package(path)
        problem = f"{subject} needs{through} {cause}: {_effect(view, path, kind)}{and_more(paths)}"
        yield Finding(_ID_OF[kind], severities[path], path, problem, fix, tuple(others))


def _cause(view: View, failure: LoadFailure) -> str:
    return failure.provider or failure.name or view.of_package(failure.user) or failure.user


def _severity(view: View, path: str, kind: str) -> Severity:
    return "warning" if kind == "call" else loading_of(view).importance.severity(path)


def _library(view: View, failure: LoadFailure) -> tuple[str, str]:
    name = failure.name
    if failure.provider:
        cause = f"{name}, and {failure.provider} is not a library: it may be empty, or a Git LFS pointer"
        return cause, "put the real file there"
    if elsewhere := view.by_name.get(name):
        folder = posixpath.dirname(elsewhere[0])
        fix = f"list {folder} in /etc/ld.so.conf.d and run ldconfig, or link with a run path"
        line = f"files: {{/etc/ld.so.conf.d/local.conf: {{text: {folder}}}}}"
        return f"{name}, which is in {folder}, where the loader does not look", view.fix(line, fix)
    fix = f"install the package that has {name}"
    if major := library_cuda_major(name):
        fix = f"use a build of it for the image's CUDA, or make this an image for CUDA {major}, with `cuda:`"
    elif package := debian_package_of(name):
        fix = f"{view.fix(f'apt: [{package}]', fix)}, if this Debian has that version of it"
    return f"{name}, which is not in the image", fix


def _version(view: View, failure: LoadFailure) -> tuple[str, str]:
    linker = loading_of(view).linker
    links = (Link(failure.user, failure.name, copy) for copy in view.by_name.get(failure.name, ()))
    better = next((link.provider for link in links if not linker.lacking_versions(link)), None)
    cause = f"version {', '.join(failure.missing[:3])} of {failure.name}, and {_taken(view, failure)}"
    return cause, _another_copy(view, failure, better)


def _symbol(view: View, failure: LoadFailure) -> tuple[str, str]:
    symbol, linker = failure.missing[0], loading_of(view).linker
    named = f"the symbol {symbol[:_LONGEST_SYMBOL]}" + (
        f" and {len(failure.missing) - 1} more" if failure.missing[1:] else ""
    )
    if failure.provider:
        better = next((copy for copy in view.by_name.get(failure.name, ()) if symbol in linker.offered_by(copy)), None)
        return f"{named} of {failure.name}, and {_taken(view, failure)}", _another_copy(view, failure, better)
    cause = f"{named}, which nothing in the image defines"
    if any(map(_OLD_STRING.match, failure.missing)):
        cause += "; it is compiled with C++'s old string ABI (_GLIBCXX_USE_CXX11_ABI=0)"
    elif any(_NEW_STRING in symbol for symbol in failure.missing):
        cause += "; it is compiled with C++'s new string ABI, or against another version of its libraries"
    owner = view.owner_of(failure.user)
    fix = "build it against the libraries that the image has"
    return cause, view.fix(f"pip: [--no-binary {owner.name}]", fix) if owner and view.is_pips(owner) else fix


def _stack(view: View, failure: LoadFailure) -> tuple[str, str]:
    fix = f"use a newer version, or run `patchelf --clear-execstack {failure.user}`"
    cause = f"an executable stack, which glibc {'.'.join(map(str, view.glibc))} refuses in `dlopen`"
    return cause, f"{fix}; or, in a matrix, write `os: debian-12`"


_EXPLAINERS = {"library": _library, "version": _version, "symbol": _symbol, "call": _symbol, "stack": _stack}


def _taken(view: View, failure: LoadFailure) -> str:
    return f"the loader takes {failure.provider}{view.of_package(failure.provider or '')}, which lacks it"


def _another_copy(view: View, failure: LoadFailure, better: str | None) -> str:
    if better:
        line = f"prepend: {{LD_LIBRARY_PATH: [{posixpath.dirname(better)}]}}"
        return f"make the loader use {better}, which has it (in a matrix: `{line}`)"
    fix = f"use a newer {failure.name}, or a build made against this one"
    owner = view.owner_of(failure.provider or "")
    if owner and owner.manager != "dpkg":
        return f"{fix} (in a matrix: `{owner.manager}: ['{owner.name}>{owner.version}']`)"
    return f"{fix} (in a matrix: a later `os`)"


def _effect(view: View, path: str, kind: str) -> str:
    if kind == "call":
        return "it will start, and crash when it calls that function"
    if loading_of(view).importance.is_the_gpu_code(path):
        return "it won't load, so its package can't use a GPU"
    effects = {"program": "it won't start", "extension": "importing it will fail"}
    return effects.get(view.role(path), "whatever uses it will fail to load it")
