"""The repository names and tags that envkiln uses in a registry."""

import base64
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from envkiln.base.errors import InputError
from envkiln.base.hashing import fingerprint

_HOST = r"(?:[a-z0-9-]+(?:\.[a-z0-9-]+)+(?::\d+)?|(?:[a-z0-9-]+|\[[0-9a-f:]+\]):\d+)"
_PATH_PART = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
RECORD_TAG = re.compile(r"sha256-[0-9a-f]{64}\.release-(?:(?P<copy>[\w-]{43})|[0-9a-f]+-\d+)", re.ASCII)
"""A pattern for the tag under which `publish` stores a release record.

The tag ends with the digest of a copy of the record that is stored as a blob, except for older records.
"""
NOTE_TAG = re.compile(r"sha256-[0-9a-f]{64}\.note")
HOLD_TAG = re.compile(r"sha256-[0-9a-f]{64}\.image")
LAYERS_TAG = re.compile(
    r"sha256-(?P<image>[0-9a-f]{24})\.layers-(?P<cell>[0-9a-f]{8})-(?P<date>[0-9a-f]{1,13})-(?P<record>[0-9a-f]{64})"
)
_LONGEST_TAG = 128
_EXAMPLE = "write it like registry.example.com/team or localhost:5000"


@dataclass(frozen=True)
class RegistryPrefix:
    host: str
    prefix: str

    def __str__(self) -> str:
        return f"{self.host}{self.prefix}"

    def repository(self, cell: str) -> str:
        return f"{self}/{cell.partition(':')[0]}"


def parse_registry_prefix(typed: str) -> RegistryPrefix:
    """Parse REGISTRY/PREFIX. The registry's host is required, since clients would otherwise assume Docker Hub."""
    if "@" in typed:
        raise InputError(
            "REGISTRY/PREFIX must not contain credentials or a digest", hint=f"use `docker login`, and {_EXAMPLE}"
        )
    host, slash, path = re.sub(r"^(https|docker)://", "", typed.strip()).rstrip("/").partition("/")
    if host in ("s3:", "gs:"):
        hint = "`envkiln export --to` uploads image files and the release manifest to buckets"
        raise InputError(f"'{typed}' is a bucket, not a registry", hint=hint)
    if host == "http:":
        raise InputError(
            f"'{typed}' starts with http://", hint="remove http://, and add --insecure to allow plain HTTP"
        )
    if not re.fullmatch(_HOST, host.lower()):
        raise InputError(f"'{typed}' does not start with a registry's host", hint=_EXAMPLE)
    if not re.fullmatch(f"(/{_PATH_PART})*", slash + path):
        hint = "use lower-case letters and digits, joined by - . _ or /; the cell's name and tag are added to it"
        raise InputError(f"'{path}' can't be the start of a repository's name", hint=hint)
    return RegistryPrefix(host.lower(), slash + path)


def moving_tag(cell: str) -> str:
    return cell.partition(":")[2]


def short_digest(digest: str) -> str:
    return digest[: len("sha256:") + 12]


def release_tag(cell: str, version: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", version, re.ASCII):
        raise InputError(f"the version {version!r} can't be part of a tag", hint="use letters, digits and . _ -")
    if len(tag := f"{moving_tag(cell)}-{version}") > _LONGEST_TAG:
        raise InputError(f"the tag {tag} has more than {_LONGEST_TAG} characters", hint="shorten the version")
    return tag


def record_tag(image: str, copy: str) -> str:
    """Return the tag for an image's release record, given the digests of the image and of the record's blob copy.

    The tag starts like the tag of an attachment, which tools that list tags know to skip. It ends with the copy's
    digest in base64, since two hexadecimal digests don't fit in a tag.
    """
    encoded = base64.urlsafe_b64encode(bytes.fromhex(copy.partition(":")[2])).decode().rstrip("=")
    return f"{image.replace(':', '-')}.release-{encoded}"


def copy_named_by(tag: str) -> str | None:
    encoded = (parts := RECORD_TAG.fullmatch(tag)) and parts["copy"]
    return f"sha256:{base64.urlsafe_b64decode(f'{encoded}=').hex()}" if encoded else None


def note_tag(note: str) -> str:
    return f"{note.replace(':', '-')}.note"


def layers_tag(image: str, cell: str, platform: str, date: datetime, record: str) -> str:
    """Return the tag for the record that lists a published image's layers for other machines to reuse.

    The tag encodes the image, the cell, the date and the record's digest. So a list of tags is enough to find a cell's
    newest such record, to read it, and to retire it.
    """
    milliseconds = int(date.timestamp() * 1000)
    return f"sha256-{_image_mark(image)}.layers-{cell_mark(cell, platform)}-{milliseconds:x}-{record.partition(':')[2]}"


def cell_mark(cell: str, platform: str) -> str:
    return fingerprint(cell, platform)[:8]


def layers_tags_of_others(tags: Iterable[str], images: Iterable[str]) -> list[str]:
    """Return the tags of the layer records that belong to none of these images."""
    marks = set(map(_image_mark, images))
    return [tag for tag in tags if (parts := LAYERS_TAG.fullmatch(tag)) and parts["image"] not in marks]


def _image_mark(image: str) -> str:
    return image.partition(":")[2][:24]


def hold_tag(image: str) -> str:
    """Return a permanent tag for an image, because Quay and GitLab delete images that have no tag."""
    return f"{image.replace(':', '-')}.image"


def subject_of(tag: str) -> str | None:
    """Return the digest of the image that an attachment's or record's tag refers to, or None for any other tag."""
    return f"sha256:{parts[1]}" if (parts := re.match(r"sha256-([0-9a-f]{64})($|\.)", tag)) else None
