"""Parses pip requirement lines, both those under a matrix's `pip` key and those in `-r` files."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from envkiln.base.errors import ErrorCollector, InputError
from envkiln.base.markers import marker_environment, marker_holds
from envkiln.base.platforms import Platform
from envkiln.base.secrets import redacted
from envkiln.model.editions import editions, newest_edition
from envkiln.model.import_rules import ImportRules
from envkiln.spec.language.direct import Direct, is_direct, read_direct
from envkiln.spec.language.document import Text
from envkiln.spec.language.hashes import hashes_in, without_hashes
from envkiln.spec.language.requirement_files import MOST_REQUIREMENTS, Includes, too_many_requirements

_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[=\s]*(.*)")
_NEXT_OPTION = re.compile(r"(?<!\s)\s+(?=--[a-z]|-[a-z]\s)")
_QUOTED_START = re.compile(r"""(["'])(.*?)\1""")
_SUPPORTED = "-r, -c, -e, -f, --pre, --index-url, --extra-index-url, --no-index, --no-binary and --only-binary"
_WITHOUT_EFFECT = {
    "--trusted-host": "envkiln accepts plain HTTP without it, and always checks HTTPS certificates",
    "--require-hashes": "every file is locked by its hash anyway",
    "--no-cache-dir": "an image never contains pip's cache",
    "--no-build-isolation": "a build that imports torch gets the cell's torch anyway",
    "--prefer-binary": "the newest compatible version is used; `--only-binary` excludes sdists",
}
_FLAGS = {"--pre", "--no-index", *_WITHOUT_EFFECT} - {"--trusted-host"}


@dataclass
class Requirements:
    wanted: list[Text] = field(default_factory=list)
    direct: list[Direct] = field(default_factory=list)
    constraints: list[Text] = field(default_factory=list)
    indexes: list[Text] = field(default_factory=list)
    index_url: Text | None = None
    """The entry of `indexes` that was given with `--index-url`, which tells pip to replace the default index."""
    find_links: list[Text] = field(default_factory=list)
    """The URLs and local folders given with `--find-links`."""
    uses_indexes: bool = True
    no_binary: list[str] = field(default_factory=list)
    only_binary: list[str] = field(default_factory=list)
    """Globs of project names, as in `no_binary`."""
    files: list[Path] = field(default_factory=list)
    hashes: dict[Text, list[str]] = field(default_factory=dict)
    """The hashes that each requirement's `--hash` options allow."""
    allows_prereleases: bool = False
    unused: dict[Text, str] = field(default_factory=dict)
    """The options that are accepted but have no effect, each with a note that says why."""


def read_requirements(lines: Iterable[Text], rules: ImportRules | None = None) -> Requirements:
    """Parse requirement lines and the files that they include. `rules` defaults to those of the newest edition."""
    reader = _Reader(Includes((rules or editions()[newest_edition()].imports).includes_once))
    if len(lines := list(lines)) > MOST_REQUIREMENTS:
        raise too_many_requirements(lines[MOST_REQUIREMENTS].origin)
    reader.read(lines, as_constraints=False)
    reader.errors.raise_if_any()
    return replace(reader.found, direct=list(reader.directs.values()), files=reader.includes.paths)


@dataclass
class _Reader:
    includes: Includes
    found: Requirements = field(default_factory=Requirements)
    directs: dict[Direct, Direct] = field(default_factory=dict)
    """The URL and path requirements, keyed by identity so that two lines for the same code are merged."""
    labels: Counter[str] = field(default_factory=Counter)
    errors: ErrorCollector = field(default_factory=ErrorCollector)

    def read(self, lines: Iterable[Text], *, as_constraints: bool) -> None:
        for line in one_option_each(lines):
            with self.errors.collect():
                self._read_line(line, as_constraints)

    def _read_line(self, line: Text, as_constraints: bool) -> None:
        if option := _OPTION.fullmatch(line):
            self._take_option(option[1], Text(_unquoted(option[2]), line.origin), as_constraints)
        elif is_direct(bare := without_hashes(line)):
            self._add_direct(read_direct(bare, hashes=hashes_in(line)), as_constraints)
        else:
            requirement = named_requirement(line)
            (self.found.constraints if as_constraints else self.found.wanted).append(requirement)
            if hashes := hashes_in(line):
                self.found.hashes.setdefault(requirement, []).extend(hashes)

    def _take_option(self, name: str, value: Text, as_constraints: bool) -> None:
        found = self.found
        if value and name in _FLAGS:
            hint = "give each requirement a line of its own"
            raise InputError(
                f"{name} takes no value, but is followed by {redacted(value)!r}", hint=hint, origin=value.origin
            )
        if name in ("-r", "--requirement", "-c", "--constraint"):
            as_constraints = as_constraints or name in ("-c", "--constraint")
            self.read(self.includes.lines_of(value, as_constraints=as_constraints), as_constraints=as_constraints)
        elif name in ("-i", "--index-url"):
            found.indexes.append(value)
            found.index_url = value
        elif name == "--extra-index-url":
            found.indexes.append(value)
        elif name in ("-e", "--editable"):
            self._add_direct(read_direct(value, is_editable=True), as_constraints)
        elif name in ("-f", "--find-links"):
            found.find_links.append(value)
        elif name == "--no-index":
            found.uses_indexes = False
        elif name in ("--no-binary", "--only-binary"):
            projects = found.no_binary if name == "--no-binary" else found.only_binary
            projects += ("*" if word == ":all:" else canonicalize_name(word.strip()) for word in value.split(","))
        elif name == "--pre":
            found.allows_prereleases = True
        elif name in _WITHOUT_EFFECT:
            found.unused[Text(name, value.origin)] = f"{name} is not used, since {_WITHOUT_EFFECT[name]}"
        else:
            hint = f"remove it; the supported options are {_SUPPORTED}"
            raise InputError(f"pip's option {name} is not supported", hint=hint, origin=value.origin)

    def _add_direct(self, direct: Direct, as_constraints: bool) -> None:
        if as_constraints:
            hint = "move the line from the constraints file to the requirements"
            raise InputError("a constraint can't be a URL or a path", hint=hint, origin=direct.place.origin)
        if (key := direct.identity) not in self.directs:
            self.directs[key] = replace(direct, namesakes=self.labels[direct.label])
            self.labels[direct.label] += 1
        self.directs[key] = self.directs[key].with_extras_of(direct)


def _unquoted(value: str) -> str:
    """Remove the quotes around an option's value. Keep a final quote that closes a string in an environment marker."""
    if quoted := _QUOTED_START.match(value):
        return quoted[2] + value[quoted.end() :]
    return value if re.search(r";.*['\"]", value) else value.strip("\"'")


def one_option_each(lines: Iterable[Text]) -> Iterator[Text]:
    for line in lines:
        parts = _NEXT_OPTION.split(line) if line.startswith("-") else [line]
        yield from (Text(part, line.origin) for part in parts)


def requirement_name(requirement: str) -> str:
    """Return the normalized project name of a requirement, even a malformed one from an old package's metadata."""
    return canonicalize_name(re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0])


def version_or_none(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def any_version(line: str) -> str:
    requirement = Requirement(line)
    requirement.specifier = SpecifierSet()
    return str(requirement)


def applies(requirement: Requirement, python: str, platform: Platform, extra: str = "") -> bool:
    """Return whether a requirement's marker is true for the image's Python and architecture, not for this host."""
    return marker_holds(requirement, marker_environment(python, platform.machine, extra))


def named_requirement(line: Text) -> Text:
    try:
        requirement = Requirement(without_hashes(line))
    except (InvalidRequirement, RecursionError):
        cause = f"{redacted(line)!r} is not a requirement"
        raise InputError(cause, hint="write it like numpy, numpy==2.1 or numpy>=2,<3", origin=line.origin) from None
    if requirement.url:
        cause = f"{requirement.name} can't be given as a URL under this key"
        raise InputError(cause, hint="move the line to `pip`", origin=line.origin)
    return Text(str(requirement), line.origin)
