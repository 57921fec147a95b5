"""All the advisories at hand, by project and by id."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import cache

from envkiln.judge.scan.data.index import PYPI, AdvisoryIndex, project_name
from envkiln.judge.scan.data.osv import OsvAffected, OsvRecord
from envkiln.judge.scan.data.ranges import AffectedVersions, Undecided, VersionRange, ranges_of
from envkiln.judge.scan.data.severity import AdvisorySeverity, is_malware, is_unimportant, rating_of
from envkiln.judge.scan.data.versions import BadVersion, VersionOrder, debian_order, pypi_order

DEBIAN = "Debian"
"""With a release it is `Debian:12`."""
UPSTREAM = "upstream"
"""No ecosystem of OSV's: a project's own releases, as far as Debian's advisories tell of them."""
FRESH_DAYS = 14
"""OSV's data for PyPI and for a supported Debian changes every few days, so data older than this is an old copy."""
_BULLETINS = ("DSA-", "DLA-", "DTSA-")


@dataclass(frozen=True)
class Advisory:
    """What one record says of one project."""

    id: str
    aliases: tuple[str, ...]
    summary: str
    severity: AdvisorySeverity | None
    score: float | None
    project: str
    """A project of PyPI's, or a source package of Debian's."""
    affected: AffectedVersions
    is_malware: bool = False
    is_unimportant: bool = False

    @property
    def is_bulletin(self) -> bool:
        """Debian announces an update in one record, beside the record of each CVE that the update mends."""
        return self.id.startswith(_BULLETINS)

    @property
    def names(self) -> set[str]:
        return {self.id, *self.aliases}

    @property
    def cves(self) -> set[str]:
        return set(filter(None, map(cve_in, self.names)))


class Advisories:
    def __init__(self, indexes: Sequence[AdvisoryIndex]) -> None:
        self._indexes = indexes
        # Cells have most of their packages in common.
        self.about, self.affecting, self.date_of = cache(self._about), cache(self._affecting), cache(self._date_of)
        self.dates = dict(_dates(indexes))
        """By ecosystem, the day on which its newest record changed."""

    def _date_of(self, ecosystem: str) -> date | None:
        """None if there is no data for it."""
        return max((day for name, day in self.dates.items() if _applies(name, ecosystem)), default=None)

    def _about(self, project: str, ecosystem: str) -> list[Advisory]:
        """Whatever the version. Withdrawn records are left out."""
        listed = (pair for index in self._indexes for pair in index.ids_about(project))
        records = filter(None, map(self._record, sorted({id for id, name in listed if _applies(name, ecosystem)})))
        return list(filter(None, (_advisory(record, project, ecosystem) for record in records)))

    def _affecting(self, project: str, ecosystem: str, version: str) -> tuple[list[Advisory], list[str]]:
        """Return the advisories that affect a version, and a sentence for each that leaves it open."""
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
        ids = sorted({found for index in self._indexes for found in index.ids_called(id)})
        return [
            advisory
            for record in filter(None, map(self._record, ids))
            for project, ecosystem in sorted(set(map(_subject, record.affected)))
            if _is_known(ecosystem) and (advisory := _advisory(record, project, ecosystem))
        ]

    def _record(self, id: str) -> OsvRecord | None:
        """Two zips may hold it as of different days."""
        copies = (record for index in self._indexes for record in index.records(id))
        newest = max(copies, key=lambda record: record.modified.timestamp())
        return None if newest.withdrawn else newest


def today() -> date:
    """Count days in UTC, so that a policy gives one answer on a laptop and in CI."""
    return datetime.now(UTC).date()


def cve_in(name: str) -> str | None:
    """Debian's record of CVE-2024-1 is called DEBIAN-CVE-2024-1."""
    return cve if (cve := name.upper().removeprefix("DEBIAN-")).startswith("CVE-") else None


def _dates(indexes: Sequence[AdvisoryIndex]) -> Iterator[tuple[str, date]]:
    """Take each date from the largest zip, so that a few new records of your own don't make OSV's old copy look new."""
    dated = {index: index.dates() for index in indexes}
    for name in sorted({name for dates in dated.values() for name in dates if _is_known(name)}):
        days = [(index, dates[name]) for index, dates in dated.items() if name in dates]
        yield name, max((index.size(name), day) for index, day in days)[1] if days[1:] else days[0][1]


def order_of(ecosystem: str) -> VersionOrder:
    return pypi_order if ecosystem == PYPI else debian_order


def _is_known(ecosystem: str) -> bool:
    return ecosystem.partition(":")[0] in (PYPI, DEBIAN)


def _applies(named: str, wanted: str) -> bool:
    """Whether records of the one ecosystem speak of the other's packages."""
    if wanted == UPSTREAM:
        return named.partition(":")[0] == DEBIAN
    return _is_known(named) and named in (wanted, wanted.partition(":")[0])


def _subject(entry: OsvAffected) -> tuple[str, str]:
    package = entry.package
    return (project_name(package.name, package.ecosystem), package.ecosystem) if package else ("", "")


def _advisory(record: OsvRecord, project: str, ecosystem: str) -> Advisory | None:
    subjects = ((entry, *_subject(entry)) for entry in record.affected)
    entries = [entry for entry, name, named in subjects if name == project and _applies(named, ecosystem)]
    if not entries:
        return None
    entries = _of_the_newest_release(entries) if ecosystem == UPSTREAM else entries
    affected = _in_upstream(entries) if ecosystem == UPSTREAM else _affected(entries, ecosystem)
    mended = filter(cve_in, record.related) if record.id.startswith(_BULLETINS) else ()
    aliases = tuple(sorted({*record.aliases, *record.upstream, *mended} - {record.id}))
    kinds = is_malware(record), is_unimportant(entries)
    return Advisory(record.id, aliases, record.summary, *rating_of(record, entries), project, affected, *kinds)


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
    """Debian's newest release takes fixes with upstream's releases, where the older ones get patches."""

    def release(entry: OsvAffected) -> int:
        number = _subject(entry)[1].partition(":")[2].partition(".")[0]
        return int(number) if number.isdecimal() else 0

    newest = max(map(release, entries))
    return [entry for entry in entries if release(entry) == newest]


def _in_upstream(entries: Sequence[OsvAffected]) -> AffectedVersions:
    debian = _affected(entries, DEBIAN)
    doubt = debian.doubt or ("" if debian.ranges else "it names only Debian's own versions")
    return AffectedVersions(debian.order, tuple(span.upstream() for span in debian.ranges), doubt=doubt)
