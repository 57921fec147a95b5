"""The facts that the audit records about a file.

Each layer is scanned separately, so the facts depend only on the file's own name and bytes.
"""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from envkiln.cuda.installed import BUILD_RECORDS
from envkiln.image.binary import Binary
from envkiln.image.embedded import Embedded, in_npm_manifest, is_npm_manifest
from envkiln.image.records import Records, debian_licences, record_parser
from envkiln.judge.secrets.detector import Secret

LARGEST_RECORD = 32 << 20
_KEPT_AS_TEXT = (*BUILD_RECORDS, "/pyvenv.cfg", "/etc/passwd", "/etc/group", "/etc/ld.so.preload", "/os-release")
_IMPORT = re.compile(rb"\n((?:from [\w.]+ import (?:\([^)]*\)|.*))|import .*)")
_DOCSTRING = re.compile(rb'"""[^"]*(?:"(?!"")[^"]*)*"""')
_GUARDED = re.compile(rb"try:\s*\n((?:[ \t]+(?:from|import) .*\n)+)(?:.*\n){0,3}?[ \t]*except.*\n((?:.*\n?){0,3})")
_MODULE_HEAD = 32 << 10
_OLD_PROTOBUF = re.compile(rb"_descriptor\.(Field|EnumValue)Descriptor\(")
_LOADER_CACHE = b"glibc-ld.so.cache1.1"


@dataclass(frozen=True, slots=True)
class ScannedFile:
    kind: Literal["file", "folder", "link", "hard link"] = "file"
    size: int = 0
    is_executable: bool = False
    target: str = ""
    binary: Binary | None = None
    damage: str = ""
    records: Records = ()
    text: str = ""
    secrets: tuple[Secret, ...] = ()
    shebang: str = ""
    """The first line of an executable script, after the `#!`."""
    imports: str = ""
    """The unindented import statements of a module in site-packages. Importing the module always runs them."""
    tried: str = ""
    """The names that a module in site-packages imports inside a `try`, and can do without."""
    is_old_protobuf: bool = False
    """True if protoc older than 3.19 generated the file."""
    embedded: tuple[Embedded, ...] = ()
    licences: tuple[str, ...] = ()
    """The licences that the file names, if it is a Debian package's copyright file."""


def plain_file(path: str, size: int, start: bytes, *, is_executable: bool) -> ScannedFile:
    """Return the facts about a file that is neither an ELF binary nor package metadata."""
    is_module = path.endswith(".py") and "-packages/" in path
    code = _DOCSTRING.sub(b"", start[:_MODULE_HEAD]) if is_module else b""
    imports = b"\n".join(_IMPORT.findall(b"\n" + code))
    shebang = start[2:256].partition(b"\n")[0] if is_executable and start.startswith(b"#!") else b""
    return ScannedFile(
        size=size,
        is_executable=is_executable,
        shebang=shebang.decode(errors="replace"),
        imports=imports.decode(errors="replace"),
        tried=" ".join(tried_names(code)),
        is_old_protobuf=path.endswith("_pb2.py") and bool(_OLD_PROTOBUF.search(start)) and b"_builder." not in start,
    )


def tried_names(code: bytes) -> list[str]:
    statements = (imports for imports, otherwise in _GUARDED.findall(code) if b"raise" not in otherwise)
    return sorted(
        {name.decode() for text in statements for name in re.findall(rb"\w+", text)} - {"from", "import", "as"}
    )


def parser_for(path: str) -> Callable[[bytes], ScannedFile] | None:
    """Return the parser for the file at `path`, or None if it needs none.

    Given malformed bytes, a parser returns a `ScannedFile` with no facts.
    """
    if parse := record_parser(path):
        return lambda data: ScannedFile(size=len(data), records=parse(data))
    if is_npm_manifest(path):
        return lambda data: ScannedFile(size=len(data), embedded=in_npm_manifest(data))
    if path.startswith("/usr/share/") and path.endswith("/copyright"):
        return lambda data: ScannedFile(size=len(data), licences=tuple(debian_licences(data.decode(errors="replace"))))
    if path == "/etc/ld.so.cache":
        return _loader_cache
    return _text if path.endswith(_KEPT_AS_TEXT) else None


def _text(data: bytes) -> ScannedFile:
    return ScannedFile(size=len(data), text=data[: 1 << 20].decode(errors="replace"))


def _loader_cache(data: bytes) -> ScannedFile:
    """Parse ld.so.cache into text: one line of name, tab and path for each library, in the loader's order."""
    start, lines = data.find(_LOADER_CACHE), []
    if 0 <= start <= len(data) - 48:
        (count,) = struct.unpack_from("<I", data, start + len(_LOADER_CACHE))
        count = min(count, (len(data) - start - 48) // 24, 1 << 16)
        for offsets in struct.iter_unpack("<4xII12x", data[start + 48 : start + 48 + 24 * count]):
            lines.append(b"\t".join(data[start + at : start + at + 512].partition(b"\0")[0] for at in offsets))
    return ScannedFile(size=len(data), text=b"\n".join(lines).decode(errors="replace"))
