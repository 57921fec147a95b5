"""Decides whether `import` installs the user's project itself, in addition to its dependencies."""

import re
import tomllib
from pathlib import Path
from typing import Any

from envkiln.base.errors import EnvkilnError
from envkiln.base.log import log
from envkiln.lock.dev_packages import lacks_a_compiler
from envkiln.lock.environment.resolver import Solvers
from envkiln.lock.staleness.code_needs import COMPILED
from envkiln.model.dev_packages import lack_in
from envkiln.spec.language.direct import Direct
from envkiln.spec.language.document import read_text

_NO_PACKAGE = {
    "tool.uv.package": False,
    "tool.poetry.package-mode": False,
    "tool.pdm.distribution": False,
    "tool.rye.virtual": True,
}
_SIGNS_OF_A_PACKAGE = ("build-system", "project.scripts", "project.gui-scripts", "tool.setuptools", "tool.uv.package")


def project_file(folder: Path) -> Path | None:
    """Return the pyproject.toml, setup.py or setup.cfg that defines a project in `folder`, or None.

    A pyproject.toml that only has tool settings, such as a linter's, doesn't count.
    """
    settings = _settings(folder)
    if _at(settings, "project") or _at(settings, "tool.poetry") or _at(settings, "tool.flit.metadata"):
        return folder / "pyproject.toml"
    if (setup := folder / "setup.py").is_file() and b"setup(" in setup.read_bytes():
        return setup
    return folder / "setup.cfg" if "build-system" in settings and (folder / "setup.cfg").is_file() else None


def why_no_package(folder: Path) -> str | None:
    """Return the reason why the project is not meant to be installed, or None if its files describe a package."""
    settings = _settings(folder)
    for key, value in _NO_PACKAGE.items():
        if _at(settings, key) is value:
            return f"its pyproject.toml says `{key} = {str(value).lower()}`"
    module = re.sub(r"[-_.]+", "_", str(_at(settings, "project.name"))).lower()
    has_its_module = any((place / module / "__init__.py").is_file() for place in (folder, folder / "src"))
    if not (
        (folder / "setup.py").is_file() or has_its_module or any(_at(settings, key) for key in _SIGNS_OF_A_PACKAGE)
    ):
        return "it declares no build system and no scripts"
    code = (path for path in folder.rglob("*") if path.suffix in (".py", *COMPILED) and path != folder / "setup.py")
    return None if any(code) else "its folder has no code"


def is_the_folder(direct: Direct, folder: Path) -> bool:
    return direct.kind == "folder" and (direct.place.as_path() / direct.subdirectory).resolve() == folder.resolve()


def why_it_cant_build(folder: Path, solvers: Solvers) -> str | None:
    """Try to build the project's wheel in the sandbox, and return why that failed, or None.

    The sandbox has no compiler, headers or torch, so a failure that their absence may have caused is ignored.
    """
    candidate = next(
        (one for one in solvers.pip.directs.values() if one.direct and is_the_folder(one.direct, folder)), None
    )
    if not candidate:
        return None
    try:
        failure = solvers.reader.failure_of(candidate, builds_a_wheel=True)
    except EnvkilnError as error:
        log.debug("can't try the build of %s: %s", candidate, error.cause)
        return None
    if not (failure and failure.has_started) or lack_in(failure.output, ()):
        return None
    with solvers.reader.code(candidate) as (tree, project):
        is_compiled = any(path.endswith(COMPILED) for path in tree)
        if project.imports("torch") or (is_compiled and lacks_a_compiler(failure.output)):
            return None
    return f"its build fails: {failure.last_words}"


def _settings(folder: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(folder / "pyproject.toml"))
    except (EnvkilnError, ValueError, RecursionError):
        return {}


def _at(table: Any, dotted: str) -> Any:
    for key in dotted.split("."):
        table = table.get(key) if isinstance(table, dict) else None
    return table
