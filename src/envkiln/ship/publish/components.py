"""What an image's own records add to its lock: licences, vendored code, and a base image's packages."""

import json
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from envkiln.base.archives.entry import Tree
from envkiln.base.archives.trees import resolved
from envkiln.base.hashing import fingerprint
from envkiln.base.progress import Reporter
from envkiln.image.embedded import embedded_in
from envkiln.image.inventory import inventory_of
from envkiln.image.oci import Image
from envkiln.image.unpacked import image_root
from envkiln.store.cache import Cache

_FORMAT = 4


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
        tree = image_root(image, cache, reporter).tree
        embedded = (Component(*package, [], path) for path, package in embedded_in(tree))
        return sorted([*_system(tree), *_packages(tree), *embedded])

    note = cache.ensure("notes", components_key(image), lambda to: to.write_text(json.dumps(read())))
    return [Component(*load) for load in json.loads(note.read_bytes())]


def components_key(image: Image) -> str:
    return f"installed-{fingerprint(_FORMAT, image.digest)}"


def _system(tree: Tree) -> Iterator[Component]:
    values = dict(re.findall(r'^(\w+)="?([^"\n]*)', _text("etc/os-release", tree), re.MULTILINE))
    yield Component("os", values.get("ID", "linux"), values.get("VERSION_ID", ""), [], "etc/os-release")


def _debian_licences(copyright: str) -> list[str]:
    """Older files are prose, of which only the pointers to Debian's common licences can be read."""
    declared = re.findall(r"^License:[ \t]*(\S.*)", copyright, re.MULTILINE) if copyright.startswith("Format:") else []
    names = declared or re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", copyright)
    return sorted({name.strip() for name in names})


def _packages(tree: Tree) -> Iterator[Component]:
    for package in inventory_of(tree):
        record, path = package.record, package.record_path[1:]
        if package.manager == "dpkg":
            licences = _debian_licences(_text(f"usr/share/doc/{record.name}/copyright", tree))
            yield Component("deb", record.name, record.version, licences, path, record.architecture, record.source)
        elif record.version:
            kind: Literal["conda", "pypi"] = "conda" if package.manager == "conda" else "pypi"
            yield Component(kind, record.name, record.version, list(record.licences), path)


def _text(path: str, tree: Tree) -> str:
    entry = tree.get(resolved(path, tree))
    return entry.read().decode(errors="replace") if entry else ""
