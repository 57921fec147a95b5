"""Installs a conda package into a tree, as CEP 34 and conda's own linker describe it."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from installer.scripts import Script

from envkiln.base.archives.conda import open_conda
from envkiln.base.archives.entry import FOLDER, BadArchive, Entry, Span, Tree, file, inside
from envkiln.base.archives.spool import Spool
from envkiln.base.archives.trees import normalized
from envkiln.model.lock import CondaPackage
from envkiln.model.paths import PythonPaths

_LONGEST_STRING = 1 << 20

ListedHashes = dict[bytes | Span, str]
"""By a file's content."""


def installed_conda(
    archive: Path, package: CondaPackage, prefix: str, python: PythonPaths | None, spool: Spool, threads: int = 1
) -> tuple[Tree, ListedHashes]:
    """Paths are relative to the prefix. The package's bytecode is left out: its dates are not ours."""
    members = normalized(open_conda(archive, package.file, spool, threads))
    tree: Tree = {}
    hashes: ListedHashes = {}
    try:
        for listed in _document(members, "info/paths.json")["paths"]:
            if "/__pycache__/" not in (path := inside(listed["_path"])):
                entry = FOLDER if listed["path_type"] == "directory" else members[path]
                if listed.get("prefix_placeholder") and entry.kind == "file":
                    entry = _relocated(entry, listed["prefix_placeholder"], prefix, listed.get("file_mode"))
                elif isinstance(sha256 := listed.get("sha256"), str):
                    hashes[entry.data] = sha256
                tree[path] = entry
    except KeyError as error:
        raise BadArchive(f"lacks {error}, which a conda package must have or its list of files names") from None
    return normalized(_for_python(tree, members, python) if package.noarch == "python" and python else tree), hashes


def file_hashes(tree: Tree, listed: ListedHashes) -> dict[str, str]:
    """Only the files that the package gives no hash for, or that were changed, are read."""

    def measured(entry: Entry) -> str:
        digest = hashlib.sha256()
        for chunk in entry.chunks():
            digest.update(chunk)
        return digest.hexdigest()

    return {path: listed.get(entry.data) or measured(entry) for path, entry in tree.items() if entry.kind == "file"}


def conda_record(package: CondaPackage, channel_url: str, tree: Tree, hashes: Mapping[str, str]) -> Tree:
    """The file in conda-meta by which conda knows an installed package."""
    channel = channel_url + package.subdir
    kinds = {"file": "hardlink", "link": "softlink"}
    paths = [
        {"_path": path, "path_type": kinds[entry.kind]} | ({"sha256_in_prefix": hashes[path]} if path in hashes else {})
        for path, entry in sorted(tree.items())
        if entry.kind in kinds
    ]
    record = package.model_dump(exclude={"suffix", "site_packages"}, exclude_none=True) | {
        "channel": channel,
        "fn": package.file,
        "url": f"{channel}/{package.file}",
        "files": [path["_path"] for path in paths],
        "paths_data": {"paths_version": 1, "paths": paths},
    }
    if package.site_packages:
        record["python_site_packages_path"] = package.site_packages
    return {f"conda-meta/{package.stem}.json": file(json.dumps(record, sort_keys=True).encode())}


def _document(members: Tree, path: str) -> Any:
    try:
        return json.loads(members[path].read())
    except ValueError:
        raise BadArchive(f"has a damaged {path}") from None


def _for_python(tree: Tree, members: Tree, python: PythonPaths) -> Tree:
    places = {"site-packages": python.site_packages, "python-scripts": "bin"}
    moved: Tree = {}
    for path, entry in tree.items():
        top, slash, rest = path.partition("/")
        moved[places.get(top, top) + slash + rest] = entry
    noarch = _document(members, "info/link.json").get("noarch", {}) if "info/link.json" in members else {}
    for entry_point in noarch.get("entry_points", []):
        name, module, function = (part.strip() for part in re.split("[=:]", entry_point.partition("[")[0], maxsplit=2))
        _, script = Script(name, module, function, "console").generate(python.interpreter, "posix")
        moved[inside(f"bin/{name}")] = file(script, executable=True)
    return moved


def _relocated(entry: Entry, placeholder: str, prefix: str, mode: str | None) -> Entry:
    old, new = placeholder.encode(), prefix.encode()
    if mode != "binary":
        return file(entry.read().replace(old, new), executable=entry.mode & 0o100)
    if len(new) > len(old):
        raise BadArchive(f"can't be installed in a folder with a name as long as {prefix}")
    assert isinstance(entry.data, Span)
    _patch_strings(entry.data, old, new)
    return entry


def _patch_strings(span: Span, old: bytes, new: bytes) -> None:
    """In place, since these files reach gigabytes. C strings shrink, and NULs keep every offset."""
    assert isinstance(span.file, int)
    position, end = span.offset, span.offset + span.size
    while position < end:
        window = os.pread(span.file, min(2 * _LONGEST_STRING, end - position), position)
        done = 0
        while 0 <= (start := window.find(old, done)) < _LONGEST_STRING and (done := window.find(b"\0", start)) >= 0:
            os.pwrite(span.file, window[start:done].replace(old, new).ljust(done - start, b"\0"), position + start)
        position += max(done, _LONGEST_STRING)
