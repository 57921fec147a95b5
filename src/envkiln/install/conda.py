"""Installs a conda package into a tree, as CEP 34 and conda's own linker describe it."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from installer.scripts import Script

from envkiln.base.archives.bzip2 import FEWEST_THREADS
from envkiln.base.archives.conda import open_conda
from envkiln.base.archives.entry import FOLDER, BadArchive, Tree, file, inside
from envkiln.base.archives.hashing import sha256_of
from envkiln.base.archives.spool import Spool
from envkiln.base.archives.trees import normalized
from envkiln.install.relocation import relocated
from envkiln.model.editions import Edition
from envkiln.model.lock import CondaPackage
from envkiln.model.paths import PythonPaths

ListedHashes = dict[object, str]
"""A map from a file's content object (`Entry.data`) to its SHA-256."""


def installed_conda(
    archive: Path,
    package: CondaPackage,
    prefix: str,
    python: PythonPaths | None,
    spool: Spool,
    threads: int = FEWEST_THREADS,
) -> Tree:
    """Return the files that a conda package installs, with paths relative to the prefix.

    The package's own bytecode is left out, because its timestamps don't match those of our files.
    """
    members = normalized(open_conda(archive, package.file, spool, threads))
    tree: Tree = {}
    try:
        for listed in listed_paths(members):
            if "/__pycache__/" not in (path := inside(listed["_path"])):
                entry = FOLDER if listed["path_type"] == "directory" else members[path]
                if listed.get("prefix_placeholder") and entry.kind == "file":
                    entry = relocated(entry, listed["prefix_placeholder"], prefix, listed.get("file_mode"))
                tree[path] = entry
    except KeyError as error:
        raise lacking(error) from None
    if package.noarch == "python" and python:
        tree = {for_python(path, python): entry for path, entry in tree.items()} | entry_points(members, python)
    return normalized(tree)


def listed_paths(members: Tree) -> list[dict[str, Any]]:
    return list(_document(members, "info/paths.json")["paths"])


def lacking(error: KeyError) -> BadArchive:
    return BadArchive(f"lacks {error}, which every conda package needs or which its own list of files names")


def file_hashes(tree: Tree, listed: ListedHashes) -> dict[str, str]:
    """Return the SHA-256 of each file in `tree`, by path. Only files whose hash isn't in `listed` are read."""
    return {path: listed.get(entry.data) or sha256_of(entry) for path, entry in tree.items() if entry.kind == "file"}


def conda_record(
    package: CondaPackage, edition: Edition, channel_url: str, tree: Tree, hashes: Mapping[str, str]
) -> Tree:
    """Return the JSON file in conda-meta that tells conda that the package is installed."""
    channel = channel_url + package.subdir
    kinds = {"file": "hardlink", "link": "softlink"}
    paths = [
        {"_path": path, "path_type": kinds[entry.kind]} | ({"sha256_in_prefix": hashes[path]} if path in hashes else {})
        for path, entry in sorted(tree.items())
        if entry.kind in kinds
    ]
    record = package.model_dump(include=set(edition.makers.conda_record_fields), exclude_none=True) | {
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


def for_python(path: str, python: PythonPaths) -> str:
    """Return the install path, relative to the prefix, of a file from a `noarch: python` package."""
    top, slash, rest = path.partition("/")
    return {"site-packages": python.site_packages, "python-scripts": "bin"}.get(top, top) + slash + rest


def entry_points(members: Tree, python: PythonPaths) -> Tree:
    scripts: Tree = {}
    noarch = _document(members, "info/link.json").get("noarch", {}) if "info/link.json" in members else {}
    for entry_point in noarch.get("entry_points", []):
        name, module, function = (part.strip() for part in re.split("[=:]", entry_point.partition("[")[0], maxsplit=2))
        _, script = Script(name, module, function, "console").generate(python.interpreter, "posix")
        scripts[inside(f"bin/{name}")] = file(script, executable=True)
    return scripts
