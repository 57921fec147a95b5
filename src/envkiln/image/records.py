"""Parses the metadata of installed packages: conda-meta, .dist-info and dpkg's database. Paths are absolute."""

import base64
import csv
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from email.parser import HeaderParser

_LONGEST_LICENCE_NAME = 80


@dataclass(frozen=True, slots=True)
class PackageRecord:
    """A package manager's record of an installed package. One file may provide only some of the fields."""

    name: str = ""
    version: str = ""
    requires: tuple[str, ...] = ()
    files: dict[str, str] = field(default_factory=dict)
    """The package's files, as the record spells their paths, each with the start of its SHA-256 or ""."""
    licences: tuple[str, ...] = ()
    architecture: str = ""
    source: str = ""
    """The Debian source package, as NAME or NAME@VERSION. Security advisories refer to it."""
    channel: str = ""
    maintainer: str = ""


Records = tuple[PackageRecord, ...]


def record_parser(path: str) -> Callable[[bytes], Records] | None:
    """Return the parser for a package metadata file, such as conda-meta/*.json, or None for any other path.

    A parser returns () for a file that it can't understand.
    """
    match = _ANY_RECORD.search(path)
    return list(_PARSERS.values())[(match.lastindex or 1) - 1] if match else None


def python_metadata(data: bytes) -> Records:
    head = re.split(rb"\r?\n\r?\n", data, maxsplit=1)[0].decode(errors="replace")
    headers = HeaderParser().parsestr(head)
    name, version = (str(headers.get(key, "")).strip() for key in ("Name", "Version"))
    requires = tuple(map(str, headers.get_all("Requires-Dist", ())))
    return (PackageRecord(name, version, requires, licences=tuple(_python_licences(headers))),)


def _python_licences(record: Message) -> list[str]:
    """Return a distribution's licence names.

    Use its classifiers if `License` is empty or has the licence's full text.
    """
    declared = (record["License-Expression"] or record["License"] or "").strip()
    is_a_name = "\n" not in declared and len(declared) <= _LONGEST_LICENCE_NAME and declared not in ("", "UNKNOWN")
    if record["License-Expression"] or is_a_name:
        return [declared]
    classes = (classifier for classifier in record.get_all("Classifier", []) if classifier.startswith("License ::"))
    return sorted({classifier.rpartition("::")[2].strip() for classifier in classes} - {"OSI Approved"})


def debian_licences(copyright: str) -> list[str]:
    """Return the licences in a Debian copyright file. In old free-form files, only common-licenses paths are found."""
    declared = re.findall(r"^License:[ \t]*(\S.*)", copyright, re.MULTILINE) if copyright.startswith("Format:") else []
    names = declared or re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", copyright)
    return sorted({name.strip() for name in names})


def _wheel_files(data: bytes) -> Records:
    files = {}
    with suppress(csv.Error):
        for row in csv.reader(data.decode(errors="replace").splitlines()):
            if len(row) > 1 and not row[0].endswith(".pyc"):
                hashed = re.match(r"sha256=([A-Za-z0-9_-]{8})", row[1])
                files[row[0]] = base64.urlsafe_b64decode(hashed[1]).hex() if hashed else ""
    return (PackageRecord(files=files),)


def _conda_record(data: bytes) -> Records:
    try:
        record = json.loads(data.decode(errors="replace"))
        paths = record.get("paths_data", {}).get("paths", ())
        hashes = {path["_path"]: str(path.get("sha256_in_prefix") or path.get("sha256") or "")[:12] for path in paths}
        files = {
            _plain(path): _plain(hashes.get(path, "")) for path in record.get("files", ()) if not path.endswith(".pyc")
        }
        licences = (_plain(str(record["license"])),) if record.get("license") else ()
        name, version, channel = map(_plain, (record["name"], record["version"], str(record.get("channel") or "")))
        return (PackageRecord(name, version, files=files, licences=licences, channel=channel),)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ()


def _plain(text: str) -> str:
    return text.encode(errors="replace").decode()


def _dpkg_status(data: bytes) -> Records:
    stanzas = map(HeaderParser().parsestr, data.decode(errors="replace").split("\n\n"))
    return tuple(
        PackageRecord(
            stanza.get("Package", ""),
            stanza.get("Version", ""),
            architecture=stanza.get("Architecture", ""),
            source=re.sub(r" \((.*)\)", r"@\1", stanza.get("Source", "")),
            maintainer=stanza.get("Maintainer", ""),
        )
        for stanza in stanzas
        if stanza.get("Status", "").endswith(" installed")
    )


def _dpkg_files(data: bytes) -> Records:
    return (PackageRecord(files=dict.fromkeys(data.decode(errors="replace").splitlines(), "")),)


PYTHON_METADATA = r"\.dist-info/METADATA|\.egg-info(?:/PKG-INFO)?|\.egg/EGG-INFO/PKG-INFO"
DPKG_STATUS = "/var/lib/dpkg/status"
_PARSERS: dict[str, Callable[[bytes], Records]] = {
    PYTHON_METADATA: python_metadata,
    r"\.dist-info/RECORD": _wheel_files,
    r"/conda-meta/[^/]+\.json": _conda_record,
    f"^{DPKG_STATUS}": _dpkg_status,
    r"^/var/lib/dpkg/info/[^/]+\.list": _dpkg_files,
}
_ANY_RECORD = re.compile("|".join(f"({pattern})$" for pattern in _PARSERS))
