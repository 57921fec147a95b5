"""What is worth remembering of a file, judged by its own name and bytes alone, since layers are scanned alone."""

import base64
import csv
import json
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from email.parser import HeaderParser
from typing import Literal

from envkiln.audit.binary import Binary

LARGEST_RECORD = 32 << 20
LARGEST_KEY_FILE = 32 << 10

_PRIVATE_KEY = re.compile(
    rb"-----BEGIN (?:RSA |DSA |EC |OPENSSH |PGP )?PRIVATE KEY(?: BLOCK)?-----(?:\s|\\n)++"
    rb"(?:[\w-]++: [^\n]*+\s++){0,4}[A-Za-z0-9+/=]{40}"
)
_LOADER_CACHE = b"glibc-ld.so.cache1.1"


@dataclass(frozen=True, slots=True)
class Record:
    """What a package manager wrote down, or a part of it."""

    name: str = ""
    version: str = ""
    requires: tuple[str, ...] = ()
    files: dict[str, str] = field(default_factory=dict)
    """The start of each file's SHA-256, or nothing. Paths are as the record spells them."""


@dataclass(frozen=True, slots=True)
class File:
    kind: Literal["file", "folder", "link", "hard link"] = "file"
    size: int = 0
    is_executable: bool = False
    target: str = ""
    binary: Binary | None = None
    damage: str = ""
    record: Record | None = None
    text: str = ""
    has_private_key: bool = False


def has_private_key(data: bytes) -> bool:
    return b"PRIVATE KEY" in data and bool(_PRIVATE_KEY.search(data))


def parser_for(path: str) -> Callable[[bytes], File] | None:
    """A parser gives a file that says nothing when it can make no sense of the bytes."""
    if match := _KNOWN.search(path):
        return list(_PARSERS.values())[(match.lastindex or 1) - 1]
    return None


def _text(data: bytes) -> File:
    return File(size=len(data), text=data[: 64 << 10].decode(errors="replace"))


def _metadata(data: bytes) -> File:
    head = re.split(rb"\r?\n\r?\n", data, maxsplit=1)[0].decode(errors="replace")
    headers = HeaderParser().parsestr(head)
    requires = tuple(str(each) for each in headers.get_all("Requires-Dist", ()))
    name, version = (str(headers.get(key, "")).strip() for key in ("Name", "Version"))
    return File(size=len(data), record=Record(name, version, requires))


def _wheel_record(data: bytes) -> File:
    files = {}
    with suppress(csv.Error):
        for row in csv.reader(data.decode(errors="replace").splitlines()):
            if len(row) > 1 and not row[0].endswith(".pyc"):
                hashed = re.match(r"sha256=([A-Za-z0-9_-]{8})", row[1])
                files[row[0]] = base64.urlsafe_b64decode(hashed[1]).hex() if hashed else ""
    return File(size=len(data), record=Record(files=files))


def _conda_record(data: bytes) -> File:
    try:
        record = json.loads(data.decode(errors="replace"))
        paths = record.get("paths_data", {}).get("paths", ())
        hashes = {each["_path"]: str(each.get("sha256_in_prefix") or each.get("sha256") or "")[:12] for each in paths}
        files = {
            _plain(path): _plain(hashes.get(path, "")) for path in record.get("files", ()) if not path.endswith(".pyc")
        }
        return File(size=len(data), record=Record(_plain(record["name"]), _plain(record["version"]), files=files))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return File(size=len(data))


def _plain(text: str) -> str:
    return text.encode(errors="replace").decode()


def _dpkg_list(data: bytes) -> File:
    return File(size=len(data), record=Record(files=dict.fromkeys(data.decode(errors="replace").splitlines(), "")))


def _loader_cache(data: bytes) -> File:
    """As lines of a name, a tab and a path, in the loader's order."""
    start, lines = data.find(_LOADER_CACHE), []
    if 0 <= start <= len(data) - 48:
        (count,) = struct.unpack_from("<I", data, start + len(_LOADER_CACHE))
        count = min(count, (len(data) - start - 48) // 24, 1 << 16)
        for offsets in struct.iter_unpack("<4xII12x", data[start + 48 : start + 48 + 24 * count]):
            lines.append(b"\t".join(data[start + at : start + at + 512].partition(b"\0")[0] for at in offsets))
    return File(size=len(data), text=b"\n".join(lines).decode(errors="replace"))


_PARSERS: dict[str, Callable[[bytes], File]] = {
    r"\.dist-info/METADATA|\.egg-info(?:/PKG-INFO)?|\.egg/EGG-INFO/PKG-INFO": _metadata,
    r"\.dist-info/RECORD": _wheel_record,
    r"/conda-meta/[^/]+\.json": _conda_record,
    r"^/var/lib/dpkg/info/[^/]+\.list": _dpkg_list,
    r"^/etc/ld\.so\.cache": _loader_cache,
    r"/torch/version\.py|/tensorflow/python/platform/build_info\.py|/pyvenv\.cfg": _text,
}
_KNOWN = re.compile("|".join(f"({pattern})$" for pattern in _PARSERS))
