"""Finds the files of a local Python project that its build backend only copies and never reads.

The project is built with a one-line placeholder for each of those files, and the real files are put in afterwards. So
editing such a file does not change the build's cache key, and the backend does not run again. layers/projects.py checks
the result, and builds from the real files if the backend failed on a placeholder or changed one.
"""

import ast
import posixpath
import re
import tomllib

from packaging.utils import canonicalize_name

from envkiln.base.archives.entry import Entry, Tree
from envkiln.base.archives.trees import resolved
from envkiln.model.own_layers import OwnLayerRules, StandInRules

_SETTINGS = ("pyproject.toml", "setup.cfg", "setup.py")
_HOOK_FILES = ("hatch_build.py", "pdm_build.py", "hatch.toml")
_ATTRIBUTE = re.compile(r"""\battr["']?\s*[:=]\s*["']?([\w.]+)""")


def only_copied(code: Tree, subdirectory: str, rules: OwnLayerRules) -> frozenset[str]:
    """Return the paths of the project's files that its build backend only copies.

    Return an empty set if the project has custom build code, which could read any file.
    """
    top, table = f"{subdirectory}/" if subdirectory else "", rules.stand_ins
    texts = {name: _text(code[top + name]) for name in _SETTINGS if top + name in code}
    is_linked = any(code[top + name].kind == "link" for name in texts)
    if is_linked or any(top + name in code for name in _HOOK_FILES) or not _is_declared(texts, table):
        return frozenset()
    settings, has_script = "\n".join(texts.values()), "setup.py" in texts
    attributes = {f"{word}.py" for found in _ATTRIBUTE.findall(settings) for word in found.split(".")}
    is_dynamic = has_script or bool(attributes) or "dynamic" in settings
    named = {*re.findall(r"[\w.+-]+", settings), *attributes} - {"__init__.py"}

    def is_read(path: str, entry: Entry) -> bool:
        folder, name = posixpath.split(path.removeprefix(top))
        if name == "__init__.py":
            # flit reads the project's description from this file's docstring.
            return is_dynamic and folder.count("/") < 2 and ("flit" in settings or "version" in _text(entry).lower())
        if entry.size >= rules.groups["data"].from_bytes and not name.endswith((".md", ".rst", ".toml", ".txt")):
            return False
        is_unsure = not name.endswith(".py") and (has_script or not folder)
        return is_unsure or name in named or bool(re.fullmatch(table.read_by_backends, name))

    read = {resolved(path, code) for path, entry in code.items() if entry.kind != "folder" and is_read(path, entry)}
    return frozenset(path for path, entry in code.items() if entry.kind == "file" and path not in read)


def may_activate(code: Tree) -> bool:
    """Return whether a project may install a conda activation script.

    Such a project's layer must come before the layer that stores the activated environment.
    """
    settings = (_text(entry) for path, entry in code.items() if posixpath.basename(path) in _SETTINGS)
    return any(mark in text for text in (*code, *settings) for mark in ("activate.d", "env_vars.d"))


def _is_declared(texts: dict[str, str], table: StandInRules) -> bool:
    try:
        requires = tomllib.loads(texts.get("pyproject.toml", "")).get("build-system", {}).get("requires", ())
        tools = {canonicalize_name(re.split(r"[^\w.-]", line.strip())[0]) for line in requires}
        nodes = list(ast.walk(ast.parse(texts.get("setup.py", ""))))
    except (ValueError, SyntaxError, AttributeError, TypeError):
        return False
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)}
    return (
        tools.issubset(table.build_requirements)
        and {name.partition(".")[0] for name in imported}.issubset(table.setup_imports)
        and not re.search(table.setup_does_more, texts.get("setup.py", ""))
        and not any(re.search(table.own_build_code, text) for text in texts.values())
    )


def _text(entry: Entry) -> str:
    return entry.read().decode("utf-8-sig", errors="replace")
