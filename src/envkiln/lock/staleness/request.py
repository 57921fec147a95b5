"""Extracts and hashes the parts of a cell's spec that decide its lock."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from envkiln.base.errors import InputError, Origin, suggest
from envkiln.base.hashing import fingerprint
from envkiln.base.secrets import without_credentials
from envkiln.model.channels import channel_name
from envkiln.model.lock import CondaPackage, Lock, PyPIPackage
from envkiln.spec.cell import Cell
from envkiln.spec.language.source import Source
from envkiln.spec.local_inputs import patch_hashes

P = TypeVar("P", CondaPackage, PyPIPackage)


@dataclass(frozen=True)
class Update:
    """The pins that a new lock must choose again, instead of copying them from the old lock."""

    everything: bool = False
    packages: frozenset[str] = frozenset()
    debs: frozenset[str] = frozenset()
    """The Debian packages to update. conda packages with the same names are not affected."""
    conda_limits: tuple[str, ...] = ()
    pip_limits: tuple[str, ...] = ()
    """Extra pip constraints for one solve, such as those of `lock --fix`. They are not part of the spec."""
    gone: frozenset[str] = frozenset()
    """The hashes of files that the mirrors have dropped. Their packages keep their versions."""

    @classmethod
    def of(cls, freed: bool | Iterable[str]) -> Self:
        return cls(everything=freed) if isinstance(freed, bool) else cls(packages=frozenset(freed))

    @property
    def has_limits(self) -> bool:
        return bool(self.conda_limits or self.pip_limits or self.gone)

    def concerns(self, lock: Lock) -> bool:
        is_named = bool(self.packages) and not self.packages.isdisjoint(lock.names)
        return self.everything or is_named or bool(self.debs) or self.has_limits

    def require_known(self, locks: Mapping[Cell, Lock | None]) -> None:
        known = {name for lock in locks.values() if lock and self.packages for name in lock.names}
        for name in sorted(self.packages - known) if known else ():
            hint = suggest(name, known, listing=False)
            origin = Origin(next(iter(locks)).environment.origin.file)
            raise InputError(f"no lock of the chosen cells has a package '{name}'", hint=hint, origin=origin)

    def __contains__(self, name: str) -> bool:
        return self.everything or name in self.packages

    def keeping(self, pins: Iterable[P]) -> list[P]:
        return [pin for pin in pins if pin.name not in self]


def request_of(cell: Cell) -> dict[str, Any]:
    """Return the spec keys that affect solving, independent of line order. URLs are hashed separately."""
    spec = cell.spec
    return {
        "axes": {axis: value for axis, value in cell.axes.items() if value != "none"},
        "os": None if spec.base else spec.os,
        "base": spec.base and base_request(cell),
        "base_python": spec.base_python,
        "extends": (parent := cell.parent)
        and (parent.lock_hash, parent.has_layers, parent.image and parent.image.image),
        "apt": sorted({*spec.feature_apt, *spec.apt}),
        "conda": sorted(spec.conda),
        "conda_constraints": sorted(set(spec.conda_constraints)),
        "conda_cli": spec.conda_cli,
        "pip": sorted(set(spec.pip.wanted)),
        "pip_constraints": sorted(set(spec.pip.constraints)),
        "pip_hashes": spec.pip.hashes,
        "pip_pre": spec.pip.allows_prereleases,
        "pip_dependencies_of": sorted(spec.pip_dependencies_of),
        "pip_direct": sorted((direct.asked, direct.extras, direct.marker) for direct in spec.pip.direct),
        "pip_no_binary": sorted(set(spec.pip.no_binary)),
        "pip_only_binary": sorted(set(spec.pip.only_binary)),
        "pip_overrides": sorted(set(spec.pip_overrides)),
        "pip_exclude": spec.pip_exclude,
        "exclude_newer": spec.exclude_newer,
        "as_of": spec.as_of,
        "uses": spec.uses,
        "from_pypi": sorted(spec.from_pypi),
        "sources": {name: _source_request(source) for name, source in spec.sources.items()}
        | {
            name: (_source_request(source), "cuda" in source.model_fields_set)
            for name, source in spec.pip_builds.items()
            if not source.only_chooses_files
        },
    }


def request_hash(cell: Cell) -> str:
    """Return the hash of the spec keys that affect solving. It is stored in the lock, and so also in the image."""
    request = request_of(cell)
    if cell.rules.hashes_addresses:
        request["channels"] = [channel_name(channel) for channel in cell.spec.channels]
        request["indexes"] = [without_credentials(index) for index in cell.spec.indexes]
    # Leave out empty keys, so that adding a key to the matrix language doesn't make every lock stale.
    return fingerprint({key: value for key, value in request.items() if value})


def base_request(cell: Cell) -> str:
    """Return a hash of the cell's `base` without its registry host, so that a mirror gives the same digest."""
    return fingerprint(re.sub(r"^(?!oci:)([^/]*[.:][^/]*|localhost)/", "", cell.spec.base or ""))[:12]


def code_request(source: Source) -> str:
    return fingerprint(source.ref, source.sha256, source.sdist, source.debian)[:12]


def _source_request(source: Source) -> object:
    locked = {"ref", "sha256", "sdist", "debian", "builder", "toolchain", "against", "cuda"}
    return source.model_dump(mode="json", include=locked, exclude_defaults=True), patch_hashes(source)
