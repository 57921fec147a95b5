"""The queries of `release find`: a package with optional version bounds, or an advisory."""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self

from packaging.utils import canonicalize_name
from rattler import Version
from rattler.exceptions import InvalidVersionError

from envkiln.base.errors import InputError
from envkiln.base.progress import Reporter
from envkiln.judge.scan.contents.packages import ScannedPackage
from envkiln.judge.scan.data.advisories import Advisories, Advisory
from envkiln.judge.scan.data.index import PYPI
from envkiln.judge.scan.data.ranges import Undecided
from envkiln.judge.scan.data.systems import DEBIAN, UBUNTU, family_of
from envkiln.judge.scan.data.versions import BadVersion, debian_order, pypi_order
from envkiln.ship.history.contents import ImageContents, ImagePackage

_ADVISORY_ID = re.compile(
    r"(?i:(CVE|PYSEC|DSA|DLA|USN|MAL)-\d|GHSA(-\w{4}){3}$|(DEBIAN|UBUNTU)-CVE-)|[A-Z]{2,}-\d{4}-\d"
)
_PACKAGE = re.compile(r"(?P<name>[\w@][\w.+/@-]*)\s*\[?(?P<bounds>[^\[\]]*)\]?", re.ASCII)
_BOUND = re.compile(r"\s*(?P<sign>==|!=|<=|>=|<|>|=)\s*(?P<version>\d[\w.+~:!-]*?)(?P<star>\.?\*)?\s*", re.ASCII)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Hit(NamedTuple):
    kind: str
    name: str
    version: str
    inferred: bool = False
    """Whether the match is a guess, based on a Debian advisory for what is assumed to be the same upstream project."""
    doubt: str | None = None
    """The reason why envkiln can't tell whether this version matches. Such a hit is still listed."""


class Bound(NamedTuple):
    sign: str
    version: str
    is_prefix: bool

    def allows(self, package: ImagePackage) -> bool:
        """Return whether the package's version is within this bound. Raise `BadVersion` if they can't be compared."""
        order, version = _order_of(package.kind), _as_precise_as(self.version, package)
        if self.sign in _COMPARISONS:
            return bool(_COMPARISONS[self.sign](order(version), order(self.version)))
        if self.is_prefix:
            is_equal = bool(re.match(rf"{re.escape(self.version)}(?!\d)", version))
        else:
            is_equal = version == self.version or order(version) == order(self.version)
        return is_equal == (self.sign != "!=")


@dataclass(frozen=True)
class PackageQuery:
    name: str
    bounds: Sequence[Bound]

    @classmethod
    def parse(cls, typed: str) -> Self:
        parts = _PACKAGE.fullmatch(typed.strip())
        texts = parts["bounds"].split(",") if parts and parts["bounds"] else []
        if not parts or len(bounds := list(filter(None, map(_bound, texts)))) < len(texts):
            hint = "write a name such as urllib3, with bounds such as 'urllib3>=2,<2.0.6', or an advisory's id"
            raise InputError(f"can't read '{typed}' as a package", hint=hint)
        return cls(canonicalize_name(parts["name"]), bounds)

    def hits(self, contents: ImageContents) -> Iterator[Hit]:
        for package in contents.packages:
            if self.name in (canonicalize_name(package.name), canonicalize_name(package.source)):
                hit = Hit(package.kind, package.name, package.version)
                try:
                    if all(bound.allows(package) for bound in self.bounds):
                        yield hit
                except BadVersion as error:
                    yield hit._replace(doubt=str(error))


class AdvisoryQuery:
    def __init__(self, id: str, advisories: Advisories, reporter: Reporter) -> None:
        if not (named := advisories.named(id)):
            data = ", ".join(f"{ecosystem} of {day}" for ecosystem, day in advisories.dates.items())
            hint = f"search by the package's name, or check the spelling; the advisories are for {data}"
            raise InputError(f"the advisories have no record of {id}, or it was withdrawn", hint=hint)
        for ecosystem in sorted({PYPI, DEBIAN} - {name.partition(":")[0] for name in advisories.dates}):
            reporter.warn(f"there are no advisories for {ecosystem}, so its packages are not searched for {id}")
        self._id, self._advisories, self._reporter = id, advisories, reporter
        self._take(named)
        self._include = cache(self._include_now)

    def _take(self, named: Sequence[Advisory]) -> None:
        self._ids = {advisory.id for advisory in named}
        self._projects = {advisory.project for advisory in named}

    def _include_now(self, ecosystem: str) -> None:
        """Load an ecosystem's advisories on demand. Ubuntu's are only fetched once an Ubuntu image is found."""
        if not self._advisories.date_of(ecosystem):
            cause = f"there are no advisories for {ecosystem}"
            self._reporter.warn(f"{cause}, so its packages are not searched for {self._id}")
        self._take(self._advisories.named(self._id))

    def hits(self, contents: ImageContents) -> Iterator[Hit]:
        scanned = contents.scanned
        for ecosystem in {package.ecosystem for package in scanned if family_of(package.ecosystem) == UBUNTU}:
            self._include(ecosystem)
        for package in (package for package in scanned if package.project in self._projects):
            hit = Hit(package.kind, package.name, package.version, package.inferred)
            try:
                if self._affects(package):
                    yield hit
            except Undecided as doubt:
                yield hit._replace(doubt=str(doubt))

    def _affects(self, package: ScannedPackage) -> bool:
        if not self._advisories.date_of(package.ecosystem):
            raise Undecided("there are no advisories for this kind of package")
        about = self._advisories.about(package.project, package.ecosystem)
        named = [advisory.affected for advisory in about if advisory.id in self._ids]
        # Try the certain records first, so that a definite match wins over an undecided one.
        named.sort(key=lambda affected: bool(affected.doubt))
        return any(affected.holds(package.project_version) for affected in named)


def is_advisory_id(typed: str) -> bool:
    return bool(_ADVISORY_ID.match(typed.strip()))


def _bound(text: str) -> Bound | None:
    if not (parts := _BOUND.fullmatch(text)) or (parts["star"] and parts["sign"] in _COMPARISONS):
        return None
    # As for conda, =3.0 means 3.0.*.
    return Bound(parts["sign"], parts["version"], is_prefix=bool(parts["star"]) or parts["sign"] == "=")


def _order_of(kind: str) -> Callable[[str], Any]:
    return {"debian": debian_order, "pypi": pypi_order}.get(kind, _conda_order)


def _conda_order(text: str) -> Version:
    """Parse a version with conda's ordering, which also serves for crates, Go modules, npm packages and sources."""
    try:
        version = Version(text.removeprefix("v"))
    except InvalidVersionError:
        raise BadVersion(text) from None
    if re.fullmatch(r"[0-9a-f]{40,}", text):  # Commit ids can't be ordered.
        raise BadVersion(text)
    return version


def _as_precise_as(typed: str, package: ImagePackage) -> str:
    """Return the package's version without the Debian epoch or revision, where the typed version has none.

    For example, 1:1.2.13-1 becomes 1.2.13 if the user typed 1.2.13.
    """
    version = package.version
    if package.kind == "debian":
        version = version if ":" in typed else version.rpartition(":")[2]
        version = version if "-" in typed else version.rpartition("-")[0] or version
    return version
