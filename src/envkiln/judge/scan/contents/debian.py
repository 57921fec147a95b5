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
    """A package that has a version of its own takes its source's from another of the `locked` ones.
    Ubuntu's pins state it."""
    ecosystem = system_ecosystem(*os.split("-", 1))
    lenders = [deb for deb in locked if not _has_own_version(deb)]
    unknown = []
    for deb in shipped:
        source = source_of(deb)
        lender = (
            deb if not _has_own_version(deb) else _lender(deb, [one for one in lenders if source_of(one) == source])
        )
        if source and is_ubuntu(os):
            yield ScannedPackage("debian", deb.name, deb.version, ecosystem, source, deb.source_version or deb.version)
        elif source and lender:
            yield ScannedPackage("debian", deb.name, deb.version, ecosystem, source, without_rebuild(lender.version))
        else:
            unknown.append(deb.name)
    if unknown:
        reason = "the lock doesn't tell the source package or its version; scan the built image"
        yield Uncovered("debian", reason, tuple(unknown))


def without_rebuild(version: str) -> str:
    """Debian adds +b1 when it compiles the same source again."""
    return re.sub(r"\+b\d+$", "", version)


def _lender(deb: Deb, siblings: Sequence[Deb]) -> Deb | None:
    """Pins move one by one, so a sibling may be of another upload. Those of one upload end alike."""
    return next((sibling for sibling in siblings if _revision(sibling) == _revision(deb)), None)


def _revision(deb: Deb) -> str:
    return without_rebuild(deb.version).rpartition("-")[2]


def source_of(deb: Deb) -> str:
    """Debian's pool has a folder for each source package. A file that lies elsewhere has none."""
    return match["source"] if (match := _POOL.fullmatch(deb.path)) else ""


def _has_own_version(deb: Deb) -> bool:
    return not {"*", deb.name}.isdisjoint(_own_versions().get(source_of(deb), ()))


@cache
def _own_versions() -> dict[str, list[str]]:
    return read_facts(OWN_VERSIONS, dict[str, list[str]])
