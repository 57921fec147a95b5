"""Reads a requirements file, whether written by hand or by `pip freeze`, pip-compile or `uv export`."""

import re
from collections.abc import Iterator
from pathlib import Path

from envkiln.spec.imported.lines.declared import Declared, LockSource, UserFile
from envkiln.spec.language import requirement_files
from envkiln.spec.language.document import Text
from envkiln.spec.language.requirement_files import logical_lines
from envkiln.spec.language.requirements import requirement_name

DESCRIPTION = "requirements.txt"
RANK = 55
LARGEST_MB = requirement_files.LARGEST_MB
NAMES = ("requirements.txt", "requirements.in", "requirements/base.txt", "requirements?*.txt")

_COMPILED_FOR = re.compile(r"^#.*?(?:pip-compile with [pP]ython |--python(?:-version)?[ =])(3\.\d+)", re.MULTILINE)
_COMPILE_COMMAND = re.compile(r"^# {2,}(pip-compile|uv pip compile)\b(.*)", re.MULTILINE)
_NEVER_COMPILED = frozenset({"pip", "setuptools", "distribute"})


def recognises(path: Path, text: str) -> bool:
    return path.suffix in (".txt", ".in", ".pip") or (
        "requirements" in path.name and path.suffix not in (".yml", ".yaml", ".toml", ".json")
    )


def read(file: UserFile) -> Declared:
    file.require_no_choices(DESCRIPTION)
    lines = logical_lines(file.path, file.text)
    if _is_a_conda_list(file, lines):
        return _from_conda_list(lines)
    declared = Declared(pip=lines, made_from=list(_compiled_from(file)))
    if found := _COMPILED_FOR.search(file.text):
        declared.python = file.value(f"=={found[1]}.*", file.text.count("\n", 0, found.start()) + 1)
    return declared


def _is_a_conda_list(file: UserFile, lines: list[Text]) -> bool:
    """Return whether the file is really the output of `conda list --export`.

    That has NAME=VERSION=BUILD lines below a header comment, though people often delete the builds or the comment.
    """
    has_the_comment = "conda create --name" in file.text
    if not file.rules.knows_conda_lists_by_lines:
        return has_the_comment
    only_condas = re.compile(r"[\w.-]+=[^=\s]+(=[^=\s]+)" + ("?" if has_the_comment else ""))
    return 2 * sum(bool(only_condas.fullmatch(line)) for line in lines) > len(lines)


def _from_conda_list(lines: list[Text]) -> Declared:
    declared = Declared()
    for line in lines:
        if found := re.fullmatch(r"([^=]+)=([^=]+)=pypi_0", line):
            declared.pip.append(Text(f"{found[1]}=={found[2]}", line.origin))
        else:
            declared.conda.append(line)
    return declared


def _compiled_from(file: UserFile) -> Iterator[LockSource]:
    """Yield the file that this requirements file was compiled from, if the header shows it.

    pip-compile and uv write their command into a comment, and list the packages that they left out in other comments.
    """
    if not (command := _COMPILE_COMMAND.search(file.text)):
        return
    left_out = frozenset(map(requirement_name, re.findall(r"^# ?([\w.-]+)(?:==\S+)?$", file.text, re.MULTILINE)))
    # The command's paths are relative to an unknown folder, so accept only a file that is certainly its input.
    words = command[2].split()
    named = {Path(word).name for word in words if word.endswith(".in")}
    if file.path.suffix != ".in" and (f"{file.path.stem}.in" in named or not (named or "pyproject.toml" in command[2])):
        yield LockSource(file.path.with_suffix(".in"), command[1], also_met=left_out | _NEVER_COMPILED)
    elif "pyproject.toml" in words and not any(word.startswith("--only-") for word in words):
        yield LockSource(file.path.with_name("pyproject.toml"), command[1], also_met=left_out | _NEVER_COMPILED)
