"""Reads OSV's zips, keeping the part of each record that a scan needs."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from envkiln.base.errors import InputError
from envkiln.judge.scan.data.systems import UBUNTU, is_a_kernel


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class _Score(_Part):
    type: str
    score: str


class _Cve(_Part):
    id: str


class _CvesOfARelease(_Part):
    cves: tuple[_Cve, ...] = ()


class _Remarks(_Part):
    """The database-specific fields of a record.

    Each database has its own field for a rating: GitHub has `severity`, Debian has `urgency`, and Ubuntu's older
    records have `ubuntu_priority`.
    """

    severity: Any = None
    urgency: Any = None
    ubuntu_priority: Any = None
    cves_map: _CvesOfARelease | None = None
    """The CVEs of an Ubuntu notice that concern this package in this version of Ubuntu."""
    cwe_ids: Any = None
    last_known_affected_version_range: Any = None
    """The end of the affected range, such as "< 2.0" or "<= 1.9". GitHub sets it when it names no patched version."""


class _Project(_Part):
    ecosystem: str
    name: str


class _Range(_Part):
    type: str
    events: tuple[dict[str, str], ...]


class OsvAffected(_Part):
    package: _Project | None = None
    ranges: tuple[_Range, ...] = ()
    versions: tuple[str, ...] = ()
    severity: tuple[_Score, ...] = ()
    ecosystem_specific: _Remarks | None = None
    database_specific: _Remarks | None = None


class OsvRecord(_Part):
    id: Annotated[str, Field(min_length=1)]
    modified: datetime
    withdrawn: str = ""
    aliases: tuple[str, ...] = ()
    upstream: tuple[str, ...] = ()
    """The CVEs that a Linux distribution's record is about."""
    related: tuple[str, ...] = ()
    """Related ids. Older copies of Debian's bulletins name their CVEs here."""
    summary: str = ""
    details: str = ""
    severity: tuple[_Score, ...] = ()
    database_specific: _Remarks | None = None
    affected: tuple[OsvAffected, ...] = ()


def records_in(archive: Path, name: str) -> Iterator[OsvRecord]:
    """Yield the records in a zip, which messages call `name`.

    Raise for an unreadable record, since skipping it could hide a finding.
    """

    def damaged(cause: str) -> InputError:
        return InputError(f"{name} {cause}", hint="download it again; it is one of OSV's zips of JSON records")

    if not archive.stat().st_size:
        raise damaged("is empty")
    try:
        with zipfile.ZipFile(archive) as opened:
            if not (members := [member for member in opened.namelist() if _is_a_record(PurePosixPath(member))]):
                raise damaged("contains no advisories")
            for member in members:
                try:
                    record = OsvRecord.model_validate(_without_ubuntus_kernels(json.loads(opened.read(member))))
                    record.model_dump_json()  # This raises for a lone surrogate, which the index can't store.
                except ValidationError as error:
                    problem = error.errors()[0]
                    place = ".".join(map(str, problem["loc"])) or "its top"
                    raise damaged(f"has a damaged record, {member!r}, at {place}: {problem['msg']}") from None
                except (ValueError, RecursionError):
                    raise damaged(f"has a damaged record, {member!r}, which is not valid JSON") from None
                yield record
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise damaged(f"is damaged: {error}") from None


def _without_ubuntus_kernels(record: Any) -> Any:
    """Drop a record's entries for Ubuntu's kernels, which are most of its data and which no scan looks up.

    A malformed record comes back unchanged, so that the caller refuses it.
    """

    def is_needed(entry: Any) -> bool:
        package = entry["package"]
        return not (package["ecosystem"].startswith(UBUNTU) and is_a_kernel(package["name"], UBUNTU))

    with suppress(KeyError, TypeError, AttributeError):
        if isinstance(record["affected"], list):
            return record | {"affected": list(filter(is_needed, record["affected"]))}
    return record


def _is_a_record(member: PurePosixPath) -> bool:
    """Return whether a member of a zip is a JSON record. Skip the `._NAME` files that macOS adds to a zip."""
    return member.suffix == ".json" and not member.name.startswith(".")
