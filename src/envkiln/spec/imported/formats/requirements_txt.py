"""pip's requirements file, as people write it and as `pip freeze`, pip-compile and `uv export` do."""

import re
from pathlib import Path

from envkiln.spec.imported.lines.declared import Declared, UserFile
from envkiln.spec.language.requirements import logical_lines

DESCRIPTION = "requirements.txt"
RANK = 55
NAMES = ("requirements.txt", "requirements.in", "requirements/base.txt", "requirements?*.txt")

_COMPILED_FOR = re.compile(r"^#.*?(?:pip-compile with [pP]ython |--python(?:-version)?[ =])(3\.\d+)", re.MULTILINE)


def recognises(path: Path, text: str) -> bool:
    return path.suffix in (".txt", ".in", ".pip") or (
        "requirements" in path.name and path.suffix not in (".yml", ".yaml", ".toml", ".json")
    )


def read(file: UserFile) -> Declared:
    file.require_no_choices(DESCRIPTION)
    lines = list(logical_lines(file.path, file.text))
    if "conda create --name" in file.text:  # As `conda list --export` starts.
        return _from_conda_list(file)
    declared = Declared(pip=lines)
    if found := _COMPILED_FOR.search(file.text):
        declared.python = file.value(f"=={found[1]}.*", file.text.count("\n", 0, found.start()) + 1)
    return declared


def _from_conda_list(file: UserFile) -> Declared:
    declared = Declared()
    for line in logical_lines(file.path, file.text):
        if found := re.fullmatch(r"([^=]+)=([^=]+)=pypi_0", line):
            declared.pip.append(file.value(f"{found[1]}=={found[2]}", line.origin.line))
        else:
            declared.conda.append(line)
    return declared
