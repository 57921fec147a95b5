"""Finds the Rust crates, Go modules and npm packages that are embedded in other packages and declare themselves."""

import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from envkiln.image.elf import BadElf, ElfReader

_LARGEST_RECORD = 8 << 20
_UNREADABLE = (BadElf, zlib.error, ValueError, KeyError, TypeError, RecursionError)
"""The errors that make us skip a file's list of embedded packages. Packages ship broken ones as test data."""
_CARGO, _GO = ".dep-v0", ".go.buildinfo"


class Embedded(NamedTuple):
    kind: Literal["cargo", "golang", "npm"]
    name: str
    version: str


def is_npm_manifest(path: str) -> bool:
    return path.endswith("/package.json")


def may_run(path: str, *, is_executable: bool) -> bool:
    return is_executable or ".so" in path


def in_npm_manifest(data: bytes) -> tuple[Embedded, ...]:
    with suppress(*_UNREADABLE):
        name, version = (manifest := json.loads(data))["name"], manifest["version"]
        if name and version and isinstance(name, str) and isinstance(version, str):
            return (Embedded("npm", *(text.encode(errors="replace").decode() for text in (name, version))),)
    return ()


def in_binary(read: Callable[[int, int], bytes], size: int) -> tuple[Embedded, ...]:
    """Return the Rust crates and Go modules that an ELF binary declares. `read` takes an offset and a size."""
    found: list[Embedded] = []
    with suppress(*_UNREADABLE):
        sections = ElfReader(read, size).sections()
        for name, parse in ((_CARGO, _crates), (_GO, _modules)):
            if (span := sections.get(name)) and span.stop <= min(size, span.start + _LARGEST_RECORD):
                found += parse(read(span.start, len(span)))
    return tuple(found)


def _crates(section: bytes) -> Iterator[Embedded]:
    """Yield the crates that cargo-auditable recorded, except build-time ones, whose code is not in the binary."""
    for package in json.loads(zlib.decompressobj().decompress(section, _LARGEST_RECORD))["packages"]:
        if "kind" not in package or package["kind"] == "runtime":
            yield Embedded("cargo", str(package["name"]), str(package["version"]))


def _modules(section: bytes) -> Iterator[Embedded]:
    """Yield the Go modules in a buildinfo section, which since Go 1.18 has the text that `go version -m` prints."""
    text = section.decode(errors="replace")
    if release := re.search(r"go(1\.\d+(\.\d+)?)", text):
        yield Embedded("golang", "stdlib", release[1])
    for name, version in re.findall(r"^(?:mod|dep|=>)\t(\S+)\t(v\S+)(?!.*\n=>)", text, re.MULTILINE):
        yield Embedded("golang", name, version)
