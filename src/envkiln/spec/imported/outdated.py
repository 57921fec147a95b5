"""Detects an imported lock, such as uv.lock, that is older than its project file.

Only the lock's own tool can fix that.

We parse the project file and look up each requirement among the lock's pins. We skip anything that we might read
differently from that tool, because no command could fix a false alarm.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envkiln.base.errors import InputError, Origin
from envkiln.spec.imported.guess import admits_python
from envkiln.spec.imported.lines.conda_line import CondaLine
from envkiln.spec.imported.lines.declared import LockSource
from envkiln.spec.imported.lines.pip_line import PipLine
from envkiln.spec.imported.parsed import ParsedFile, parse_file
from envkiln.spec.language.direct import Direct
from envkiln.spec.language.document import Text, read_text
from envkiln.spec.language.model import From
from envkiln.spec.language.requirement_files import LARGEST_MB
from envkiln.spec.language.requirements import applies, read_requirements, requirement_name

_HAS_DYNAMIC_LISTS = re.compile(r"^\s*dynamic\s*=\s*\[[^]]*dependencies", re.MULTILINE)


class Outdated(NamedTuple):
    at: Origin
    cause: str
    command: str

    def as_error(self) -> InputError:
        hint = f"run `{self.command}` in that project first, or take the packages from {self.at.file.name} instead"
        return InputError(self.cause, hint=hint, origin=self.at)

    def __str__(self) -> str:
        return f"{self.cause}, so run `{self.command}` first"


def outdated(lock: ParsedFile, python: str) -> Outdated | None:
    """Return the first sign that an imported lock is older than its project file, or None if it looks current."""
    is_for_this_python = not lock.declared.python or admits_python(lock.declared.python, python)
    sources = lock.declared.made_from if is_for_this_python else []
    return next((one for source in sources for one in _signs(lock, source, python)), None)


def _signs(lock: ParsedFile, source: LockSource, python: str) -> Iterator[Outdated]:
    if not (project := _read(lock, source)):
        return
    tool, places = source.command.split()[0], project.declared.documents[0].lines if project.declared.documents else {}
    # A pyproject.toml may configure several tools, and each tool ignores the tables of the others.
    others = {path: line for path, line in places.items() if path[0] == "tool" and path[1:2] not in ((), (tool,))}
    if ("tool", "pixi", "environments") in others:
        return  # Our reading would add the extras and groups of pixi's environment.
    comparison = _Comparison(lock, project, source, python, others.values())
    for at, what in (*comparison.unmet_pip(), *comparison.unmet_conda(), *comparison.unrecorded()):
        yield Outdated(at, f"{lock.path.name} is older than {at.file.name}, which {what}", source.command)


def _read(lock: ParsedFile, source: LockSource) -> ParsedFile | None:
    """Parse the project file that a lock was made from, or return None if that fails.

    Try the lock's extras and groups first, and then none, because conda-lock's categories are neither extras nor
    groups.
    """
    named = Text(source.path.name, Origin(source.path))
    for asked in (From(file=named, extras=lock.asked.extras, groups=lock.asked.groups), From(file=named)):
        with suppress(InputError):
            return parse_file(asked, lock.platform, lock.rules)
        if lock.declared.conda and source.path.suffix == ".toml":
            break  # pixi's default environment says nothing of the chosen one.
    return None


class _Comparison:
    def __init__(
        self, lock: ParsedFile, project: ParsedFile, source: LockSource, python: str, of_other_tools: Iterable[int]
    ) -> None:
        self._lock, self._project, self._source, self._python = lock, project, source, python
        self._text = read_text(source.path, largest_mb=LARGEST_MB)
        self._pins = defaultdict[str, list[PipLine]](list)
        for line in lock.pip_for(python):
            self._pins[line.name].append(line)
        self._conda = {line.name: line for line in lock.conda}
        self._passed_over = {
            *source.also_met,
            *map(requirement_name, (*lock.asked.without, *project.declared.excluded, lock.declared.name or "")),
        }
        self._overridden = set(map(requirement_name, project.declared.overrides))
        # Skip the lines that we read differently: we use only one of Poetry's `|` alternatives, and conda-lock applies
        # selectors such as `# [osx]`.
        unsure = re.compile(r"\|" if source.path.suffix == ".toml" else r"#.*\[.*\]")
        lines = enumerate(self._text.splitlines(), start=1)
        self._unsure = {(source.path, number) for number, line in lines if unsure.search(line)}
        self._unsure |= {(source.path, number) for number in of_other_tools}

    def unmet_pip(self) -> Iterator[tuple[Origin, str]]:
        limits = [PipLine(text, Requirement(text)) for text in self._project.declared.constraints]
        for line in (*self._project.pip_for(self._python), *limits):
            assert line.requirement
            # A compiled requirements file lists only the packages whose markers were true on the machine that compiled
            # it.
            is_unsure = self._is_unsure(line.text.origin) or (
                line.requirement.marker and not self._lock.declared.is_lock
            )
            if is_unsure or line.name in self._passed_over or not self._applies(line.requirement):
                continue
            versions = [pin.pinned for pin in self._pins[line.name] if pin.pinned]
            allows = line.requirement.specifier.contains
            if versions and line.name not in self._overridden and self._has_ranges_that_hold:
                if not any(allows(version, prereleases=True) for version in versions):
                    yield line.text.origin, f"asks for {line} where the lock has {versions[0]}"
            elif not (self._pins[line.name] or line in limits or self._is_met_otherwise(line.name)):
                yield line.text.origin, f"asks for {line}"

    def unmet_conda(self) -> Iterator[tuple[Origin, str]]:
        if re.search(r"^category:", self._text, re.MULTILINE):
            return
        for line in self._project.conda:
            is_left_out = canonicalize_name(line.name) in map(canonicalize_name, self._lock.asked.without)
            if is_left_out or line.name.startswith("__") or self._is_unsure(line.origin):
                continue
            if not (pin := self._conda.get(line.name)):
                yield line.origin, f"asks for {line}"
            elif not _admits(line, pin):
                yield line.origin, f"asks for {line} where the lock has {pin.pinned}"

    def unrecorded(self) -> Iterator[tuple[Origin, str]]:
        """Yield the differences between the project file and the copy of its requirements in uv.lock.

        This also finds new extras, changed git refs and removed packages.
        """
        if (recorded := self._source.recorded) is None or _HAS_DYNAMIC_LISTS.search(self._text):
            return
        names = {name for name, _ in recorded}
        for line in self._project.pip_for(self._python):
            extras = map(canonicalize_name, line.requirement.extras if line.requirement else ())
            for extra in extras if self._is_own(line.text.origin) and line.name in names else ():
                if (line.name, extra) not in recorded:
                    yield line.text.origin, f"asks for {line.name}[{extra}]"
        for direct in self._directs():
            wanted = (direct.name, f"@{direct.ref}" if direct.ref != "HEAD" else "")
            if self._is_own(direct.place.origin) and direct.name not in self._passed_over and wanted not in recorded:
                yield direct.place.origin, f"asks for {''.join(wanted)}"
        words = set(map(canonicalize_name, re.findall(r"[\w.-]+", re.sub(r"(?m)^\s*#.*", "", self._text))))
        for name in sorted(name for name in names - words if self._pins[name]):
            yield Origin(self._source.path), f"no longer asks for {name}"

    @cached_property
    def _has_ranges_that_hold(self) -> bool:
        """Return whether an imported lock's pins are expected to satisfy the version ranges in its project file.

        They are not if the lock is a requirements file that was compiled with `--override`.
        """
        return self._lock.declared.is_lock or "--override" not in read_text(self._lock.path, largest_mb=LARGEST_MB)

    def _directs(self) -> list[Direct]:
        with suppress(InputError):
            directs = read_requirements(line.text for line in self._project.pip if not line.requirement).direct
            return [one for one in directs if one.name and self._applies(Requirement(one.as_requirement(one.name)))]
        return []

    def _applies(self, requirement: Requirement) -> bool:
        return applies(requirement, self._python, self._lock.platform)

    def _is_own(self, at: Origin) -> bool:
        return at.file == self._source.path and not self._is_unsure(at)

    def _is_unsure(self, at: Origin) -> bool:
        return (at.file, at.line) in self._unsure

    def _is_met_otherwise(self, project: str) -> bool:
        """Return whether the lock provides a project as a URL, a path or a conda package instead of a named pip pin."""
        texts = (re.sub(r"^(-e|--editable)[\s=]*", "", line.text) for line in self._lock.pip if not line.requirement)
        for text in (text for text in texts if not text.startswith("-")):
            named = re.match(r"[\w.-]+(?=(\[.*\])?\s*@)", text)
            if project == _comparable(named[0]) if named else project in _comparable(text):
                return True
        # Each tool maps PyPI names to conda names with its own table. If the lock doesn't record the mapping, accept a
        # similar name.
        is_unsure = not self._source.also_met
        return any(
            project == self._lock.project_of(pin) or (is_unsure and project in _comparable(pin.name))
            for pin in self._lock.conda
        )


def _comparable(text: str) -> str:
    return re.sub(r"[-_.]+", "-", text).lower()


def _admits(line: CondaLine, pin: CondaLine) -> bool:
    import rattler  # slow to import
    from rattler.exceptions import InvalidVersionError, InvalidVersionSpecError

    with suppress(InvalidVersionSpecError, InvalidVersionError):
        if line.version and pin.pinned:
            return rattler.VersionSpec(line.version.strip()).matches(rattler.Version(pin.pinned))
    return True
