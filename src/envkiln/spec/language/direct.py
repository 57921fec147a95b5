"""Parses pip requirements that give a URL or a local path instead of a project on an index."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self
from urllib.parse import parse_qsl, unquote, urlsplit
from urllib.request import url2pathname

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envkiln.base.errors import InputError, shown
from envkiln.base.hashing import fingerprint
from envkiln.base.secrets import redacted, without_credentials
from envkiln.spec.language.document import Text
from envkiln.spec.language.hashes import ALGORITHMS, stated_hash

_NAMED = re.compile(r"([A-Za-z0-9][\w.-]*\s*(?:\[[^\]]*\])?)\s*@\s*(.+)")
_MARKER = re.compile(r"\s+;\s*|;\s+|;(?=\(?(?:python|sys|platform|os|implementation)_)")
_ARCHIVE = re.compile(r"\.(whl|zip|tgz|tar(\.\w+)?)$")
_WITH_REF = re.compile(r"((?:\w+://[^/]*)?[^@]*)(?:@(.+))?")
_EXTRAS = re.compile(r"(.*?)(\[[\w\s,.-]*\])?")


@dataclass(frozen=True)
class Direct:
    kind: Literal["git", "file", "folder"]
    place: Text
    """A URL or a local path."""
    name: str = ""
    """The project's name. It is empty if the line gives none, so that only the project's metadata has it."""
    extras: str = ""
    """The extras with their brackets, such as `[cuda,dev]`."""
    marker: str = ""
    ref: str = "HEAD"
    subdirectory: str = ""
    is_editable: bool = False
    hashes: tuple[str, ...] = ()
    """The allowed hashes. The downloaded file must match one of them."""
    further_hashes: tuple[tuple[str, ...], ...] = ()
    """More groups of allowed hashes, besides `hashes`. The downloaded file must also match one hash in each group.

    They are kept apart because `hashes` goes into the identifier that locks store (`asked`), which must not change for
    released editions.
    """
    namesakes: int = 0
    """The number of earlier URL or path requirements with the same project or file name. It keeps `label` unique."""

    @property
    def file(self) -> str:
        """Return the last segment of the URL or path, such as a wheel's file name."""
        return unquote(without_credentials(self.place).rstrip("/").rpartition("/")[2])

    @property
    def label(self) -> str:
        return (self.name or self.file.removesuffix(".git")) + (f" ({self.namesakes + 1})" if self.namesakes else "")

    @property
    def is_wheel(self) -> bool:
        return self.kind == "file" and self.file.endswith(".whl")

    @property
    def is_local(self) -> bool:
        return "://" not in self.place and not self.place.startswith("$")

    @property
    def address(self) -> Text:
        """Return the URL. A local path becomes an absolute `file:` URL, which works from any folder."""
        return Text(self.place.as_path().absolute().as_uri(), self.place.origin) if self.is_local else self.place

    @property
    def asked(self) -> str:
        """Return a short hash that identifies this URL or path requirement, so that its pin can be found in the lock.

        The hash ignores the URL's host.
        """
        file = self.file if self.kind == "file" else ""
        return fingerprint(self.kind, self.label, file, self.ref, self.subdirectory, self.is_editable, self.hashes)[:12]

    @property
    def identity(self) -> Self:
        """Return a copy of this URL or path requirement for detecting duplicates: no extras, and an absolute path.

        Two lines name the same code under the same marker exactly if their identities are equal.
        """
        place = Text(str(self.place.as_path().resolve()), self.place.origin) if self.is_local else self.place
        return replace(self, place=place, extras="", namesakes=0)

    def with_extras_of(self, other: Self) -> Self:
        extras = sorted(set(re.findall(r"[\w.-]+", self.extras + other.extras)))
        return replace(self, extras=f"[{','.join(extras)}]" if extras else "")

    def as_requirement(self, name: str) -> Text:
        return Text(f"{name}{self.extras}" + (f"; {self.marker}" if self.marker else ""), self.place.origin)


def is_direct(line: str) -> bool:
    first = _EXTRAS.fullmatch(_MARKER.split(line)[0])
    assert first
    return bool(_NAMED.fullmatch(line) or re.match(r"[./~$]|[^\s<>=!]*/", line) or _ARCHIVE.search(first[1]))


def read_direct(line: Text, *, is_editable: bool = False, hashes: tuple[str, ...] = ()) -> Direct:
    text, marker = [*_MARKER.split(line, maxsplit=1), ""][:2]
    project, text = named.groups() if (named := _NAMED.fullmatch(text)) else ("", text)
    text, _, fragment = text.strip().partition("#")
    options = dict(parse_qsl(fragment))
    text, extras = found.groups("") if (found := _EXTRAS.fullmatch(text)) else (text, "")
    if text.partition("?")[0].endswith(".whl") and not project:
        project = text.partition("?")[0].rpartition("/")[2].partition("-")[0]
    project = project or options.get("egg", "")
    try:
        parsed = Requirement(f"{project or 'unnamed'}{extras}" + (f"; {marker}" if marker else ""))
    except (InvalidRequirement, RecursionError):
        hint = "write it like NAME[EXTRA] @ ADDRESS ; MARKER"
        raise InputError(f"{redacted(line)!r} is not a requirement", hint=hint, origin=line.origin) from None
    subdirectory = options.get("subdirectory", "").strip("/")
    if ".." in subdirectory.split("/"):
        raise InputError(
            "the requirement's subdirectory points outside its repository or archive",
            hint="remove the '..'",
            origin=line.origin,
        )
    return replace(
        _placed(Text(text, line.origin)),
        name=canonicalize_name(parsed.name) if project else "",
        extras=f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else "",
        marker=str(parsed.marker or ""),
        subdirectory=posixpath.normpath(f"/{subdirectory}").strip("/"),
        is_editable=is_editable,
        hashes=(options["sha256"],) if "sha256" in options else hashes,
        further_hashes=(*_other_hashes(fragment), *([hashes] if hashes and "sha256" in options else [])),
    )


def _other_hashes(fragment: str) -> Iterator[tuple[str]]:
    """Yield the hashes in a URL's fragment other than `sha256=`.

    A value that looks like a digest counts even under an unknown key, so that a misspelled algorithm is refused instead
    of ignored.
    """
    for key, value in parse_qsl(fragment):
        is_digest = key.lower() in ALGORITHMS or re.fullmatch(r"[0-9a-fA-F]{32,}", value)
        if is_digest and key not in ("sha256", "egg", "subdirectory"):
            yield (stated_hash(key, value),)


def _placed(text: Text) -> Direct:
    if text.startswith(("git+", "git://")) and (found := _WITH_REF.fullmatch(text.removeprefix("git+"))):
        return Direct("git", Text(found[1], text.origin), ref=unquote(found[2] or "HEAD"))
    if system := re.match(r"(hg|svn|bzr)\+", text):
        hint = "name a git repository, an archive or a folder"
        raise InputError(f"requirements from {system[1]} are not supported", hint=hint, origin=text.origin)
    if text.startswith("file:"):
        text = Text(url2pathname(urlsplit(text).path), text.origin)
    if not (direct := Direct("file", text)).is_local:
        return direct
    if not (path := text.as_path()).exists():
        hint = "paths are relative to the file that names them; if `pip freeze` wrote this line, use NAME==VERSION"
        raise InputError(f"{shown(path)} does not exist", hint=hint, origin=text.origin)
    return Direct("folder", text) if path.is_dir() else direct
