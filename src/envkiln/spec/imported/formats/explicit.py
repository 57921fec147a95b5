"""Reads conda's explicit lists of package URLs, as specified in CEP 23."""

import re
from pathlib import Path

from envkiln.base.errors import InputError, Origin
from envkiln.spec.imported.lines.declared import Declared, UserFile
from envkiln.spec.imported.lines.generated import nothing_for_the_platform, refuse_merge_markers
from envkiln.spec.imported.lines.pinned_files import CondaFile, address_line, is_on_the_public_index, version_line
from envkiln.spec.language.document import Text

DESCRIPTION = "an @EXPLICIT list"
RANK = 6
LARGEST_MB = 10
NAMES = ("conda-linux-*.lock", "conda-*.lock", "*_conda_spec.txt", "*explicit*.txt", "spec-file.txt")

_MARK = "@EXPLICIT"
_COMMAND = "conda list --explicit --md5"
_PIP_COMMENT = re.compile(r"# pip ([\w.-]+) @ (\S+)")
"""A comment that pins a pip package. conda-lock writes such comments, and micromamba installs them."""
_VERSION_IN_A_FILE = re.compile(r"-(\d[^-/]*)(-[^/]+\.whl|\.tar\.gz|\.zip)(#.*)?$")


def recognises(path: Path, text: str) -> bool:
    return _MARK in text and _MARK in map(str.strip, text.split("\n"))


def read(file: UserFile) -> Declared:
    refuse_merge_markers(file, _COMMAND)
    for chosen in (*file.extras, *file.groups):
        raise InputError(f"{DESCRIPTION} has no extras or groups", hint=f"remove '{chosen}'", origin=chosen.origin)
    declared, packages = Declared(is_lock=True), []
    for number, line in enumerate(map(str.strip, file.text.split("\n")), start=1):
        if pip := _PIP_COMMENT.fullmatch(line):
            declared.pip.append(_pip_line(file.value(pip[1], number), file.value(pip[2], number)))
        elif line and line != _MARK and not line.startswith("#"):
            location, _, digest = re.sub(r"\s+#.*", "", line).partition("#")
            packages.append(package := CondaFile(file.value(location, number)))
            algorithm = "sha256" if len(digest) > 32 or digest.startswith("sha256:") else "md5"
            declared.conda.append(package.line(**{algorithm: file.value(digest.removeprefix("sha256:"), number)}))
    _require_platform(file, packages)
    declared.channels = list(dict.fromkeys(package.channel for package in packages))
    return declared


def _pip_line(name: Text, address: Text) -> Text:
    if is_on_the_public_index(address) and (version := _VERSION_IN_A_FILE.search(address)):
        return version_line(name, Text(version[1], address.origin), address, None)
    return address_line(name, address)


def _require_platform(file: UserFile, packages: list[CondaFile]) -> None:
    subdir = file.platform.conda_subdir
    if not packages:
        raise InputError("the list has no packages", hint=f"write it with `{_COMMAND}`", origin=Origin(file.path))
    if not (foreign := [package for package in packages if package.subdir not in (subdir, "noarch")]):
        return
    first = foreign[0]
    if any(package.subdir == subdir for package in packages):
        cause = f"{first.name} is for {first.subdir}, in a list for {subdir}"
        raise InputError(cause, hint="remove this line", origin=first.channel.origin)
    hint = (
        "on the machine that made the list, run `conda env export --from-history >environment.yml`, and name that file"
    )
    raise nothing_for_the_platform(file, "the list", {one.subdir for one in foreign}, hint, first.channel.origin)
