"""Hashes each thing that a solve depends on, so that a stale lock can say which one changed."""

from collections.abc import Iterator

from envkiln.base.hashing import fingerprint
from envkiln.base.secrets import without_credentials
from envkiln.lock.code_needs import needs_of
from envkiln.lock.request import request_of
from envkiln.model.lock import Basis, Lock
from envkiln.spec.cell import Cell
from envkiln.spec.local_inputs import local_code
from envkiln.spec.source_order import PYTHON_BUILDERS

CHANNELS, INDEXES, BASE_ADDRESS = "channels", "indexes", "the address of base"


def source_address(name: str) -> str:
    return f"the address of sources.{name}"


def basis_of(cell: Cell) -> Basis:
    return Basis(hashes={str(name): fingerprint(value)[:16] for name, value in _parts(cell) if value})


def changed_parts(cell: Cell, lock: Lock) -> list[str]:
    """Of a lock that has a basis."""
    assert lock.basis
    then, now = lock.basis.hashes, basis_of(cell).hashes
    return [name for name in then | now if then.get(name) != now.get(name)]


def _parts(cell: Cell) -> Iterator[tuple[str, object]]:
    spec, request = cell.spec, request_of(cell)
    sources = request.pop("sources")
    yield from request.items()
    yield CHANNELS, [without_credentials(f"{channel.rstrip('/')}/") for channel in spec.channels]
    yield INDEXES, [_identity(index) for index in spec.indexes]
    yield BASE_ADDRESS, spec.base
    for name, source in sorted(spec.sources.items()):
        yield f"sources.{name}", sources[name]
        yield source_address(name), source.git and _identity(source.git).removesuffix(".git")
        if source.builder in PYTHON_BUILDERS and (source.path or source.overlay or source.only):
            code = local_code(source)
            needs = needs_of(cell, name, source, code)
            yield f"the build requirements of sources.{name}", (needs, "pyproject.toml" in code, sorted(source.only))


def _identity(address: str) -> str:
    """With its variables as typed, since one may hold a token and another this host's mirror."""
    return without_credentials(address, conda_tokens=False).rstrip("/")
