"""Finds the source package of each locked Debian package, which is what Debian's advisories name."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from envkiln.base.facts import read_facts
from envkiln.judge.scan.contents.packages import ScannedPackage, Uncovered
from envkiln.judge.scan.data.systems import system_ecosystem
from envkiln.model.lock import Deb
from envkiln.model.ubuntu import is_ubuntu

OWN_VERSIONS = Path(__file__).with_name("debian_own_versions.yaml")
_POOL = re.compile(r"pool/.+/((?:lib)?\w)/(?P<source>\1[^/]*)/[^/]+")


def debian_contents(os: str, shipped: Sequence[Deb], locked: Sequence[Deb]) -> Iterator[ScannedPackage | Uncovered]:
    """Yield each Debian package in the image (`shipped`) with the name and version of its source package.

    If a package's version differs from its source's, take the source's version from another package in `locked` that
    has the same source. Ubuntu's pins record the source's version themselves.
    """
    ecosystem = system_ecosystem(*os.split("-", 1))
    lenders = [deb for deb in locked if not _has_own_version(deb)]
    unknown = []
    for deb in shipped:
        source = source_of(deb)
        lender = (
            deb
            if not _has_own_version(deb)
            else _same_upload(deb, [one for one in lenders if source_of(one) == source])
        )
        if source and is_ubuntu(os):
            yield ScannedPackage("debian", deb.name, deb.version, ecosystem, source, deb.source_version or deb.version)
        elif source and lender:
            yield ScannedPackage("debian", deb.name, deb.version, ecosystem, source, without_rebuild(lender.version))
        else:
            unknown.append(deb.name)
    if unknown:
        reason = "the lock doesn't record the source package or its version; scan the built image"
        yield Uncovered("debian", reason, tuple(unknown))


def without_rebuild(version: str) -> str:
    """Remove a suffix such as +b1, which Debian adds to a version when it recompiles the same source."""
    return re.sub(r"\+b\d+$", "", version)


def _same_upload(deb: Deb, siblings: Sequence[Deb]) -> Deb | None:
    """Return a package in `siblings` that was built from the same version of the source as `deb`, or None.

    `siblings` have the same source package, but pins are updated one by one, so their versions may differ. Packages of
    one source version share their Debian revision.
    """
    return next((sibling for sibling in siblings if _revision(sibling) == _revision(deb)), None)


def _revision(deb: Deb) -> str:
    return without_rebuild(deb.version).rpartition("-")[2]


def source_of(deb: Deb) -> str:
    """Return the name of a package's source, from its folder in Debian's pool.

    Return "" for a file outside the pool.
    """
    return match["source"] if (match := _POOL.fullmatch(deb.path)) else ""


def _has_own_version(deb: Deb) -> bool:
    return not {"*", deb.name}.isdisjoint(_own_versions().get(source_of(deb), ()))


@cache
def _own_versions() -> dict[str, list[str]]:
    return read_facts(OWN_VERSIONS, dict[str, list[str]])
