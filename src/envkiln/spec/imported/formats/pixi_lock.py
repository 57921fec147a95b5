"""Reads one environment from pixi.lock."""

import re
from pathlib import Path

from envkiln.base.errors import InputError, suggest
from envkiln.base.secrets import redacted
from envkiln.spec.imported.lines.declared import Declared, LockSource, Note, UserFile
from envkiln.spec.imported.lines.generated import nothing_for_the_platform, read_generated, regenerate_hint
from envkiln.spec.imported.lines.pinned_files import CondaFile, channel_address, channels_in_order
from envkiln.spec.imported.pixi.model import FORMATS, PixiLockFile, PixiPackage
from envkiln.spec.imported.pixi.pypi import add_pypi_packages
from envkiln.spec.language.document import Text
from envkiln.spec.language.requirements import requirement_name

DESCRIPTION = "pixi.lock"
RANK = 2
LARGEST_MB = 50
NAMES = ("pixi.lock",)

_COMMAND = "pixi lock"


def recognises(path: Path, text: str) -> bool:
    """Return whether the file is a pixi.lock of format 4 or later. The conda-lock reader handles formats 1 to 3."""
    keys = set(re.findall(r"^(version|environments|packages|package|metadata):", text, re.MULTILINE))
    return {"version", "environments", "packages"} <= keys or (
        path.name in NAMES and not {"version", "metadata", "package"} <= keys
    )


def read(file: UserFile) -> Declared:
    lock, declared = read_generated(file, PixiLockFile, FORMATS, _COMMAND), Declared(is_lock=True)
    name = _environment(file, lock)
    environment, platform = lock.environments[name], _platform(file, lock, name, declared.notes)
    described = {package.location: package for package in lock.packages}
    channels: list[Text] = []
    wheels: list[tuple[Text, PixiPackage]] = []
    for reference in environment.packages[platform]:
        package = described.get(reference.location) if reference.location else None
        if not package or not (location := package.location):
            what = redacted(reference.location or "").rpartition("/")[2] or f"one of the packages for {platform}"
            origin = (reference.location or platform).origin
            raise InputError(f"the lock doesn't describe {what}", hint=regenerate_hint(_COMMAND), origin=origin)
        if reference.pypi or location.endswith(".whl"):  # A channel may list wheels too.
            wheels.append((location, package))
        elif reference.conda and location.endswith((".conda", ".tar.bz2")):
            conda = CondaFile(location, package.channel)
            declared.conda.append(conda.line(package.sha256, package.md5))
            channels.append(conda.channel)
        else:
            source = package.name or re.split(r"[^\w.-]", location)[0]
            text = f"{source} is left out, since pixi builds it from source; add it under `pip` or `sources`"
            declared.notes.append(Note(location.origin, text))
    listed = [
        channel_address(one.url) if re.match(r"[./]", one.url) else one.url for one in environment.channels if one.url
    ]
    declared.channels = channels_in_order(listed, channels)
    add_pypi_packages(declared, wheels, environment, lock.version)
    manifests = (file.path.with_name(name) for name in ("pixi.toml", "pyproject.toml"))
    of_conda = frozenset(map(requirement_name, re.findall(r"pkg:pypi/([\w.-]+)", file.text)))
    declared.made_from += [LockSource(path, _COMMAND, of_conda) for path in manifests if path.is_file()][:1]
    return declared


def _environment(file: UserFile, lock: PixiLockFile) -> Text:
    for extra in file.extras:
        hint = "choose one of its environments with `groups` instead"
        raise InputError(f"{DESCRIPTION} has no extras", hint=hint, origin=extra.origin)
    platforms = {platform.name for platform in lock.platforms}
    chosen = [name for name in file.groups if name in lock.environments or name not in platforms]
    if len(chosen) > 1:
        hint = "keep one of them, and give each other one an environment of its own in the matrix"
        raise InputError("an image can contain only one pixi environment", hint=hint, origin=chosen[1].origin)
    name = chosen[0] if chosen else file.value("default")
    if name not in lock.environments:
        hint = suggest(name, lock.environments) + ("" if chosen else ", with `groups`")
        raise InputError(f"{file.path.name} has no environment '{name}'", hint=hint, origin=name.origin)
    return next(typed for typed in lock.environments if typed == name)


def _platform(file: UserFile, lock: PixiLockFile, environment: Text, notes: list[Note]) -> Text:
    """Return the name of the lock's platform entry to import.

    Since format 7, several entries can share an architecture, for example with and without CUDA. `groups` can then
    select one.
    """
    subdir = file.platform.conda_subdir
    locked = [name for name, packages in lock.environments[environment].packages.items() if packages]
    if not (fitting := [name for name in locked if lock.subdir_of(name) == subdir]):
        hint = f"run `pixi workspace platform add {subdir}`"
        for name, other in lock.environments.items():
            if any(lock.subdir_of(platform) == subdir and packages for platform, packages in other.packages.items()):
                hint = f"choose a pixi environment that has some, such as `groups: [{name}]`"
        what, subdirs = f"the environment '{environment}'", set(map(lock.subdir_of, locked))
        raise nothing_for_the_platform(file, what, subdirs, hint, environment.origin)
    if named := [name for name in fitting if name in file.groups]:
        return named[0]
    taken = next((name for name in fitting if name == subdir), fitting[0])
    if others := [name for name in fitting if name != taken]:
        notes.append(
            Note(taken.origin, f"the platform {taken} is used; for {' or '.join(others)}, name it in `groups`")
        )
    return taken
