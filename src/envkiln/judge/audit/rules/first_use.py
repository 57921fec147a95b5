"""Finds packages that download data at first use, which fails without a network or a writable home."""

import re
from collections.abc import Iterator
from fnmatch import translate

from envkiln.base.globs import is_among
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding
from envkiln.spec.needs import Data

IDS = ("data-at-first-use",)


def findings(view: View) -> Iterator[Finding]:
    packages = {package.name: package for package in view.distributions}
    told = []
    for name, need in view.needs.of({name: package.version for name, package in packages.items()}):
        if not (data := need.data) or data in told or (need.only_for_gpus and not view.is_for_gpus):
            continue
        told.append(data)
        if any(is_among(package.name, data.packages) for package in view.packages):
            continue
        package = packages[name]
        fix = f"add {data.as_a_matrix_has_it(name)}" if view.is_ours else data.as_a_dockerfile_has_it(name)
        if not (found := _copy(view, data, ("/root", "/home/*"))):
            problem = f"{package} {need.why}, and the image has none: that fails with no network or no writable home"
            yield Finding(IDS[0], "warning", package.record_path, problem, fix, use=str(need.use or ""))
        elif not _copy(view, data, ()):
            problem = f"{package} {need.why}, and the image's copy is in one user's home: no other uid will find it"
            yield Finding(IDS[0], "note", found, problem, fix, use="any-uid")


def _copy(view: View, data: Data, homes: tuple[str, ...]) -> str | None:
    """Return the path of a file which shows that the image already has `data`, or None if it has none.

    `data` is something that a package would download at first use. For a location that starts with `~`, search the
    folders in `homes`, and also $HOME if the image sets it.
    """
    globs: list[str] = []
    for place in data.found_at:
        start, _, rest = place.partition("/")
        variable = "HOME" if start == "~" else start[1:] if start.startswith("$") else None
        folders = [*filter(None, view.env.get(variable, "").split(":"))] if variable else [start]
        folders = [view.tree.resolve(folder) or folder for folder in folders] if variable else folders
        globs += (f"{folder.rstrip('/')}/{rest}" for folder in (*folders, *(homes if start == "~" else ())))
    pattern = re.compile("|".join(map(translate, globs)))
    files = (path for path, file in view.tree.files.items() if file.kind != "folder")
    return next(filter(pattern.match, files), None) if globs else None
