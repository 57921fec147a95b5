"""Adds symlinks from the paths of the Dockerfile's Python to the cell's Python, so that those paths keep working."""

import posixpath
import re
from pathlib import Path

from envkiln.lock.importing.dockerfile.drafting.draft import Draft, Traced, is_within
from envkiln.lock.importing.dockerfile.drafting.python_packages import name_of
from envkiln.model.paths import CONDA_PREFIX

_ACTIVATE = "# The image's one Python environment is always active.\ndeactivate() { :; }\n"
_IN_A_PREFIX = re.compile(
    r"(?<![\w./-])(/(?:usr/local|(?:root|home/\w+)/\.local)/bin/[\w.-]+|/usr/bin/(?:python|pip)[\d.]*"
    r"|/usr/local/lib/python3\.\d+)(?![\w.-])"
)


def what_runs(draft: Draft) -> str:
    """Return the text of a Dockerfile stage's steps, commands, variables and copied scripts, joined into one string.

    Callers search it to find out which programs and paths the image uses.
    """
    texts = [*(step.words for step in draft.steps), *draft.variables.env.values()]
    commands = (draft.keys[key].value for key in ("entrypoint", "command", "healthcheck") if key in draft.keys)
    texts += (" ".join(one["command"] if isinstance(one, dict) else one) for one in commands)
    texts += (one.keys.get("text") or one.keys.get("link") or "" for one in draft.placed)
    texts += (_programs_in(host) for one in draft.placed if one.host for host in one.leaves.values() or [one.host])
    return "\n".join([*texts, ""])


def _programs_in(host: Path) -> str:
    if host.suffix not in (".sh", ".py", ".conf", "") or not host.is_file() or host.is_symlink():
        return ""
    with host.open(errors="replace") as file:
        start = file.read(20_000)
    first = start.partition("\n")[0] if start.startswith("#!") else ""
    return start if host.suffix in (".sh", ".conf") or first.endswith("sh") else first


def python_links(draft: Draft, running: str) -> dict[str, Traced]:
    """Return `files` entries that link the Dockerfile's Python paths to the cell's Python.

    `running` is the text from `what_runs`, which is searched for the paths that are in use.
    """
    python = draft.python
    if draft.uses_base_python:
        return {}
    links = {}
    for path, line in python.prefixes.items():
        # The outer prefix is itself a link, so a link inside it has to be created in the cell's prefix.
        outer = next((one for one in python.prefixes if one not in (path, "/usr/local") and is_within(path, one)), None)
        if path != "/usr/local":
            links[CONDA_PREFIX + path.removeprefix(outer) if outer else path] = Traced({"link": CONDA_PREFIX}, line)
    if python.own_prefix and not python.has_conda:
        line = python.prefixes.get(python.own_prefix, draft.line)
        links[f"{CONDA_PREFIX}/bin/activate"] = Traced({"text": _ACTIVATE}, line)
    usual = ["/usr/local/bin/python", "/usr/local/bin/python3"] if "/usr/local" in python.prefixes else []
    for path in sorted({*_IN_A_PREFIX.findall(running), *usual}):
        if _is_pythons(draft, path):
            links[path] = Traced({"link": CONDA_PREFIX + re.sub(r"^.*(?=/(bin|lib)/)", "", path)}, draft.line)
    for path, tool in python.tool_paths.items():
        if re.search(rf"(?<![\w./-]){re.escape(path)}\b", running):
            links[path] = Traced({"link": f"{CONDA_PREFIX}/bin/{tool}"}, draft.line)
    return links


def _is_pythons(draft: Draft, path: str) -> bool:
    """Return whether the file at `path` most likely came from the Dockerfile's Python or its pip packages."""
    python, name = draft.python, posixpath.basename(path)
    is_in_its_prefix = python.is_the_systems or (not path.startswith("/usr/bin") and "/usr/local" in python.prefixes)
    is_installed = name.startswith(("python", "pip")) or any(name_of(one.value) == name for one in python.pip)
    may_be_built = draft.builds or any(step.is_opaque for step in draft.steps)
    is_written = draft.containing(path) or any(path in step.touches and not step.is_opaque for step in draft.steps)
    return is_in_its_prefix and not is_written and (is_installed or not may_be_built)
