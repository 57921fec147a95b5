"""Finds the Python versions that a project names outside its package list: in a version file or in its README."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from envkiln.base.errors import InputError, Origin
from envkiln.spec.language.document import Text, read_text

_SERIES = r"(?P<series>[23]\.\d{1,2})(?!\d)"
# The number in miniconda3-4.7.12 or miniforge3-23.10.0 is the installer's, while miniconda3-3.9-4.12.0 has a Python's.
_AS_A_MANAGER_NAMES_IT = re.compile(
    rf"(?:(?:c?python|pypy|py)[-@]?|miniconda3-(?=[\d.]+-)|=="
    rf"|(?!.*(?:conda|forge|graal|jython|ston))[a-z][\w-]*?[-_](?:py(?:thon)?)?)?{_SERIES}.*"
    r"|(?:cp|py|python)?3(?P<minor>\d{1,2})t?",
    re.IGNORECASE,
)
_RANGE = re.compile(r"[<>~!=][<>~!=\d.,* ]+")
_COMMANDS = re.compile(
    r"\b(?:conda|mamba|micromamba)\s+(?:env\s+)?(?:create|install)\b[^\n`]*?"
    r"(?<![\w-])python[ \t]*={1,2}[ \t]*[\"']?(3\.\d+)"
    r"|\b(?:uv|virtualenv|mkvirtualenv|pipenv)\b[^\n`]*?\s(?:-p|--python)[= ]+[\"']?(?:\S*python)?(3\.\d+)"
    r"|\b(?:uv python (?:install|pin)|pyenv (?:install|local|shell|virtualenv)|poetry env use)\s+(?:\S*python)?(3\.\d+)"
    r"|\b(?:python|py -)(3\.\d+)\s+-m\s+(?:venv|virtualenv)\b"
)
_GUIDE = re.compile(r"(readme|install(ation)?)(\.(md|markdown|rst|txt))?", re.IGNORECASE)


def in_version_files(folders: Iterable[Path]) -> Iterator[Text]:
    """Yield a version range for each Python version in the version files of pyenv, uv, asdf and Heroku, in order."""
    for folder in folders:
        for name, prefix in ((".python-version", ""), (".tool-versions", "python "), ("runtime.txt", "")):
            for number, line in enumerate(_lines_of(folder / name), start=1):
                line = " ".join(line.partition("#")[0].split())
                if line.startswith(prefix):
                    yield from (Text(one, Origin(folder / name, number)) for one in _ranges_in(line[len(prefix) :]))


def _ranges_in(line: str) -> Iterator[str]:
    """Yield a range for each Python version on a line of a version file.

    Skip names such as `system` or a virtualenv's.
    """
    if _RANGE.fullmatch(line) and not line.startswith("=="):
        yield line
        return
    words = (word.strip("\"'") for word in re.split(r"[\s:,]+", line))
    for found in filter(None, map(_AS_A_MANAGER_NAMES_IT.fullmatch, words)):
        yield f"=={found['series'] or '3.' + found['minor']}.*"


def in_guides(folders: Iterable[Path]) -> Iterator[Text]:
    """Yield a version range for each README or INSTALL command that selects a Python, such as `conda create`."""
    for folder in folders:
        guides = (
            path for inner in (folder, folder / "docs") for path in inner.glob("*") if _GUIDE.fullmatch(path.name)
        )
        for path in sorted(guides, key=lambda path: (path.parent, path.stem.lower() != "readme", path.name)):
            command = ""
            for number, line in enumerate(_lines_of(path), start=1):
                command = f"{command} {line[:1000].rstrip()}"
                if command.endswith("\\"):
                    command = command[-1000:-1]
                    continue
                for found in _COMMANDS.finditer(command):
                    yield Text(f"=={next(filter(None, found.groups()))}.*", Origin(path, number))
                command = ""


def _lines_of(path: Path) -> list[str]:
    """Return a file's lines on a best-effort basis.

    The file is only a hint, so a huge or non-UTF-8 file is not an error.
    """
    if not path.is_file():
        return []
    try:
        return read_text(path).splitlines()
    except InputError:
        with suppress(OSError), path.open(encoding="latin-1") as stream:
            return stream.read(10**6).splitlines()
    return []
