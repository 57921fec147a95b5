"""The parent that a cell extends: another cell, a lock file or a published image."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from envkiln.base.hashing import fingerprint
from envkiln.model.closure import base_names, debian_closure
from envkiln.model.lock import BASE_IMAGE, Deb, Lock, Pinned, Sha256
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import ABSENT, AXES


class _Lenient(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)


class RecordedSource(_Lenient):
    against: tuple[str, ...] = ()


class SpecRecord(_Lenient):
    """The copy of a spec that envkiln stores in each image, limited to the keys needed in order to extend that image.

    Images of edition 1 have only a few of these keys.
    """

    cell: str
    python: str
    cuda: str = ABSENT
    pytorch: str = ABSENT
    tensorflow: str = ABSENT
    jax: str = ABSENT
    platform: Literal["linux/amd64", "linux/arm64"]
    os: str
    features: tuple[str, ...] = ()
    apt: tuple[str, ...] = ()
    pip_constraints: tuple[str, ...] = ()
    pip_options: tuple[str, ...] = ()
    sources: dict[str, RecordedSource] = {}
    workdir: str | None = None
    run: tuple[str, ...] = ()
    certificates: tuple[str, ...] = ()
    extends: "SpecRecord | None" = None

    @property
    def axes(self) -> dict[str, str]:
        return {axis: getattr(self, axis) for axis in AXES}

    @property
    def lineage(self) -> Iterator["SpecRecord"]:
        """Yield this image's spec, then the spec of the image that it extends, and so on."""
        yield self
        yield from self.extends.lineage if self.extends else ()


class ImagePin(Pinned):
    """The spec, lock and layers of a published image.

    They are saved beside the locks, so that reading a matrix does not need the registry.
    """

    format: int = Field(le=1)
    image: Sha256
    """The digest of the image's manifest for one architecture."""
    layers: tuple[str, ...]
    replaced: tuple[str, ...]
    """The packages that a source build replaced, so that the image contains only their metadata."""
    spec: SpecRecord
    lock: Lock

    @property
    def digest(self) -> str:
        return f"sha256:{self.image}"


@dataclass(frozen=True)
class Parent:
    named: Text
    """The value of `extends`."""
    record: SpecRecord
    lock: Lock
    has_layers: bool
    """False for a lock file, which provides package pins but no layers."""
    image: ImagePin | None = None

    @property
    def shipped_debs(self) -> list[Deb]:
        """Return the Debian packages in the parent's image, without the build tools that its lock also pins."""
        lock = self.lock
        names = [*base_names(lock.rules, lock.os, lock.debian), *self.record.apt, *lock.needed_apt]
        return debian_closure(names, lock.debian)

    @property
    def lock_hash(self) -> str:
        return fingerprint(self.lock.as_in_the_image().model_dump(mode="json", exclude_defaults=True))


def record_of_a_lock(lock: Lock) -> SpecRecord:
    """Reconstruct from a lock file the spec keys that a cell needs in order to extend it.

    The axes are parsed from the locked cell's name.
    """
    axes = dict(re.findall(r"([a-z]+)([\d.]+)", lock.cell.partition(":")[2]))
    python = axes.pop("py", "")
    request = (lock.basis and lock.basis.request) or {}
    return SpecRecord.model_validate(
        {**request, **axes, "cell": lock.cell, "python": python, "platform": lock.platform, "os": lock.os}
    )


def shown_by_lock(lock: Lock) -> dict[str, Any]:
    """Infer the matrix keys `from_pypi`, `conda_cli`, `base_python` and `os` from a parent's lock.

    A cell inherits these keys, and the parent's spec may not have been recorded.
    """
    wheels = {wheel.name for wheel in lock.pypi}
    return {
        "from_pypi": [name for name, known in lock.rules.frameworks.items() if known.distribution in wheels],
        "conda_cli": bool(lock.conda_cli) or any(package.name == "conda" for package in lock.conda),
        "base_python": bool(lock.base and lock.base.python),
        "os": None if lock.os == BASE_IMAGE else lock.os,
    }
