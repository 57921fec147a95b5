"""What an image's own records add to its lock: licences, vendored code, and a base image's packages."""

import json
import re
from collections.abc import Iterator
from email.message import Message
from email.parser import HeaderParser
from typing import Literal, NamedTuple

from envkiln.archives.entry import Tree
from envkiln.archives.trees import resolved
from envkiln.cache.store import Cache
from envkiln.hashing import fingerprint
from envkiln.oci.image import Image
from envkiln.progress import Reporter
from envkiln.publish.embedded import embedded_in
from envkiln.sandbox.container import image_root

_FORMAT = 3
_PYTHON_RECORD = re.compile(r".*(\.dist-info/METADATA|\.egg-info(/PKG-INFO)?)")
_CONDA_RECORD = re.compile(r".*/conda-meta/([^/]+)-([^/-]+)-[^/-]+\.json")
_LONGEST_LICENCE_NAME = 80


class Installed(NamedTuple):
    kind: Literal["os", "deb", "conda", "pypi", "cargo", "golang", "npm"]
    name: str
    version: str
    licences: list[str]
    path: str
    """Of the record."""
    architecture: str = ""
    source: str = ""
    """Debian's source package as NAME or NAME@VERSION, by which advisories know it."""


def installed_in(image: Image, cache: Cache, reporter: Reporter) -> list[Installed]:
    def read() -> list[Installed]:
        tree = image_root(image, cache, reporter).tree
        embedded = (Installed(*each, [], path) for path, each in embedded_in(tree))
        return sorted([*_system(tree), *_debian(tree), *_conda(tree), *_python(tree), *embedded])

    note = cache.ensure("notes", installed_key(image), lambda to: to.write_text(json.dumps(read())))
    return [Installed(*each) for each in json.loads(note.read_bytes())]


def installed_key(image: Image) -> str:
    return f"installed-{fingerprint(_FORMAT, image.digest)}"


def _system(tree: Tree) -> Iterator[Installed]:
    values = dict(re.findall(r'^(\w+)="?([^"\n]*)', _text("etc/os-release", tree), re.MULTILINE))
    yield Installed("os", values.get("ID", "linux"), values.get("VERSION_ID", ""), [], "etc/os-release")


def _debian(tree: Tree) -> Iterator[Installed]:
    status = "var/lib/dpkg/status"
    for record in map(HeaderParser().parsestr, _text(status, tree).split("\n\n")):
        if record.get("Status", "").endswith(" installed"):
            name, source = record["Package"], re.sub(r" \((.*)\)", r"@\1", record.get("Source", ""))
            licences = _debian_licences(_text(f"usr/share/doc/{name}/copyright", tree))
            yield Installed("deb", name, record["Version"], licences, status, record["Architecture"], source)


def _debian_licences(copyright: str) -> list[str]:
    """Older files are prose, of which only the pointers to Debian's common licences can be read."""
    declared = re.findall(r"^License:[ \t]*(\S.*)", copyright, re.MULTILINE) if copyright.startswith("Format:") else []
    names = declared or re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", copyright)
    return sorted({name.strip() for name in names})


def _conda(tree: Tree) -> Iterator[Installed]:
    for record in filter(None, map(_CONDA_RECORD.fullmatch, tree)):
        licences = re.findall(r'"license": *"([^"]+)"', _text(record[0], tree))
        yield Installed("conda", record[1], record[2], licences[:1], record[0])


def _python(tree: Tree) -> Iterator[Installed]:
    for path in filter(_PYTHON_RECORD.fullmatch, tree):
        record = HeaderParser().parsestr(_text(path, tree))
        if record["Name"] and record["Version"]:
            yield Installed("pypi", record["Name"].strip(), record["Version"].strip(), _python_licences(record), path)


def _python_licences(record: Message) -> list[str]:
    """`License` may hold a name, or the whole text."""
    declared = (record["License-Expression"] or record["License"] or "").strip()
    is_a_name = "\n" not in declared and len(declared) <= _LONGEST_LICENCE_NAME and declared not in ("", "UNKNOWN")
    if record["License-Expression"] or is_a_name:
        return [declared]
    classes = (each for each in record.get_all("Classifier", []) if each.startswith("License ::"))
    return sorted({each.rpartition("::")[2].strip() for each in classes} - {"OSI Approved"})


def _text(path: str, tree: Tree) -> str:
    entry = tree.get(resolved(path, tree))
    return entry.read().decode(errors="replace") if entry else ""
