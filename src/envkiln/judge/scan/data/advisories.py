"""Looks up the available advisories by project or by id."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import cache

from envkiln.judge.scan.data.index import PYPI, AdvisoryIndex, project_name
from envkiln.judge.scan.data.osv import OsvAffected, OsvRecord
from envkiln.judge.scan.data.ranges import AffectedVersions, Undecided, VersionRange, ranges_of
from envkiln.judge.scan.data.severity import AdvisorySeverity, is_malware, is_unimportant, rating_of
from envkiln.judge.scan.data.systems import DEBIAN, UBUNTU, family_of, with_pro
from envkiln.judge.scan.data.versions import BadVersion, VersionOrder, debian_order, pypi_order

UPSTREAM = "upstream"
"""A made-up ecosystem for a project's own upstream versions, whose advisories are inferred from Debian's."""
FRESH_DAYS = 14
"""The age in days after which advisories count as old. OSV's data for PyPI and Debian changes every few days."""
_BULLETINS = ("DSA-", "DLA-", "DTSA-", "USN-")


@dataclass(frozen=True)
class Advisory:
    """The part of one OSV record that concerns one project."""

    id: str
    aliases: tuple[str, ...]
    summary: str
    severity: AdvisorySeverity | None
    score: float | None
    project: str
    """The name of a PyPI project, or of a Debian or Ubuntu source package."""
    affected: AffectedVersions
    is_malware: bool = False
    is_unimportant: bool = False
    needs_pro: bool = False
    """True if the advisory's fixes are available only with an Ubuntu Pro subscription."""

    @property
    def is_bulletin(self) -> bool:
        """Return whether this record announces a Debian or Ubuntu update.

        Each CVE that the update fixes has a separate record.
        """
        return self.id.startswith(_BULLETINS)

    @property
    def names(self) -> set[str]:
        return {self.id, *self.aliases}

    @property
    def cves(self) -> set[str]:
        return set(filter(None, map(cve_in, self.names)))


class Advisories:
    def __init__(
        self, indexes: Sequence[AdvisoryIndex], ubuntus: Callable[[], AdvisoryIndex | None] = lambda: None
    ) -> None:
        """Combine several indexes of advisories into one lookup.

        `ubuntus` returns Ubuntu's index and may download 800 MB, so it is called only when an Ubuntu package or id is
        looked up.
        """
        self._indexes, self._ubuntus = indexes, cache(ubuntus)
        # Cells have most of their packages in common.
        self.about, self.affecting, self.date_of = cache(self._about), cache(self._affecting), cache(self._date_of)
        self.dates = dict(_dates(indexes))
        """The date of each ecosystem's most recently changed record."""

    def _include(self, ecosystem: str) -> None:
        if family_of(ecosystem) == UBUNTU and (index := self._ubuntus()) and index not in self._indexes:
            indexes = [*self._indexes, index]
            self.dates, self._indexes = dict(_dates(indexes)), indexes

    def _date_of(self, ecosystem: str) -> date | None:
        """Return the date of the ecosystem's newest record, or None if there is no data for the ecosystem."""
        self._include(ecosystem)
        return max((day for name, day in self.dates.items() if _applies(name, ecosystem)), default=None)

    def _about(self, project: str, ecosystem: str) -> list[Advisory]:
        """Return the advisories about any version of a project, except withdrawn ones."""
        self._include(ecosystem)
        listed = (pair for index in self._indexes for pair in index.ids_about(project))
        records = filter(None, map(self._record, sorted({id for id, name in listed if _applies(name, ecosystem)})))
        return list(filter(None, (_advisory(record, project, ecosystem) for record in records)))

    def _affecting(self, project: str, ecosystem: str, version: str) -> tuple[list[Advisory], list[str]]:
        """Return the advisories that affect a version of a project, and a warning for each that only may affect it."""
        affecting, doubts = [], []
        for advisory in self.about(project, ecosystem):
            try:
                if advisory.affected.holds(version):
                    affecting.append(advisory)
            except Undecided as doubt:
                if advisory.is_malware:
                    affecting.append(advisory)
                elif not advisory.is_unimportant:
                    doubts.append(f"{advisory.id} may apply: {doubt}")
        return affecting, doubts

    def named(self, id: str) -> list[Advisory]:
        """Return the advisories with this id or alias, in any case: one for each project and ecosystem."""
        if id.upper().startswith(("UBUNTU-", "USN-")):
            self._include(UBUNTU)
        ids = sorted({found for index in self._indexes for found in index.ids_called(id)})
        return [
            advisory
            for record in filter(None, map(self._record, ids))
            for project, ecosystem in sorted(set(map(_subject, record.affected)))
            if _is_known(ecosystem) and (advisory := _advisory(record, project, ecosystem))
        ]

    def _record(self, id: str) -> OsvRecord | None:
        """Return the newest copy of a record, or None if it is withdrawn.

        Two zips may have copies from different days.
        """
        copies = (record for index in self._indexes for record in index.records(id))
        newest = max(copies, key=lambda record: record.modified.timestamp())
        return None if newest.withdrawn else newest


def today() -> date:
    """Return today's date in UTC, so that a policy gives the same answer on a laptop and in CI."""
    return datetime.now(UTC).date()


def days_since(day: date) -> int:
    return (today() - day).days


def cve_in(name: str) -> str | None:
    """Return the CVE id in a record's name, or None.

    For example, DEBIAN-CVE-2024-1 and UBUNTU-CVE-2024-1 both give CVE-2024-1.
    """
    return cve if (cve := name.upper().removeprefix("DEBIAN-").removeprefix("UBUNTU-")).startswith("CVE-") else None


def _dates(indexes: Sequence[AdvisoryIndex]) -> Iterator[tuple[str, date]]:
    """Yield each ecosystem, such as PyPI, with the date of its newest advisory.

    If several zips of advisories cover the ecosystem, use the one with the most records, so that a few new private
    records don't make an old copy of OSV look fresh.
    """
    dated = {index: index.dates() for index in indexes}
    for name in sorted({name for dates in dated.values() for name in dates if _is_known(name)}):
        days = [(index, dates[name]) for index, dates in dated.items() if name in dates]
        yield name, max((index.size(name), day) for index, day in days)[1] if days[1:] else days[0][1]


def order_of(ecosystem: str) -> VersionOrder:
    return pypi_order if ecosystem == PYPI else debian_order


def _is_known(ecosystem: str) -> bool:
    return family_of(ecosystem) in (PYPI, DEBIAN, UBUNTU)


def _applies(named: str, wanted: str) -> bool:
    """Return whether records of the ecosystem `named` apply to packages of the ecosystem `wanted`."""
    if wanted == UPSTREAM:
        return family_of(named) == DEBIAN
    return _is_known(named) and named in (wanted, family_of(wanted), with_pro(wanted))


def _subject(entry: OsvAffected) -> tuple[str, str]:
    package = entry.package
    return (project_name(package.name, package.ecosystem), package.ecosystem) if package else ("", "")


def _advisory(record: OsvRecord, project: str, ecosystem: str) -> Advisory | None:
    subjects = ((entry, *_subject(entry)) for entry in record.affected)
    entries = [entry for entry, name, named in subjects if name == project and _applies(named, ecosystem)]
    if not entries:
        return None
    entries = _of_the_newest_release(entries) if ecosystem == UPSTREAM else _free_or_pro(entries)
    affected = _in_upstream(entries) if ecosystem == UPSTREAM else _affected(entries, ecosystem)
    fixed_cves = filter(cve_in, record.related) if record.id.startswith(_BULLETINS) else ()
    names = {*record.aliases, *record.upstream, *fixed_cves}
    if listed := _cves_listed_for(entries):
        names = {name for name in names if cve_in(name) in listed} | listed
    aliases = tuple(sorted(names - {record.id}))
    kinds = is_malware(record), is_unimportant(record, entries), all(map(_is_pros, entries))
    return Advisory(record.id, aliases, record.summary, *rating_of(record, entries), project, affected, *kinds)


def _is_pros(entry: OsvAffected) -> bool:
    return _subject(entry)[1].startswith(with_pro(f"{UBUNTU}:"))


def _free_or_pro(entries: Sequence[OsvAffected]) -> list[OsvAffected]:
    """Return either an OSV record's `affected` entries for plain Ubuntu, or those for Ubuntu Pro.

    Prefer plain Ubuntu, unless only Pro has a fix.
    """
    free, pro = ([entry for entry in entries if _is_pros(entry) == side] for side in (False, True))

    def has_a_fix(side: Sequence[OsvAffected]) -> bool:
        return any("fixed" in event for entry in side for span in entry.ranges for event in span.events)

    return free if free and (has_a_fix(free) or not has_a_fix(pro)) else pro


def _cves_listed_for(entries: Sequence[OsvAffected]) -> set[str]:
    """Return the CVEs that an Ubuntu Security Notice lists in these `affected` entries.

    The notice's own list is too wide, since it names the CVEs of all the Ubuntu versions that the notice covers.
    """
    maps = (entry.database_specific.cves_map for entry in entries if entry.database_specific)
    return {cve.id for listing in maps if listing for cve in listing.cves}


def _affected(entries: Sequence[OsvAffected], ecosystem: str) -> AffectedVersions:
    order = order_of(ecosystem)
    listed = tuple(version for entry in entries for version in entry.versions)
    written = [(span.events, entry) for entry in entries for span in entry.ranges if span.type != "GIT"]
    doubt = "" if listed or any(events for events, _ in written) else "it names no versions"
    ranges: list[VersionRange] = []
    known: list[VersionRange] = []
    for events, entry in written:
        try:
            spans = list(ranges_of(events, order))
        except BadVersion as error:
            doubt = str(error)
        else:
            ranges += spans
            known += (_with_its_noted_end(span, entry, order) for span in spans)
    return AffectedVersions(order, tuple(ranges), listed, doubt, tuple(known) if known != ranges else ())


def _with_its_noted_end(span: VersionRange, entry: OsvAffected, order: VersionOrder) -> VersionRange:
    note = entry.database_specific and entry.database_specific.last_known_affected_version_range
    if not (span.fixed or span.last_affected) and (end := re.fullmatch(r"<(=?) *(\S+)", str(note))):
        with suppress(BadVersion):
            order(end[2])
            return replace(span, last_affected=end[2]) if end[1] else replace(span, fixed=end[2])
    return span


def _of_the_newest_release(entries: Sequence[OsvAffected]) -> list[OsvAffected]:
    """Return those of an OSV record's `affected` entries that are for the newest Debian version.

    That version gets its fixes as new upstream versions, while older ones get patches.
    """

    def release(entry: OsvAffected) -> int:
        number = _subject(entry)[1].partition(":")[2].partition(".")[0]
        return int(number) if number.isdecimal() else 0

    newest = max(map(release, entries))
    return [entry for entry in entries if release(entry) == newest]


def _in_upstream(entries: Sequence[OsvAffected]) -> AffectedVersions:
    debian = _affected(entries, DEBIAN)
    doubt = debian.doubt or ("" if debian.ranges else "it names only Debian's own versions")
    return AffectedVersions(debian.order, tuple(span.upstream() for span in debian.ranges), doubt=doubt)
