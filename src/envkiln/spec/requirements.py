"""Reads pip's requirement lines, whether they stand in a spec or in `-r` files."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from envkiln.base.errors import InputError, Origin, shown
from envkiln.base.secrets import redacted
from envkiln.spec.document import Text, read_text

_COMMENT = re.compile(r"(^|\s)#.*")
_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[=\s]*(.*)")
_HASH = re.compile(r"\s+--hash[=\s]\s*sha256:([0-9a-f]{64})")
_SUPPORTED = "-r, -c, --pre, --index-url and --extra-index-url"
_WITHOUT_EFFECT = ("--trusted-host", "--require-hashes", "--no-cache-dir")
"""Every file is locked by its hash. Plain HTTP needs no trust here, and certificates are always checked."""


@dataclass
class Requirements:
    wanted: list[Text] = field(default_factory=list)
    constraints: list[Text] = field(default_factory=list)
    indexes: list[Text] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    hashes: dict[Text, list[str]] = field(default_factory=dict)
    """The files that a requirement's `--hash` options allow."""
    allows_prereleases: bool = False


def read_requirements(lines: Iterable[Text]) -> Requirements:
    found = Requirements()
    _collect(lines, found, into=found.wanted, parents=())
    return found


def _collect(lines: Iterable[Text], found: Requirements, into: list[Text], parents: tuple[Path, ...]) -> None:
    for line in lines:
        option = _OPTION.fullmatch(line)
        if not option:
            into.append(requirement := _requirement(line))
            if hashes := _HASH.findall(line):
                found.hashes.setdefault(requirement, []).extend(hashes)
            continue
        name, value = option[1], Text(option[2].strip("\"'"), line.origin)
        if name in ("-r", "--requirement", "-c", "--constraint"):
            path = value.as_path()
            if path.resolve() in parents:
                raise InputError(f"{shown(path)} includes itself", hint="remove this line", origin=line.origin)
            found.files.append(path)
            target = into if name in ("-r", "--requirement") else found.constraints
            _collect(_logical_lines(path, line.origin), found, target, (*parents, path.resolve()))
        elif name in ("-i", "--index-url", "--extra-index-url"):
            found.indexes.append(Text(value.partition(" --")[0].strip("\"' "), line.origin))
        elif name == "--pre":
            found.allows_prereleases = True
        elif name not in _WITHOUT_EFFECT:
            hint = f"the options that can be locked are {_SUPPORTED}"
            raise InputError(f"pip's option {name} is not supported", hint=hint, origin=line.origin)


def _logical_lines(path: Path, named_at: Origin) -> Iterator[Text]:
    pending, start = "", 1
    for number, physical in enumerate([*read_text(path, named_at).splitlines(), ""], start=1):
        line = _COMMENT.sub("", physical).rstrip()
        pending += line.removesuffix("\\")
        if not line.endswith("\\"):
            if pending.strip():
                yield Text(pending.strip(), Origin(path, start))
            pending, start = "", number + 1


def _requirement(line: Text) -> Text:
    try:
        requirement = Requirement(_HASH.sub("", line))
    except InvalidRequirement:
        cause = f"{redacted(line)!r} is not a requirement"
        raise InputError(cause, hint="write it like numpy, numpy==2.1 or numpy>=2,<3", origin=line.origin) from None
    if requirement.url:
        cause = f"{requirement.name} is given by its address, which a lock can't hold"
        raise InputError(cause, hint="put it on an index, or under `sources`", origin=line.origin)
    return Text(str(requirement), line.origin)
