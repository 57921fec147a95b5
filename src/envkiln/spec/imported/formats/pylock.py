"""Reads pylock.toml, the standard lock format of PEP 751. Its default groups count as main dependencies."""

import os
import re
from pathlib import Path

from envkiln.spec.imported.lines.choices import known_names, note_of_others
from envkiln.spec.imported.lines.declared import Declared, LockSource, UserFile
from envkiln.spec.imported.lines.generated import regenerated_by
from envkiln.spec.imported.projects.dependency import normalized, specifiers
from envkiln.spec.imported.projects.lock_files import check_format, check_platform, own_package_note
from envkiln.spec.imported.projects.pip_collector import PipCollector
from envkiln.spec.imported.projects.pylock_packages import locked_dependencies
from envkiln.spec.imported.projects.pythons import PythonSet, pythons_of
from envkiln.spec.imported.projects.toml_values import TomlValue, parse_toml

DESCRIPTION = "pylock.toml"
RANK = 12
LARGEST_MB = 50
NAMES = ("pylock.toml", "pylock.*.toml")

_COMMAND = "uv export -o pylock.toml` or `pip lock"
_PARTIAL_EXPORT = re.compile(r"^#.* --(only-|no-emit-package|prune|package|script)", re.MULTILINE)
_CREATOR = re.compile(r"^created-by\s*=", re.MULTILINE)


def recognises(path: Path, text: str) -> bool:
    return any(map(path.match, NAMES)) or (path.suffix == ".toml" and bool(_CREATOR.search(text)))


def read(file: UserFile) -> Declared:
    with regenerated_by(_COMMAND, file):
        lock = parse_toml(file.path, file.text)
    check_format(lock["lock-version"], newest=1)
    with regenerated_by(_COMMAND, file):
        _validate(lock)
        declared = Declared(python=specifiers(lock["requires-python"].text("")) or None, is_lock=True)
        known_extras = {normalized(name): name.origin for name in lock["extras"].texts()}
        known_groups = {normalized(name): name.origin for name in lock["dependency-groups"].texts()}
        defaults = [normalized(name) for name in lock["default-groups"].texts()]
    check_platform(lock["environments"], file, "make the lock again, for this platform")
    extras = known_names(file.extras, known_extras, "extra", file.path.name)
    groups = [*defaults, *known_names(file.groups, {*known_groups, *defaults}, "group", file.path.name)]
    lines, installed = PipCollector(declared, file.platform), dict[str, PythonSet]()
    for package in lock["packages"].elements():
        name = package["name"].text()
        if not (pythons := pythons_of(package["marker"].text(""), file.platform, extras, groups)):
            continue
        if pythons & installed.get(name, PythonSet()):
            hint = "choose fewer extras or groups" if extras or file.groups else "make the lock again"
            raise package.error(f"the lock has two versions of {name} for one Python", hint)
        installed[name] = installed.get(name, PythonSet()) | pythons
        if (
            os.path.normpath(package["directory"]["path"].text("..")) == "."
            and not package["directory"]["subdirectory"]
        ):
            declared.name = name
            declared.notes.append(own_package_note(name, package))
            continue
        if (vcs := package["vcs"]) and vcs["type"].text() != "git":
            raise vcs.error(
                f"{name} is in a repository that is not a git repository", "lock it from git, an archive or a folder"
            )
        for dependency, usable in locked_dependencies(package, pythons, file.platform):
            lines.add(dependency, usable)
    declared.notes += note_of_others(extra=(known_extras, extras), group=(known_groups, groups))
    is_exported = re.search(r"^#\s+uv export", file.text, re.MULTILINE)
    if (declared.name or is_exported) and not _PARTIAL_EXPORT.search(file.text):
        command = f"uv export -o {file.path.name}" if is_exported else _COMMAND
        declared.made_from.append(LockSource(file.path.with_name("pyproject.toml"), command))
    return lines.finish()


def _validate(lock: TomlValue) -> None:
    from packaging.pylock import Pylock, PylockValidationError  # slow to import

    try:
        Pylock.from_dict(lock.data)
    except PylockValidationError as error:
        steps = re.findall(r"\[(\d+)\]|([\w-]+)", error.context or "")
        at = TomlValue(None, tuple(key or int(number) for number, key in steps), lock.marks)
        cause = f"{at} is not valid" if steps else "the lock is not valid"
        raise at.error(f"{cause}: {error.message.splitlines()[0]}", "fix the file") from None
