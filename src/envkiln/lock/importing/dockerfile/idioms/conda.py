"""Converts conda, mamba and micromamba commands to the `conda`, `channels` and `from` keys."""

import re
from pathlib import Path

from envkiln.base.errors import InputError, Origin
from envkiln.base.versions import series
from envkiln.lock.importing.dockerfile.drafting.lifting import (
    CommandOptions,
    Lifting,
    NotLiftable,
    read_options,
    require,
)
from envkiln.lock.importing.dockerfile.drafting.python_packages import (
    enter_environment,
    name_of,
    require_the_environment,
)
from envkiln.lock.importing.dockerfile.drafting.variables import is_known, spelled, unknown_names
from envkiln.model.paths import CONDA_PREFIX
from envkiln.spec.imported.lines.conda_line import read_conda_line
from envkiln.spec.language.document import Text, read_text

_LONG = (
    "yes quiet name= prefix= channel= file= override-channels strict-channel-priority freeze-installed prune solver= "
    "force force-reinstall no-default-packages copy all"
)
_OWN_TOOLS = ("conda", "mamba", "pip", "conda-libmamba-solver")


def _conda(at: Lifting) -> bool:
    python = at.draft.python
    require_the_environment(at)
    require(not at.draft.uses_base_python and {*unknown_names(" ".join(at.arguments))} <= at.reading.secrets.keys())
    words = [word for word in at.arguments if word != "--system"]
    if words[:1] == ["config"]:
        require(len(words) == 4 and words[1] in ("--add", "--append", "--prepend") and words[2] == "channels")
        python.channels.insert(len(python.channels) if words[1] == "--append" else 0, at.traced(spelled(words[3])))
        return True
    options = read_options(words[words[:1] == ["env"] :], "yqvn:p:c:f:", _LONG)
    require(options.operands and options.operands[0] in ("install", "create", "update") and is_known(*options.operands))
    action, *specs = options.operands
    files = [
        at.host_file(word) for word in options.all("-f --file") or (["environment.yml"] if words[0] == "env" else [])
    ]
    require(len(files) + bool(files and python.file) < 2 or (python.file and [python.file.value["file"]] == files))
    if files and files[0].suffix == ".txt" and files[0].exists() and "@EXPLICIT" not in (text := read_text(files[0])):
        specs += (spec for line in text.splitlines() if (spec := line.partition("#")[0].strip()))
        files = []
    try:
        lines = [read_conda_line(Text(spec, Origin(at.reading.file, at.line))) for spec in specs]
    except InputError:
        raise NotLiftable from None
    # In a single solve pip's version of a package would win, although conda installed it later. So a conda command that
    # reinstalls one of pip's packages stays a step.
    require(
        {line.name for line in lines}.isdisjoint(name_of(one.value) for one in python.pip if one.line != at.draft.line)
    )
    if prefix := _prefix(at, options, files if action != "install" else []):
        enter_environment(at, prefix)
    python.has_conda = True
    python.pulled_back |= python.uninstalled_by.keys()
    python.channels += (at.traced(spelled(channel)) for channel in options.all("-c --channel"))
    python.file = at.traced({"file": files[0]}) if files else python.file
    if files and action == "create":
        python.version, at.draft.usual_python = None, ""
    for line in lines:
        if line.name == "python" and line.pinned and "." in line.pinned:
            python.version = at.traced(line.pinned)
        elif line.name == "cudatoolkit" and line.pinned:
            python.conda.append(at.traced(line.at(f"={series(line.pinned)}")))
        elif line.name not in _OWN_TOOLS or (line.name == "pip" and line.version):
            earlier = [one for one in python.conda if one.value.name == line.name]
            if line.version or action == "update" or not earlier:
                python.conda = [*(one for one in python.conda if one not in earlier), at.traced(line)]
    return True


def _prefix(at: Lifting, options: CommandOptions, files: list[Path]) -> str:
    name = options.last("-n --name")
    if files and not (name or "-p --prefix" in options):
        found = re.search(r"(?m)^name:\s*['\"]?([\w.-]+)", read_text(files[0])) if files[0].exists() else None
        # If the file is missing or has no name, take the environment's name from where the Dockerfile uses it.
        found = found or re.search(
            r"(?:/envs/|activate |run (?:--\S+ )*(?:-n|--name) |\"-n\", *\")([\w.-]+)", read_text(at.reading.file)
        )
        name = found[1] if found else ""
    if "-p --prefix" in options:
        return "" if (path := at.path(options.last("-p --prefix"))) == CONDA_PREFIX else path
    return f"{CONDA_PREFIX}/envs/{name}" if name not in ("", "base", "root") else ""


LIFTERS = {"conda|mamba|micromamba": _conda}
