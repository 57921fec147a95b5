"""The Python distributions that an image's `python3` can import, whoever installed them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from envkiln.image.inventory import InstalledPackage


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str
    site_packages: str
    files: Collection[str]
    """Absolute paths."""
    requires: Sequence[str] = ()
    conda_name: str | None = None
    """The name of the conda package that holds it, if conda installed it."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def distributions_in(installed: Sequence[InstalledPackage], sites: Collection[str]) -> dict[str, Distribution]:
    of_conda, found = [one for one in installed if one.manager == "conda"], {}
    for one in (one for one in installed if one.manager == "pip" and one.folder in sites):
        owner = next((owner for owner in of_conda if one.record_path in owner.files), None)
        # conda's list of files is the fuller one.
        files, conda_name = (owner.files, owner.name) if owner else (one.files, None)
        found[one.name] = Distribution(one.name, one.version, one.folder, files, one.record.requires, conda_name)
    return found


def distributions_named(names: Collection[str], distributions: Mapping[str, Distribution]) -> frozenset[str]:
    """Return the distributions that have one of these names, or that a conda package of such a name holds."""
    wanted = set(map(canonicalize_name, names))
    return frozenset(
        name
        for name, one in distributions.items()
        if name in wanted or canonicalize_name(one.conda_name or "") in wanted
    )
