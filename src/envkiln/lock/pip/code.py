"""Reads a Python project's metadata and build settings from its files, without running any of them."""

import ast
import re
import tomllib
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from functools import cached_property
from typing import Any

from packaging.utils import canonicalize_name
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from envkiln.base.archives.entry import BadArchive, Tree
from envkiln.lock.pip.candidate import CoreMetadata, read_metadata
from envkiln.spec.language.requirements import requirement_name

_DEPENDS_ON_THE_HOST = re.compile(r"\bsys\.|platform\.|environ|getenv")
_ASSIGNS_TO_A_MACRO = re.compile(rb"(?m)^[ \t]+Py_(TYPE|SIZE|REFCNT)\([^\n=]*\) *=[^=]")
_CONFIG_PROGRAM = re.compile(r"\w-config\b|\b(pg|mysql|mariadb|pkg)_?config\b|_posix\b", re.IGNORECASE)
_DEFAULT_BUILD_SYSTEM = {"requires": ["setuptools", "wheel"], "build-backend": "setuptools.build_meta:__legacy__"}
_BuildSystem = TypedDict(
    "_BuildSystem", {"requires": list[str], "build-backend": str, "backend-path": list[str]}, total=False
)
_ProjectTable = TypedDict(
    "_ProjectTable",
    {
        "name": str,
        "version": str,
        "dynamic": list[str],
        "requires-python": str,
        "dependencies": list[str],
        "optional-dependencies": dict[str, list[str]],
    },
    total=False,
)
_Pyproject = TypedDict("_Pyproject", {"build-system": _BuildSystem, "project": _ProjectTable}, total=False)
_PYPROJECT = TypeAdapter(_Pyproject)

warnings.filterwarnings("ignore", module="<unknown>")


@dataclass(frozen=True)
class PythonProject:
    tree: Tree

    @property
    def exists(self) -> bool:
        return "pyproject.toml" in self.tree or "setup.py" in self.tree

    @property
    def build_system(self) -> dict[str, Any]:
        return _DEFAULT_BUILD_SYSTEM | dict(self._pyproject.get("build-system", {}))

    @property
    def name(self) -> str:
        """Return the project's name, or an empty string if it can't be found without running the project's code."""
        return canonicalize_name(self._pyproject.get("project", {}).get("name") or "".join(self.setup_argument("name")))

    @cached_property
    def settings(self) -> str:
        """Return the text of pyproject.toml, setup.cfg and setup.py, without whole-line comments."""
        texts = (self._read(path).decode(errors="replace") for path in ("pyproject.toml", "setup.cfg", "setup.py"))
        return re.sub(r"(?m)^[ \t]*#.*", "", "\n".join(texts))

    @property
    def asks_for_libraries(self) -> bool:
        """Return whether setup.py seems to run pkg-config, pg_config or a similar program."""
        return bool(_CONFIG_PROGRAM.search(self._setup_text))

    @property
    def uses_the_old_c_api(self) -> bool:
        """Return whether the C code assigns to macros such as Py_TYPE with no fallback. Python 3.11 forbids that."""
        texts = [self._read(path) for path in self.tree if path.endswith((".c", ".cpp", ".h"))]
        return any(map(_ASSIGNS_TO_A_MACRO.search, texts)) and not any(b"Py_SET_" in text for text in texts)

    @property
    def has_cuda_code(self) -> bool:
        return any(path.endswith(".cu") for path in self.tree) or "CUDAExtension" in self._setup_text

    def imports(self, module: str) -> bool:
        """Return whether the build requires a module, or setup.py imports it anywhere, even inside a `try`."""
        declared = map(requirement_name, self.build_system["requires"])
        return module in declared or module in _imported(self._setup, ())

    def insists_on(self, module: str) -> bool:
        declared = map(requirement_name, self.build_system["requires"])
        return module in declared or module in _imported(self._setup, (ast.Try, ast.FunctionDef, ast.If))

    def variables(self, ending: str) -> list[str]:
        """Return the environment variables mentioned in setup.py whose names have this ending."""
        return sorted(set(re.findall(rf"""["']([A-Z0-9_]*{ending})["']""", self._setup_text)))

    def certain_metadata(self, is_sdist: bool) -> CoreMetadata | None:
        """Return the metadata if it is static and so the same on every host, or else None.

        PKG-INFO is trusted only in an sdist. Elsewhere it may be older than the other files.
        """
        headers = BytesHeaderParser().parsebytes(self._read("PKG-INFO") if is_sdist else b"")
        project = self._pyproject.get("project", {})
        dynamic = {field.lower() for field in headers.get_all("Dynamic", [])}
        if headers.get("Metadata-Version", "") >= "2.2" and "requires-dist" not in dynamic:
            return self.stated_metadata()
        unknown = set(project.get("dynamic", ())) - ({"version"} if headers["Version"] else set())
        if "name" in project and unknown.isdisjoint({"version", "dependencies", "optional-dependencies"}):
            return _from_table(project, headers["Version"])
        if (
            is_sdist
            and self._egg_info
            and "setup.py" in self.tree
            and not _DEPENDS_ON_THE_HOST.search(self._setup_text)
        ):
            return self.stated_metadata()
        return None

    def stated_metadata(self) -> CoreMetadata:
        """Return the metadata from PKG-INFO or from literals in setup.py.

        It may be right only for the author's machine.
        """
        stated = read_metadata(self._read("PKG-INFO"))
        requires = stated.requires or (*self._egg_requirements(),) or self.setup_argument("install_requires")
        name = stated.name or canonicalize_name("".join(self.setup_argument("name")))
        version = stated.version or "".join(self.setup_argument("version"))
        return stated._replace(
            name=name, version=version, requires=requires, builds_with=self.setup_argument("setup_requires")
        )

    def setup_argument(self, name: str) -> tuple[str, ...]:
        """Return an argument of `setup()` if it is a literal, or a variable set to a literal. Otherwise return ()."""
        nodes = list(ast.walk(self._setup))
        named = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
        calls = (node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("setup"))
        for given in (keyword.value for call in calls for keyword in call.keywords if keyword.arg == name):
            with suppress(ValueError, TypeError):
                value = ast.literal_eval(named.get(given.id, given) if isinstance(given, ast.Name) else given)
                return (value,) if isinstance(value, str) else tuple(map(str, value))
        return ()

    @property
    def _egg_info(self) -> str | None:
        found = (path for path in self.tree if re.fullmatch(r"([^/]+/)?[^/]+\.egg-info/PKG-INFO", path))
        return next(
            (path.removesuffix("/PKG-INFO") for path in found if self._read(path) == self._read("PKG-INFO")), None
        )

    def _egg_requirements(self) -> Iterator[str]:
        conditions: list[str] = []
        for line in filter(None, map(str.strip, self._read(f"{self._egg_info}/requires.txt").decode().splitlines())):
            if line.startswith("["):
                extra, _, marker = line.strip("[]").partition(":")
                conditions = [*([f"({marker})"] if marker else []), *([f'extra == "{extra}"'] if extra else [])]
            else:
                yield f"{line} ; {' and '.join(conditions)}" if conditions else line

    @cached_property
    def _pyproject(self) -> Mapping[str, Any]:
        try:
            return _PYPROJECT.validate_python(tomllib.loads(self._read("pyproject.toml").decode("utf-8-sig")))
        except ValidationError as error:
            key, cause = ".".join(map(str, error.errors()[0]["loc"])), error.errors()[0]["msg"]
            raise BadArchive(f"has a pyproject.toml whose {key} is invalid: {cause}") from None
        except ValueError as error:
            raise BadArchive(f"has a pyproject.toml that can't be read: {error}") from None

    @cached_property
    def _setup_text(self) -> str:
        return self._read("setup.py").decode("utf-8-sig", errors="replace")

    @cached_property
    def _setup(self) -> ast.AST:
        try:
            return ast.parse(self._setup_text)
        except (SyntaxError, ValueError):
            return ast.parse("")

    def _read(self, path: str) -> bytes:
        return self.tree[path].read() if path in self.tree else b""


def with_marker(line: str, marker: str) -> str:
    requirement, _, own = line.partition(";")
    return f"{requirement} ; ({own.strip()}) and {marker}" if own else f"{requirement} ; {marker}"


def _from_table(project: dict[str, Any], version: str | None) -> CoreMetadata:
    extras = project.get("optional-dependencies", {})
    optional = (with_marker(line, f'extra == "{extra}"') for extra, lines in extras.items() for line in lines)
    return CoreMetadata(
        name=canonicalize_name(project["name"]),
        version=str(version or project.get("version", "")),
        requires=(*project.get("dependencies", ()), *optional),
        requires_python=project.get("requires-python"),
        extras=tuple(extras),
    )


def _imported(node: ast.AST, outside_of: tuple[type, ...]) -> Iterator[str]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or ""]
        yield from (module.partition(".")[0].lower() for module in modules)
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, outside_of):
            yield from _imported(child, outside_of)
