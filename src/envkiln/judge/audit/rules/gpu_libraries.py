"""Finds GPU code that loads but fails at its first call, because a library that it opens by name is missing."""

import posixpath
from collections.abc import Iterator

from envkiln.base.formatting import and_more
from envkiln.base.versions import major
from envkiln.judge.audit.evidence.opened import Unopened, unopened_libraries
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import SEVERITIES, Finding

IDS = ("missing-gpu-library",)

_EFFECTS = {
    "error": "it will load, and fail at its first use of a GPU",
    "warning": "the features that use that library may fail",
    "note": "only some uses need it",
}


def findings(view: View) -> Iterator[Finding]:
    causes: dict[tuple[str, int], list[Unopened]] = {}
    for one in sorted(unopened_libraries(view), key=lambda one: SEVERITIES.index(one.severity)):
        causes.setdefault((one.soname.library.title, one.soname.major), []).append(one)
    for first, *others in causes.values():
        paths = list(dict.fromkeys(one.path for one in (first, *others)))
        folder = posixpath.dirname(first.elsewhere or "")
        where = f"is in {folder}, where the loader does not look" if folder else "is not in the image"
        problem = f"{first.user} opens {first.soname.text}, which {where}: {_EFFECTS[first.severity]}{and_more(paths)}"
        yield Finding(IDS[0], first.severity, first.path, problem, _fix(view, first, folder), tuple(paths[1:]))


def _fix(view: View, one: Unopened, folder: str) -> str:
    library, version = one.soname.library, one.soname.major
    if folder and folder not in (f"{prefix}/lib" for prefix in view.conda_prefixes):
        return view.fix(f"prepend: {{LD_LIBRARY_PATH: [{folder}]}}", f"put {folder} on LD_LIBRARY_PATH")
    install = f"install {library.title} {version} where the loader looks"
    if view.cuda and one.cuda and one.cuda > major(view.cuda):
        return f"use a build of it for the image's CUDA, or make this an image for CUDA {one.cuda}, with `cuda:`"
    if library.optional:
        return view.fix(f"conda: [{library.conda}]", install)
    again = "run `envkiln lock --upgrade --update`, which adds it to a cell that has `cuda`"
    return again if view.is_ours else install
