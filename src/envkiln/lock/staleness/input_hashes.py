"""Hashes each input of a solve separately, so that a stale lock can say which input changed."""

import posixpath
import re
from collections.abc import Iterator

from envkiln.base.archives.entry import Tree
from envkiln.base.archives.hashing import tree_hash
from envkiln.base.archives.trees import within
from envkiln.base.hashing import file_sha256, fingerprint
from envkiln.base.secrets import without_credentials
from envkiln.lock.staleness.code_needs import COMPILED, needs_of
from envkiln.lock.staleness.request import request_of
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.language.direct import Direct
from envkiln.spec.local_inputs import local_code, project_folder
from envkiln.spec.needs import needs_path
from envkiln.spec.source_order import PYTHON_BUILDERS

CHANNELS, INDEXES, BASE_ADDRESS = "channels", "indexes", "the address of base"
INDEX_PROJECTS, FIND_LINKS = "the projects of indexes", "--find-links or --no-index"
_DECLARING = re.compile(r"pyproject\.toml|setup\.(py|cfg)|(.*/)?requirements[^/]*(/.*)?\.(txt|in)|VERSION|version\.txt")
"""The files of a Python project that its version and requirements are commonly read from."""
_VERSION_MODULE = re.compile(r"([^/]+/){0,3}(__init__|__about__|_*version_*)\.py")
_VERSION_LINE = re.compile(r"(?m)^(?:__version__|VERSION)\b.*")
_FILE_NAME = re.compile(r"[\w./-]+\.(?:txt|in|pip|toml|cfg|json|ya?ml|py)\b")


def direct_address(direct: Direct) -> str:
    return f"the address of {direct.label}"


def source_address(name: str) -> str:
    return f"the address of sources.{name}"


def input_hashes(cell: Cell) -> dict[str, str]:
    return {str(name): fingerprint(value)[:16] for name, value in _parts(cell) if value}


def changed_parts(cell: Cell, lock: Lock) -> list[str]:
    """Return the names of the inputs that have changed since the lock was made.

    The lock must have metadata (`basis`).
    """
    assert lock.basis
    then, now = lock.basis.hashes, input_hashes(cell)
    return [name for name in then | now if then.get(name) != now.get(name)]


def _parts(cell: Cell) -> Iterator[tuple[str, object]]:
    spec, request = cell.spec, request_of(cell)
    sources = request.pop("sources")
    yield from request.items()
    yield CHANNELS, [without_credentials(f"{channel.rstrip('/')}/") for channel in spec.channels]
    yield INDEXES, [*map(_identity, spec.indexes), *(["--index-url"] if spec.replacing_index else [])]
    yield BASE_ADDRESS, spec.base
    yield "needs.yaml", cell.folder.needs.own_hash if needs_path(cell.environment.origin.file).exists() else None
    yield INDEX_PROJECTS, [(_identity(index), sorted(set(only))) for index, only in spec.index_projects.items()]
    yield FIND_LINKS, [*map(_identity, spec.pip.find_links), *([] if spec.pip.uses_indexes else ["--no-index"])]
    yield from ((f"sources.{name}", sources[name]) for name in sorted(spec.pip_builds) if name in sources)
    for file in (translation.file for translation in cell.translations):
        lines = [
            *(line._replace(channel="").text for line in file.conda),
            *(str(line) for line in file.pip if line.name),
        ]
        yield f"the file {file.path.name}", (sorted(lines), file.declared.python)
    for direct in spec.pip.direct:
        yield from _direct_parts(cell, direct)
        if cell.rules.imports.checks_every_hash:
            yield f"the hash of {direct.label}", direct.further_hashes
    for name, source in sorted(spec.sources.items()):
        yield f"sources.{name}", sources[name]
        yield source_address(name), source.git and _identity(source.git).removesuffix(".git")
        if source.builder in PYTHON_BUILDERS and (source.path or source.overlay or source.only):
            code = local_code(cell, source)
            needs = needs_of(cell, name, source, code)
            yield f"the build requirements of sources.{name}", (needs, "pyproject.toml" in code, sorted(source.only))


def _direct_parts(cell: Cell, direct: Direct) -> Iterator[tuple[str, object]]:
    if direct.kind == "folder":
        code = project_folder(cell, direct)
        code = within(direct.subdirectory, code) if direct.subdirectory else code
        kinds = sorted({posixpath.splitext(path)[1] for path in code} & set(COMPILED))
        versions = _version_lines(code) if cell.rules.building.watches_version_lines else ()
        yield f"what {direct.label} declares", (tree_hash(_declaring(code)), kinds, *versions)
    elif direct.is_local and direct.kind == "file":
        yield f"the file {direct.file}", file_sha256(direct.place.as_path())
    else:
        yield direct_address(direct), _identity(direct.place).removesuffix(".git")


def _declaring(code: Tree) -> Tree:
    """Return the files that declare a project's version and requirements, and the files that those mention."""
    found = [path for path in code if _DECLARING.fullmatch(path)]
    for path in found:
        text = code[path].read().decode(errors="replace") if code[path].kind == "file" else ""
        names = {posixpath.normpath(name) for name in _FILE_NAME.findall(text)}
        lists = {posixpath.basename(name) for name in names if not name.endswith(".py")}
        found += (one for one in code if one not in found and (one in names or posixpath.basename(one) in lists))
    return {path: code[path] for path in found}


def _version_lines(code: Tree) -> list[str]:
    """Return a project's `__version__` lines. Hashing only these means that other edits don't make the lock stale."""
    texts = (code[path].read().decode(errors="replace") for path in code if _VERSION_MODULE.fullmatch(path))
    return sorted(line.strip() for text in texts for line in _VERSION_LINE.findall(text))


def _identity(address: str) -> str:
    """Return a URL without credentials, for hashing.

    Variables stay unexpanded: they may contain a token or a mirror.
    """
    return without_credentials(address, conda_tokens=False).rstrip("/")
