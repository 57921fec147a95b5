"""What an image's own records add to its lock: licences, vendored code, and a base image's packages."""

import json
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from envkiln.base.hashing import fingerprint
from envkiln.base.progress import Reporter
from envkiln.image.embedded import may_run
from envkiln.image.inventory import installed_packages
from envkiln.image.merged_tree import MergedTree
from envkiln.image.oci import Image
from envkiln.judge.audit.evidence.scanned_file import ScannedFile
from envkiln.judge.audit.store import scanned_files
from envkiln.store.cache import Cache

_FORMAT = 4
_Files = MergedTree[ScannedFile]


class Component(NamedTuple):
    kind: Literal["os", "deb", "conda", "pypi", "cargo", "golang", "npm"]
    name: str
    version: str
    licences: list[str]
    path: str
    """Of the record."""
    architecture: str = ""
    source: str = ""
    """Debian's source package as NAME or NAME@VERSION, by which advisories know it."""


def components_of(image: Image, cache: Cache, reporter: Reporter) -> list[Component]:
    def read() -> list[Component]:
        tree = scanned_files(image, cache, reporter)
        return sorted([*_system(tree), *_packages(tree), *_embedded(tree)])

    note = cache.ensure("notes", components_key(image), lambda to: to.write_text(json.dumps(read())))
    return [Component(*load) for load in json.loads(note.read_bytes())]


def components_key(image: Image) -> str:
    return f"installed-{fingerprint(_FORMAT, image.digest)}"


def _system(tree: _Files) -> Iterator[Component]:
    text = found.text if (found := tree.file("/etc/os-release")) else ""
    values = dict(re.findall(r'^(\w+)="?([^"\n]*)', text, re.MULTILINE))
    yield Component("os", values.get("ID", "linux"), values.get("VERSION_ID", ""), [], "etc/os-release")


def _packages(tree: _Files) -> Iterator[Component]:
    links = {path: tree.file(path) for path, file in tree.files.items() if file.kind == "link"}
    records = {path: file.records for path, file in (tree.files | links).items() if file and file.records}
    for package in installed_packages(records):
        record, path = package.record, package.record_path[1:]
        if package.manager == "dpkg":
            licences = list(found.licences) if (found := tree.file(f"/usr/share/doc/{record.name}/copyright")) else []
            yield Component("deb", record.name, record.version, licences, path, record.architecture, record.source)
        elif record.version:
            kind: Literal["conda", "pypi"] = "conda" if package.manager == "conda" else "pypi"
            yield Component(kind, record.name, record.version, list(record.licences), path)


def _embedded(tree: _Files) -> Iterator[Component]:
    for path, file in tree.files.items():
        linked = file.binary.embedded if file.binary and may_run(path, is_executable=file.is_executable) else ()
        yield from (Component(*package, [], path[1:]) for package in (*file.embedded, *linked))
