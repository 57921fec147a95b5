"""The Python distributions that an image's `python3` can import, whoever installed them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envkiln.image.inventory import InstalledPackage


@dataclass(frozen=True, eq=False)
class InstalledDistribution:
    name: str
    version: str
    site_packages: str
    files: Collection[str]
    """The absolute paths of the distribution's files."""
    requires: Sequence[str] = ()
    conda_name: str | None = None
    """The name of the conda package that contains the distribution, if conda installed it."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @cached_property
    def requirements(self) -> list[Requirement]:
        """Return the distribution's requirements, including those of its extras, with normalised project names."""
        found = []
        for line in self.requires:
            with suppress(InvalidRequirement):
                found.append(requirement := Requirement(line))
                requirement.name = canonicalize_name(requirement.name)
        return found

    def always_needs(self, name: str) -> bool:
        return any(one.name == name and "extra" not in str(one.marker) for one in self.requirements)

    def modules(self) -> Iterator[str]:
        start = f"{self.site_packages}/"
        for path in (path for path in self.files if path.startswith(start) and path.endswith((".py", ".so"))):
            yield path.removeprefix(start).partition(".")[0].removesuffix("/__init__").replace("/", ".")


@dataclass(frozen=True)
class Distributions:
    by_name: Mapping[str, InstalledDistribution]
    root: Path
    """The folder that the image is unpacked in."""

    @property
    def versions(self) -> dict[str, str]:
        return {name: one.version for name, one in self.by_name.items()}

    def named(self, names: Collection[str]) -> frozenset[str]:
        """Return the names of the distributions whose own name, or whose conda package's name, is in `names`."""
        wanted = set(map(canonicalize_name, names))
        return frozenset(
            name
            for name, one in self.by_name.items()
            if name in wanted or canonicalize_name(one.conda_name or "") in wanted
        )

    def owner_of_file(self, path: str) -> InstalledDistribution | None:
        return self._by_file.get(path)

    def owner_of_module(self, module: str) -> InstalledDistribution | None:
        """Return the distribution that installed the module, or else the nearest package above the module.

        Return None for a namespace like `google`.
        """
        while module and module not in self._by_module:
            module = module.rpartition(".")[0]
        return self._by_module.get(module)

    def sources_of(self, distribution: InstalledDistribution) -> Iterator[bytes]:
        """Yield the content of each of the distribution's .py files.

        Skip links that leave the image, since an untrusted image could point one at any file on this host.
        """
        for path in (self.root / path[1:] for path in distribution.files if path.endswith(".py")):
            if path.is_file() and path.resolve().is_relative_to(self.root.resolve()):
                yield path.read_bytes()

    @cached_property
    def _by_file(self) -> dict[str, InstalledDistribution]:
        return {path: one for one in self.by_name.values() for path in one.files}

    @cached_property
    def _by_module(self) -> dict[str, InstalledDistribution]:
        return {module: one for one in self.by_name.values() for module in one.modules()}


def distributions_in(installed: Sequence[InstalledPackage], sites: Collection[str], root: Path) -> Distributions:
    of_conda, found = [one for one in installed if one.manager == "conda"], {}
    for one in (one for one in installed if one.manager == "pip" and one.folder in sites):
        owner = next((owner for owner in of_conda if one.record_path in owner.files), None)
        # conda's list of files is more complete than pip's.
        files, conda_name = (owner.files, owner.name) if owner else (one.files, None)
        found[one.name] = InstalledDistribution(
            one.name, one.version, one.folder, files, one.record.requires, conda_name
        )
    return Distributions(found, root)
