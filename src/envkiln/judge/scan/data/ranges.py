"""The versions of one project that an advisory affects."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from envkiln.judge.scan.data.versions import BadVersion, VersionOrder, is_first_upload, pypi_order, upstream_version

Event = Mapping[str, str]
"""An event of an OSV version range, such as {"fixed": "2.0.6"}."""


class Undecided(Exception):
    """The error for when an advisory doesn't show whether a version is affected."""


@dataclass(frozen=True)
class VersionRange:
    introduced: str | None = None
    """The first affected version. None if the range starts with the project's first version."""
    fixed: str | None = None
    last_affected: str | None = None

    def holds(self, version: str, order: VersionOrder) -> bool:
        key = order(version)
        return not (
            (self.introduced and key < order(self.introduced))
            or (self.fixed and key >= order(self.fixed))
            or (self.last_affected and key > order(self.last_affected))
        )

    def upstream(self) -> "VersionRange":
        """Convert a range of Debian versions to upstream versions.

        If Debian fixed a version with its own patch, that upstream version is still affected.
        """
        introduced, fixed, last = (
            version and upstream_version(version) for version in (self.introduced, self.fixed, self.last_affected)
        )
        if self.fixed and not is_first_upload(self.fixed):
            return VersionRange(introduced, last_affected=fixed)
        return VersionRange(introduced, fixed, last)


@dataclass(frozen=True)
class AffectedVersions:
    order: VersionOrder
    ranges: tuple[VersionRange, ...] = ()
    listed: tuple[str, ...] = ()
    """Individual affected versions, in addition to the ranges."""
    doubt: str = ""
    """The reason why the ranges may be incomplete, or "" if they are complete."""
    known: tuple[VersionRange, ...] = ()
    """The affected ranges, completed with the end versions that GitHub gives in a separate field.

    They are used to name a fixed version, and never to call a version unaffected.
    """

    def holds(self, version: str) -> bool:
        """Return whether the version is affected. Raise `Undecided` if the advisory doesn't show that."""
        if version in self.listed:
            return True
        try:
            key = self.order(version)
            if any(span.holds(version, self.order) for span in self.ranges):
                return True
        except BadVersion as error:
            raise Undecided(str(error)) from None
        # On PyPI 2.0 equals 2.0.0, so compare parsed versions too. Debian spells each version only one way.
        if self.order is pypi_order and any(self._is(listed, key) for listed in self.listed):
            return True
        if self.doubt:
            raise Undecided(self.doubt)
        return False

    def may_hold(self, version: str) -> bool:
        """Return whether the version is affected, or may be. An undecided version counts as affected."""
        with suppress(Undecided):
            return self.holds(version)
        return True

    def fixes(self) -> list[str]:
        """Return the fixed versions that end a range, except those that another range affects."""
        spans = self.known or self.ranges
        ends = (span.fixed for span in spans if span.fixed)
        return [end for end in ends if not any(span.holds(end, self.order) for span in spans)]

    def last_from(self, version: str) -> str | None:
        """Return the last affected version of the range that reaches `version` or comes after it, or None if the record
        names none.

        Raise `BadVersion` if a version can't be parsed.
        """
        spans = self.known or self.ranges
        ends = [end for span in spans if (end := span.last_affected)]
        if self.listed and not spans and not self.doubt:
            ends.append(max(self.listed, key=self.order))

        def goes_on(span: VersionRange, end: str) -> bool:
            is_its_end = span.last_affected and self.order(span.last_affected) == self.order(end)
            return span.holds(end, self.order) and not is_its_end

        later = sorted((end for end in ends if self.order(end) >= self.order(version)), key=self.order)
        return next((end for end in later if not any(goes_on(span, end) for span in spans)), None)

    def _is(self, listed: str, key: object) -> bool:
        with suppress(BadVersion):
            return bool(self.order(listed) == key)
        return False


def ranges_of(events: Iterable[Event], order: VersionOrder) -> Iterator[VersionRange]:
    """Yield the version ranges that OSV's events describe, which may come in any order.

    Raise `BadVersion` if a version can't be parsed.
    """
    pairs = [(version, kind) for event in events for kind, version in event.items() if kind != "limit"]
    is_open, start = ("0", "introduced") in pairs, None
    ordered = sorted((pair for pair in pairs if pair != ("0", "introduced")), key=lambda pair: order(pair[0]))
    for _, same_version in groupby(ordered, key=lambda pair: order(pair[0])):
        here = defaultdict(str, {kind: version for version, kind in same_version})
        if is_open and here["fixed"]:
            yield VersionRange(start, fixed=here.pop("fixed"))
            is_open = False
        # A range that is fixed where it starts is empty.
        if here["introduced"] and not is_open and not here["fixed"]:
            is_open, start = True, here["introduced"]
        if is_open and here["last_affected"]:
            yield VersionRange(start, last_affected=here["last_affected"])
            is_open = False
    if is_open:
        yield VersionRange(start)
