"""PEP 751's lock file.

Installers don't resolve it, so it also lists dependencies that only the indexes' wheels have.
"""

import json
from collections.abc import Iterator, Mapping

from envkiln.ship.lock_export.context import LockExport, relative_path
from envkiln.ship.lock_export.distributions import DirectRelease, python_distributions
from envkiln.ship.lock_export.releases import IndexRelease
from envkiln.ship.lock_export.systems import marker_for
from envkiln.store.fetch.simple_index import ListedFile

FILE = "pylock.toml"
NAME_PATTERN = r"pylock\.([^.]+\.)?toml"

_Fields = Mapping[str, object]


def text(export: LockExport) -> str:
    found = python_distributions(export)
    on_linux = [str(release) for release in found.added if "linux" in release.systems]
    export.warn_of(on_linux, "added, since the indexes' wheels need them although the image doesn't")
    packages = [_indexed(export, release) for release in (*found.indexed, *found.added)]
    packages += (_direct(export, release) for release in found.direct)
    head = {"lock-version": "1.0", "requires-python": f"=={export.cell.python_series}.*", "created-by": "envkiln"}
    lines = [f"# {export.title}", "# Install it with: uv pip install -r FILE", *_pairs(head)]
    for package in sorted(packages, key=lambda package: str(package["name"])):
        lines += ["", "[[packages]]", *_pairs(package)]
    return "".join(f"{line}\n" for line in (lines if packages else [*lines, "packages = []"]))


def _indexed(export: LockExport, release: IndexRelease) -> _Fields:
    def described(file: ListedFile) -> _Fields:
        return {"name": file.name, **_place(export, file.url), "hashes": {"sha256": file.hashes["sha256"]}}

    wheels = sorted((file for file in release.files if file.name.endswith(".whl")), key=lambda file: file.name)
    return {
        "name": release.name,
        "version": str(release.version),
        "marker": marker_for(release.systems),
        "sdist": next((described(file) for file in release.files if file not in wheels), None),
        "wheels": [*map(described, wheels)],
    }


def _direct(export: LockExport, release: DirectRelease) -> _Fields:
    direct = release.direct
    named = {"name": release.name, "marker": marker_for(release.systems)}
    inside = {"subdirectory": direct.subdirectory}
    # PEP 751 forbids a version for a repository or a folder.
    if direct.kind == "git":
        ref = {"requested-revision": None if direct.ref == "HEAD" else direct.ref, "commit-id": release.commit}
        return named | {"vcs": {"type": "git", "url": export.public(release.address), **ref, **inside}}
    place = _place(export, release.address)
    if direct.kind == "folder":
        return named | {"directory": {**place, "editable": direct.is_editable, **inside}}
    archive = {**place, "hashes": {"sha256": release.sha256}, **inside}
    return named | {"version": release.version if direct.is_wheel else None, "archive": archive}


def _place(export: LockExport, address: str) -> _Fields:
    path = relative_path(address, export.folder)
    return {"path": path} if path else {"url": export.public(address)}


def _pairs(fields: _Fields) -> Iterator[str]:
    return (f"{key} = {_toml(value)}" for key, value in fields.items() if value)


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, list):
        return "[\n" + "".join(f"    {_toml(item)},\n" for item in value) + "]"
    return json.dumps(value, ensure_ascii=False)
