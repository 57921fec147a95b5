"""Adds packages to a stage's single Python environment, letting a later install override an earlier one."""

import posixpath
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envkiln.base.errors import InputError, Origin
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, Traced
from envkiln.lock.importing.dockerfile.drafting.lifting import Lifting, require
from envkiln.lock.importing.dockerfile.drafting.tables import command_table
from envkiln.model.paths import CONDA_PREFIX
from envkiln.spec.language.direct import is_direct
from envkiln.spec.language.document import Text, read_text
from envkiln.spec.language.requirements import read_requirements, requirement_name

_INSTALLERS = ("poetry", "pipenv", "pdm", "pipx", "virtualenv", "poetry-plugin-export")


class LocalLine(str):
    """A pip requirement line that names a local path. The path is written relative to the matrix's folder."""

    option: str
    path: Path
    extras: str

    def __new__(cls, option: str, path: Path, extras: str = "") -> "LocalLine":
        line = super().__new__(cls, f"{option} {path}{extras}".lstrip())
        line.option, line.path, line.extras = option, path, extras
        return line

    def __deepcopy__(self, _: object) -> "LocalLine":
        return self

    @property
    def is_a_project(self) -> bool:
        return self.option in ("", "-e") and not self.path.is_file()


def add_prefix(at: Lifting, path: str) -> None:
    draft = at.draft
    if path != CONDA_PREFIX and path not in draft.python.prefixes:
        require(not draft.is_touched(path) or not any(path in step.words for step in draft.steps))
        require(all(one.kind == "folder" for one in draft.below(path)) and path not in command_table().system_folders)
        draft.placed = [one for one in draft.placed if one not in draft.below(path)]
        draft.python.prefixes[path] = at.line


def enter_environment(at: Lifting, path: str) -> None:
    """Make the cell's Python stand in for the venv or conda environment at `path`.

    A cell has only one Python environment, so raise NotLiftable if the Dockerfile has already created another.
    """
    python = at.draft.python
    require(python.own_prefix in ("", path) and "python" not in at.draft.unliftable and not at.draft.uses_base_python)
    add_prefix(at, path)
    if not python.own_prefix:
        at.note(f"{path} becomes a link to the image's only Python environment, {CONDA_PREFIX}")
    python.own_prefix = path


def add_file(at: Lifting, selection: dict[str, Any]) -> None:
    """Set the imported environment's `from` key to `selection`: a project's file, with its extras and groups.

    Raise NotLiftable, which keeps the RUN command as a step, if `from` already names another file.
    """
    python = at.draft.python
    require(not python.file or python.file.value["file"] == selection["file"])
    earlier = python.file.value if python.file else {}
    lists = {key: [*dict.fromkeys([*earlier.get(key, ()), *selection[key]])] for key in ("extras", "groups")}
    python.file = at.traced(selection | lists)
    python.pulled_back |= python.uninstalled_by.keys()


def require_the_environment(at: Lifting) -> None:
    """Check that an install command in a RUN line, such as `pip install`, can become part of the cell's lock.

    Raise NotLiftable, which keeps it as a step, if it installs into another Python environment, or if an earlier step
    or an environment variable configures the installer.
    """
    table, draft = command_table(), at.draft
    if draft.may_have_python and not (draft.has_python or draft.python.is_the_systems or "python" in draft.unliftable):
        draft.keys["base_python"], draft.has_python = Traced(True, draft.line), True
    at.require_plain("python")
    folder = at.command.words[0].rpartition("/")[0].removesuffix("/bin").removesuffix("/condabin")
    known = ("/usr", "/usr/local", "/root/.local", CONDA_PREFIX, *draft.python.prefixes)
    require(
        "/" not in at.command.words[0] or (folder or "/usr") in known or at.path(folder) in known or draft.python.tools
    )
    settings = (
        name for name in draft.variables.own | at.command.own_variables if re.fullmatch(table.installer_variables, name)
    )
    require(all(re.fullmatch(table.harmless_variables, name) for name in settings))


def matches_host_folder(draft: Draft, path: str, host: Path) -> bool:
    """Return whether the project at `path` in the image is the same as the folder `host`.

    envkiln builds a project from the host's folder, which is only right if the Dockerfile changed none of its files.
    """
    if any(one.made_by and "exclude" in one.keys for one in (*draft.containing(path), *draft.below(path))):
        return False
    for entry in (one for one in draft.below(path) if one.kind != "folder"):
        inner = posixpath.relpath(entry.path, path)
        is_code = any(name.endswith((".py", ".toml", ".cfg")) for name in entry.contents)
        is_its_own = is_code or (inner != "." and (host / inner.partition("/")[0]).exists())
        if not entry.host or (entry.host != host / inner and is_its_own):
            return False
    return True


def project_name(folder: Path) -> str | None:
    """Return the name that the project's files declare, or None. None of the project's code is run."""
    with suppress(InputError, ValueError, AttributeError):
        settings = tomllib.loads(read_text(folder / "pyproject.toml"))
        if name := settings.get("project", {}).get("name") or settings.get("tool", {}).get("poetry", {}).get("name"):
            return canonicalize_name(name)
    for file, pattern in (
        ("setup.cfg", r"(?m)^name\s*=\s*([\w.-]+)"),
        ("setup.py", r"""\bname\s*=\s*["']([\w.-]+)["']\s*[,)]"""),
    ):
        with suppress(InputError):
            if len(found := re.findall(pattern, read_text(folder / file))) == 1:
                return canonicalize_name(found[0])
    return None


def name_of(line: str) -> str | None:
    if isinstance(line, LocalLine):
        return project_name(line.path) if line.is_a_project else None
    if line.startswith("-") and not line.startswith("-e "):
        return None
    if is_direct(line := line.removeprefix("-e ")):
        found = re.search(r"#egg=([\w.-]+)", line) or re.match(r"([\w.-]+)(?:\[.*\])?\s*@", line)
        found = (
            found
            or re.search(r"/([\w.]+)-[^/]*\.whl$", line)
            or re.search(r"^git\+.*://.*?/([\w.-]+?)(?:\.git)?/?(?:[@#].*)?$", line)
        )
        return canonicalize_name(found[1]) if found else None
    return requirement_name(line)


def requirements_in(lines: Iterable[str], origin: Origin) -> list[Requirement]:
    """Return the named requirements in `lines`, including those in the files that the lines refer to."""
    present = (Text(line, origin) for line in lines if not isinstance(line, LocalLine) or line.path.exists())
    return [Requirement(line) for line in read_requirements(present).wanted]


def local_projects(draft: Draft, origin: Origin) -> list[tuple[str | None, int]]:
    """Return (name, line number) for each local project that is installed. The name is None if it isn't declared."""
    found: list[tuple[str | None, int]] = []
    for line, number in draft.python.pip:
        if isinstance(line, LocalLine) and line.is_a_project:
            found.append((name_of(line), number))
        elif isinstance(line, LocalLine) and line.option == "-r" and line.path.exists():
            directs = read_requirements([Text(line, origin)]).direct
            found += ((project_name(one.place.as_path()), number) for one in directs if one.kind == "folder")
    return found


def add_requirements(at: Lifting, lines: list[str], *, upgrades: bool = False) -> None:
    """Add the requirement lines of one `pip install`, dropping or overriding earlier ones that they contradict.

    The Dockerfile's pip commands are merged into one solve, so the later command has to win explicitly.
    """
    python, origin = at.draft.python, Origin(at.reading.file, at.line)
    later = {str(canonicalize_name(one.name)): one for one in requirements_in(lines, origin) if not one.marker}
    names = {*later, *filter(None, map(name_of, lines))}
    # If an earlier step installs one of these with --no-deps, it would now run after the locked packages and overwrite
    # them. So this command must stay a step too.
    typed = (word for step in at.draft.steps if "--no-deps" in step.words for word in step.words.split())
    require(names.isdisjoint(canonicalize_name(re.split(r"[^\w.-]", word)[0]) for word in typed) or names <= {"pip"})
    for name in names & python.uninstalled_by.keys():
        python.excluded = [one for one in python.excluded if one.value != name]
        python.dependencies_of = [one for one in python.dependencies_of if name_of(one.value) != name]
        python.pulled_back.discard(name)
        del python.uninstalled_by[name]
    for name in python.uninstalled_by:
        # Installing a variant, such as opencv-python-headless for opencv-python, doesn't reinstall the project.
        if not (names and all(one.startswith(f"{name}-") for one in names)):
            python.pulled_back.add(name)
    python.overrides = [
        one
        for one in python.overrides
        if name_of(one.value) not in names
        or not (upgrades or later.get(str(name_of(one.value)), Requirement("any")).specifier)
    ]
    for earlier in list(python.pip):
        is_a_file = isinstance(earlier.value, LocalLine)
        for old in requirements_in([earlier.value], origin):
            new = later.get(name := canonicalize_name(old.name))
            is_replaced = (new.specifier & old.specifier).is_unsatisfiable() if new else name in names
            if not (is_replaced or (new and upgrades and old.specifier and not new.specifier)):
                continue
            # A step between the two installs may have used the earlier version, so the two can't be merged.
            require(not any(step.is_opaque and step.line >= earlier.line for step in at.draft.steps))
            if not is_a_file:
                python.pip.remove(earlier)
                python.pip += (
                    [Traced(f"{old.name}[{','.join(sorted(old.extras))}]", earlier.line)] if old.extras else []
                )
            elif new and is_replaced:
                python.overrides.append(at.traced(f"{new.name}{new.specifier}"))
            elif new:
                at.note(
                    f"{old} is not upgraded, since the file installed on line {earlier.line} requires it; "
                    "change it in that file"
                )
                continue
            at.note(f"this line overrides {old}, which line {earlier.line} installs")
    for line in lines:
        if name_of(line) in _INSTALLERS and not is_direct(line):
            python.tools.append(at.traced(line))
        elif line != "pip" and all(line != one.value for one in python.pip):
            python.pip.append(at.traced(line))
