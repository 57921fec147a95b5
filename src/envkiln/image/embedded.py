"""Finds the Rust crates, Go modules and npm packages that ride inside other packages and say so."""

import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from envkiln.base.archives.entry import Entry, Span, Tree
from envkiln.image.elf import BadElf, ElfReader

_LARGEST_RECORD = 8 << 20
_CARGO, _GO = ".dep-v0", ".go.buildinfo"


class Embedded(NamedTuple):
    kind: Literal["cargo", "golang", "npm"]
    name: str
    version: str


def embedded_in(tree: Tree) -> Iterator[tuple[str, Embedded]]:
    """Each with its file. A record that can't be read is no record: packages ship broken ones as test data."""
    for path, entry in tree.items():
        with suppress(BadElf, zlib.error, ValueError, KeyError, TypeError):
            if entry.kind == "file" and path.endswith("/package.json"):
                yield from ((path, package) for package in _npm(json.loads(entry.read())))
            elif entry.kind == "file" and (entry.mode & 0o100 or ".so" in path):
                yield from ((path, package) for package in _in_binary(entry))


def _npm(manifest: dict[str, object]) -> Iterator[Embedded]:
    name, version = manifest["name"], manifest["version"]
    if name and version and isinstance(name, str) and isinstance(version, str):
        yield Embedded("npm", name, version)


def _in_binary(entry: Entry) -> Iterator[Embedded]:
    def read(offset: int, size: int) -> bytes:
        data = entry.data
        if isinstance(data, bytes):
            return data[offset : offset + size]
        assert isinstance(data, Span)
        return b"".join(Span(data.file, size, data.offset + offset).chunks())

    sections = ElfReader(read, entry.size).sections()
    for name, parse in ((_CARGO, _crates), (_GO, _modules)):
        if (span := sections.get(name)) and span.stop <= min(entry.size, span.start + _LARGEST_RECORD):
            yield from parse(read(span.start, len(span)))


def _crates(section: bytes) -> Iterator[Embedded]:
    """As cargo-auditable records them. Those that only the build ran are not in the file."""
    for package in json.loads(zlib.decompressobj().decompress(section, _LARGEST_RECORD))["packages"]:
        if "kind" not in package or package["kind"] == "runtime":
            yield Embedded("cargo", str(package["name"]), str(package["version"]))


def _modules(section: bytes) -> Iterator[Embedded]:
    """Since Go 1.18 the section holds the text that `go version -m` prints."""
    text = section.decode(errors="replace")
    if release := re.search(r"go(1\.\d+(\.\d+)?)", text):
        yield Embedded("golang", "stdlib", release[1])
    for name, version in re.findall(r"^(?:mod|dep|=>)\t(\S+)\t(v\S+)(?!.*\n=>)", text, re.MULTILINE):
        yield Embedded("golang", name, version)
