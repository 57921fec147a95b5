"""Converts uv and Poetry commands that install a project's dependencies to the `from` key."""

import posixpath
import re
import tomllib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from envkiln.base.errors import InputError
from envkiln.lock.importing.dockerfile.drafting.lifting import (
    CommandOptions,
    Lifting,
    read_options,
    require,
)
from envkiln.lock.importing.dockerfile.drafting.python_packages import (
    add_file,
    add_requirements,
    enter_environment,
    require_the_environment,
)
from envkiln.lock.importing.dockerfile.drafting.variables import is_known
from envkiln.lock.importing.dockerfile.idioms.pip import (
    build_wheels,
    choose_python,
    make_venv,
    requirement_line,
    run_pip,
)
from envkiln.lock.importing.own_project import why_no_package
from envkiln.spec.language.document import read_text

_UV_SYNC = (
    "frozen locked no-dev dev no-install-project no-install-workspace no-editable extra= all-extras group= no-group= "
    "no-default-groups all-groups no-cache compile-bytecode link-mode= quiet verbose inexact active python= no-progress"
)
_POETRY = (
    "no-root no-dev only= with= without= extras= all-extras no-interaction no-ansi no-cache sync compile quiet "
    "verbose no-directory format= output= without-hashes without-urls"
)


def _uv(at: Lifting) -> bool:
    python = at.draft.python
    match at.arguments:
        case ["pip", *words]:
            return run_pip(at, words)
        case ["venv", *words]:
            return make_venv(at, words)
        case ["python", "install" | "pin", version] if re.fullmatch(r"3\.\d+(\.\d+)?", version):
            require(not at.draft.uses_base_python)
            python.version = at.traced(version)
        case ["build", *words] if {*words} <= {"--wheel"}:
            build_wheels(at, "dist", [requirement_line(at, ".")])
        case ["export", *words]:
            options = read_options(
                words, "qo:", f"{_UV_SYNC} format= output-file= no-hashes no-emit-project no-emit-workspace"
            )
            require("--no-emit-project --no-emit-workspace" in options)
            _export(at, options.last("-o --output-file"), _uv_selection(_without_output(at), options))
        case ["sync", *words]:
            _sync(at, read_options(words, "qvp:", _UV_SYNC))
        case _:
            return False
    return True


def _uv_selection(at: Lifting, options: CommandOptions) -> dict[str, Any]:
    file, settings = _project_file(at, "uv.lock")
    declared, of_uv = settings.get("dependency-groups", {}), settings.get("tool", {}).get("uv", {})
    usual = of_uv.get("default-groups", ["dev"] if "dev" in declared or "dev-dependencies" in of_uv else [])
    if usual == "all" or "--all-groups" in options:
        usual = [*declared]
    left_out = [*options.all("--no-group"), *(["dev"] if "--no-dev" in options or _is_set(at, "UV_NO_DEV") else [])]
    groups = [*([] if "--no-default-groups" in options else usual), *options.all("--group")]
    return _selection(file, options, settings, [group for group in groups if group not in left_out])


def _sync(at: Lifting, options: CommandOptions) -> None:
    installs_itself = "--no-install-project --no-install-workspace" not in options
    prefix = at.draft.python.own_prefix or at.path(at.variable("UV_PROJECT_ENVIRONMENT") or ".venv")
    selection, python = _uv_selection(at, options), at.draft.python
    if "--inexact" not in options and python.file and python.file.value["file"] == selection["file"]:
        python.file = None
    is_editable = "--no-editable" not in options and not _is_set(at, "UV_NO_EDITABLE")
    _take(at, selection, prefix, installs_itself, is_editable=is_editable)
    choose_python(at, options)


def _is_set(at: Lifting, name: str) -> bool:
    return at.variable(name).lower() in ("1", "true", "yes", "on")


def _poetry(at: Lifting) -> bool:
    if at.arguments[:1] == ["config"] and "virtualenvs.in-project" in at.arguments:
        at.draft.python.configured["in-project"] = at.arguments[-1]
        return True
    if at.arguments[:2] == ["self", "add"]:
        return all(word.startswith("poetry-plugin-export") for word in at.arguments[2:])
    if at.arguments[:1] == ["build"]:
        build_wheels(at, "dist", [requirement_line(at, ".")])
        return True
    options = read_options(at.arguments, "nqvE:f:o:", _POETRY)
    require(options.operands in (["install"], ["sync"], ["export"]))
    # Only Poetry knows which of its sources these credentials belong to, so the command stays a step.
    variables = at.draft.variables.own | at.command.own_variables
    require(not any(name.startswith(("POETRY_HTTP_BASIC", "POETRY_CERTIFICATES")) for name in variables))
    is_an_export = options.operands == ["export"]
    file, settings = _project_file(_without_output(at) if is_an_export else at, "poetry.lock")
    of_poetry = settings.get("tool", {}).get("poetry", {})
    usual = [name for name, group in of_poetry.get("group", {}).items() if not group.get("optional")]
    usual += [*(["dev"] if "dev-dependencies" in of_poetry else []), *settings.get("dependency-groups", {})]
    only, more, fewer = (",".join(options.all(name)).split(",") for name in ("--only", "--with", "--without"))
    require("--only" not in options or "main" in only)
    left_out = ["", "main", *fewer, *(["dev"] if "--no-dev" in options else [])]
    asked = only if "--only" in options else more if is_an_export else [*usual, *more]
    selection = _selection(file, options, settings, [name for name in asked if name not in left_out])
    if is_an_export:
        _export(at, options.last("-o --output"), selection)
    else:
        in_project = at.variable("POETRY_VIRTUALENVS_IN_PROJECT") or at.draft.python.configured.get("in-project")
        prefix = at.path(".venv") if in_project in ("1", "true", "True") else ""
        _take(at, selection, at.draft.python.own_prefix or prefix, "--no-root" not in options, is_editable=True)
    return True


def _without_output(at: Lifting) -> Lifting:
    return replace(at, command=replace(at.command, written=[]))


def _export(at: Lifting, output: str, selection: dict[str, Any]) -> None:
    """Record the requirements file that `uv export` or `poetry export` would write.

    The file is never created. A later `pip install -r` of it installs from the project's lock instead.
    """
    require(len(files := [*filter(None, [output]), *at.command.written]) == 1)
    entry = at.place(at.untouched(files[0]), "wheels", selection=selection)
    entry.is_consumed, entry.is_folder = True, False


def _project_file(at: Lifting, lock: str) -> tuple[Path, dict[str, Any]]:
    require_the_environment(at)
    require(is_known(*at.arguments))
    project, settings = at.host_file("pyproject.toml"), {}
    with suppress(InputError, ValueError):
        settings = tomllib.loads(read_text(project))
    locked = at.draft.host_path(at.path(lock))
    is_named = locked and (locked.exists() or at.draft.at(at.path(lock)))
    return at.host_file(lock) if is_named else project, settings


def _selection(file: Path, options: CommandOptions, settings: dict[str, Any], groups: list[str]) -> dict[str, Any]:
    """Return the value of `from`: the file, with the extras and dependency groups that the command selects."""
    of_poetry = settings.get("tool", {}).get("poetry", {})
    declared = settings.get("project", {}).get("optional-dependencies") or of_poetry.get("extras", {})
    extras = [*declared] if "--all-extras" in options else " ".join(options.all("-E --extra --extras")).split()
    return {"file": file, "extras": [*dict.fromkeys(extras)], "groups": [*dict.fromkeys(groups)]}


def _take(at: Lifting, selection: dict[str, Any], prefix: str, installs_itself: bool, *, is_editable: bool) -> None:
    file, here = selection["file"], at.path(".")
    # The project is installed only if its code has been copied by then.
    copies = (one for one in (*at.draft.below(here), *at.draft.containing(here)) if one.host)
    has_code = any(one.is_folder or one.path.endswith(".py") for one in copies)
    is_a_package = installs_itself and has_code and (not file.exists() or not why_no_package(file.parent))
    lines = [requirement_line(at, ".", is_editable=is_editable)] if is_a_package else []
    if prefix and posixpath.normpath(prefix) not in ("/usr", "/usr/local"):
        enter_environment(at, prefix)
    add_requirements(at, lines)
    add_file(at, selection)
    at.draft.python.projects_by[at.line] = at.command.key


def _pipx(at: Lifting) -> bool:
    require(len(at.arguments) == 2 and at.arguments[0] == "install")
    require(re.fullmatch(r"(poetry|uv)([=<>~].*)?", at.arguments[1]))
    at.draft.python.tools.append(at.traced(at.arguments[1]))
    return True


LIFTERS = {"uv": _uv, "poetry": _poetry, "pipx": _pipx}
