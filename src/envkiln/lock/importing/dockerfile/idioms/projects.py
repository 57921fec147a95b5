"""uv and Poetry, which install a project by its lock."""

import posixpath
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from envkiln.base.errors import InputError
from envkiln.lock.importing.dockerfile.drafting.lifting import (
    CommandOptions,
    Lifting,
    NotLiftable,
    read_options,
    require,
)
from envkiln.lock.importing.dockerfile.drafting.python_packages import (
    add_requirements,
    enter_environment,
    require_the_environment,
)
from envkiln.lock.importing.dockerfile.drafting.variables import is_known
from envkiln.lock.importing.dockerfile.idioms.pip import build_wheels, make_venv, requirement_line, run_pip
from envkiln.lock.importing.own_project import why_no_package
from envkiln.spec.language.document import read_text

_UV_SYNC = (
    "frozen locked no-dev dev no-install-project no-install-workspace no-editable extra= all-extras group= no-group= "
    "no-default-groups all-groups no-cache compile-bytecode link-mode= quiet verbose inexact active python= no-progress"
)
_POETRY = (
    "no-root no-dev only= with= without= extras= all-extras no-interaction no-ansi no-cache sync compile quiet "
    "verbose no-directory"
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
            python.version = at.said(version)
        case ["build", *words] if {*words} <= {"--wheel"}:
            build_wheels(at, "dist", [requirement_line(at, ".")])
        case ["sync", *words]:
            _sync(at, read_options(words, "qvp:", _UV_SYNC))
        case _:
            return False
    return True


def _sync(at: Lifting, options: CommandOptions) -> None:
    file, settings = _project_file(at, "uv.lock")
    declared, of_uv = settings.get("dependency-groups", {}), settings.get("tool", {}).get("uv", {})
    usual = of_uv.get("default-groups", ["dev"] if "dev" in declared or "dev-dependencies" in of_uv else [])
    groups = (
        [*declared]
        if usual == "all" or "--all-groups" in options
        else []
        if "--no-default-groups" in options
        else usual
    )
    left_out = [*options.all("--no-group"), *(["dev"] if "--no-dev" in options or at.variable("UV_NO_DEV") else [])]
    groups = [group for group in [*groups, *options.all("--group")] if group not in left_out]
    installs_itself = "--no-install-project --no-install-workspace" not in options
    prefix = at.draft.python.own_prefix or at.path(at.variable("UV_PROJECT_ENVIRONMENT") or ".venv")
    _take(at, file, _extras(options, settings), groups, installs_itself, "--no-editable" not in options, prefix)
    if found := re.search(r"3\.\d+", options.last("-p --python")):
        at.draft.python.version = at.said(found[0])


def _poetry(at: Lifting) -> bool:
    if at.arguments[:1] == ["build"]:
        build_wheels(at, "dist", [requirement_line(at, ".")])
        return True
    options = read_options(at.arguments, "nqvE:", _POETRY)
    require(options.operands in (["install"], ["sync"]))
    file, settings = _project_file(at, "poetry.lock")
    of_poetry = settings.get("tool", {}).get("poetry", {})
    usual = [name for name, group in of_poetry.get("group", {}).items() if not group.get("optional")]
    usual += [*(["dev"] if "dev-dependencies" in of_poetry else []), *settings.get("dependency-groups", {})]
    only, more, fewer = (",".join(options.all(name)).split(",") for name in ("--only", "--with", "--without"))
    require("--only" not in options or "main" in only)
    left_out = ["", "main", *fewer, *(["dev"] if "--no-dev" in options else [])]
    groups = [name for name in (only if "--only" in options else [*usual, *more]) if name not in left_out]
    prefix = at.path(".venv") if at.variable("POETRY_VIRTUALENVS_IN_PROJECT") else ""
    _take(
        at,
        file,
        _extras(options, settings),
        groups,
        "--no-root" not in options,
        True,
        at.draft.python.own_prefix or prefix,
    )
    return True


def _project_file(at: Lifting, lock: str) -> tuple[Path, dict[str, Any]]:
    require_the_environment(at)
    require(is_known(*at.arguments))
    project, settings = at.host_file("pyproject.toml"), {}
    with suppress(InputError, ValueError):
        settings = tomllib.loads(read_text(project))
    locked = at.draft.host_path(at.path(lock))
    is_named = locked and (locked.exists() or at.draft.at(at.path(lock)))
    return at.host_file(lock) if is_named else project, settings


def _extras(options: CommandOptions, settings: dict[str, Any]) -> list[str]:
    declared = settings.get("project", {}).get("optional-dependencies") or settings.get("tool", {}).get(
        "poetry", {}
    ).get("extras", {})
    return [*declared] if "--all-extras" in options else " ".join(options.all("-E --extra --extras")).split()


def _take(
    at: Lifting, file: Path, extras: list[str], groups: list[str], installs_itself: bool, is_editable: bool, prefix: str
) -> None:
    python = at.draft.python
    if python.file and python.file.value["file"] != file:
        raise NotLiftable
    # Poetry installs the project only if its code has been copied by then.
    has_code = any(
        one.is_folder and one.host for one in (*at.draft.below(at.path(".")), *at.draft.holding(at.path(".")))
    )
    is_a_package = installs_itself and has_code and (not file.exists() or not why_no_package(file.parent))
    lines = [requirement_line(at, ".", is_editable=is_editable)] if is_a_package else []
    if prefix and posixpath.normpath(prefix) not in ("/usr", "/usr/local"):
        enter_environment(at, prefix)
    add_requirements(at, lines)
    python.file = at.said({"file": file, "extras": [*dict.fromkeys(extras)], "groups": [*dict.fromkeys(groups)]})
    python.projects_by[at.line] = at.command.key


def _pipx(at: Lifting) -> bool:
    require(len(at.arguments) == 2 and at.arguments[0] == "install")
    require(re.fullmatch(r"(poetry|uv)([=<>~].*)?", at.arguments[1]))
    at.draft.python.tools.append(at.said(at.arguments[1]))
    return True


LIFTERS = {"uv": _uv, "poetry": _poetry, "pipx": _pipx}
