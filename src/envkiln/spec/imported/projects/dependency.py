"""A Python dependency from any tool's TOML table, and its conversion to a requirements line."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from envkiln.base.errors import InputError, Origin
from envkiln.base.secrets import redacted
from envkiln.spec.imported.projects.toml_values import TomlValue
from envkiln.spec.language.document import Text
from envkiln.spec.language.hashes import as_options

_NAME = re.compile(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", re.ASCII)
_SCP_ADDRESS = re.compile(r"([\w.-]+@[\w.-]+):/?(.*)")
_OWN_FOLDER = re.compile(r"^(file:/*)?(\$\{PROJECT_ROOT\}|\{root:uri\})")
"""The placeholder for the project's own folder, as uv, PDM and Hatch write it."""


@dataclass(frozen=True)
class Dependency:
    name: str
    """The normalized project name."""
    origin: Origin
    versions: str = ""
    extras: tuple[str, ...] = ()
    marker: str = ""
    address: str = ""
    """The URL or path, in pip's syntax. A path is relative to the file of `origin`."""
    is_editable: bool = False
    is_package: bool | None = None
    """False if only the folder's dependencies are installed. None lets the folder's own pyproject.toml decide."""
    index: Text | None = None
    hashes: tuple[str, ...] = ()
    """The hashes of the allowed files. If it is empty, any file is allowed."""

    @property
    def folder(self) -> Path | None:
        if not self.address.startswith((".", "/")):
            return None
        path = Text(self.address, self.origin).as_path()
        return path if os.path.isdir(path) else None

    def taken_from(self, source: "Dependency") -> "Dependency":
        """Return this dependency with the URL, path or index of `source`, such as an entry of `tool.uv.sources`."""
        if source.address:
            return replace(source, extras=self.extras, marker=self.marker)
        versions = ",".join(filter(None, (self.versions, source.versions)))
        return replace(self, versions=versions, index=source.index, is_editable=source.is_editable)

    def line(self) -> Text:
        line = self.name + (f"[{','.join(self.extras)}]" if self.extras else "")
        line += f" @ {self.address}" if self.address else self.versions
        line += f" ; {self.marker}" if self.marker else ""
        return Text(f"-e {line}" if self.is_editable and self.folder else line + as_options(self.hashes), self.origin)


def parse_dependency(text: Text) -> Dependency:
    try:
        parsed = Requirement(text)
    except (InvalidRequirement, RecursionError):
        hint = "write it like numpy, numpy>=2,<3 or NAME @ ADDRESS"
        raise InputError(f"{redacted(text)!r} is not a requirement", hint=hint, origin=text.origin) from None
    return Dependency(
        canonicalize_name(parsed.name),
        text.origin,
        versions=str(parsed.specifier),
        extras=tuple(sorted(map(canonicalize_name, parsed.extras))),
        marker=str(parsed.marker or ""),
        address=_OWN_FOLDER.sub(".", parsed.url or ""),
    )


def normalized(name: Text) -> str:
    """Return the normalized name of a project, an extra or a group. Raise InputError if the name is invalid."""
    if not _NAME.fullmatch(name):
        hint = "use letters and digits, joined by - . or _"
        raise InputError(f"{redacted(name)!r} is not a name", hint=hint, origin=name.origin)
    return canonicalize_name(name)


def specifiers(text: Text) -> Text:
    try:
        SpecifierSet(text)
    except InvalidSpecifier:
        hint = "write it like >=3.10 or ==3.12.*"
        raise InputError(f"{str(text)!r} is not a range of versions", hint=hint, origin=text.origin) from None
    return Text(text.replace(" ", ""), text.origin)


def all_of(*markers: str) -> str:
    given = [marker for marker in markers if marker]
    return given[0] if len(given) == 1 else " and ".join(f"({marker})" for marker in given)


def address_in(table: TomlValue) -> str:
    """Return the URL or path that a table's `git`, `url`, `path` or `file` key gives, in pip's syntax, or "" if it has
    none.
    """
    subdirectory = table["subdirectory"].text("")
    if table["git"]:
        ref = table["rev"] or table["tag"] or table["branch"]
        return git_address(table["git"].text(), ref.text(""), subdirectory)
    if table["url"]:
        return with_subdirectory(table["url"].text(), subdirectory)
    if path := table["path"] or table["file"]:
        return path_address(path.text(), subdirectory)
    return ""


def git_address(repository: str, ref: str, subdirectory: str = "") -> str:
    repository = repository.removeprefix("git+")
    if scp := _SCP_ADDRESS.fullmatch(repository):
        repository = f"ssh://{scp[1]}/{scp[2]}"
    return with_subdirectory(f"git+{repository}" + (f"@{quote(ref)}" if ref else ""), subdirectory)


def path_address(path: str, subdirectory: str = "") -> str:
    return with_subdirectory(path if path.startswith((".", "/", "~", "file:")) else f"./{path}", subdirectory)


def with_subdirectory(address: str, subdirectory: str) -> str:
    return f"{address}{'&' if '#' in address else '#'}subdirectory={quote(subdirectory)}" if subdirectory else address
