import itertools
import subprocess

import pytest

from envkiln import Project
from envkiln.judge.report.packages import packages_of
from envkiln.judge.scan.contents.of_lock import UNREAD, contents_of_lock
from envkiln.judge.scan.matching import matches_of, vulnerabilities_of
from envkiln.model.lock import DebianFile, LockedSource
from support.advisories import (
    HIGH,
    advisory,
    affected,
    conda,
    days_ago,
    deb,
    lock_with,
    provided,
    record,
    wheel,
    write_zip,
)
from support.workspace import CHECKOUT

DEBIAN_VERSIONS = (
    *(
        "1.0",
        "1.00",
        "1.0~",
        "1.0~~",
        "1.0~rc1-1",
        "1.0-0",
        "1.0-1",
        "1.0-1~deb12u1",
        "1.0-1+deb12u2",
        "1.0-1+deb12u10",
    ),
    *("1.0-1.1", "1.0a-1", "1.0+dfsg-1", "1.0.1-1", "1.0-2-1", "1.10-1", "1.9-1", "1:0.9-1", "0:1.0-1", "10:0.1"),
)


def scan_lock(lock, advisories):
    return matches_of(contents_of_lock(lock), advisories)


def found(lock, advisories):
    return [(one.package.name, one.id, one.fixed) for one in scan_lock(lock, advisories).findings]


def reasons(lock, advisories):
    return {gap.reason: gap.packages for gap in scan_lock(lock, advisories).uncovered}


@pytest.mark.parametrize(
    ("events", "hit", "spared"),
    [
        ("introduced 0 fixed 2.0", "0.dev0 1.9 2.0rc1", "2.0 2.0.0 2.0+cu121 2.0.post1 10"),
        ("introduced 2.0 fixed 2.0.6 introduced 0 fixed 1.26.17", "1.0 2.0.4", "1.26.17 1.27 2.0.6"),
        ("introduced 1 last_affected 1.5", "1 1.5 1.5+cpu", "0.9 1.5.1"),
        ("introduced 2 fixed 3 introduced 1 fixed 2", "1 2 2.5", "0.5 3"),
        ("introduced 2 fixed 2 introduced 4", "4 99", "1 2 3"),
        ("introduced 2 last_affected 2", "2", "1 2.1"),
    ],
)
def test_pypi_ranges(advisories_of, events, hit, spared):
    advisories = advisories_of(record("A-1", affected("Some_Thing", events)))
    versions = [*hit.split(), *spared.split()]
    assert [one for one in versions if found(lock_with(pypi=[wheel("some-thing", one)]), advisories)] == hit.split()


@pytest.mark.needs("dpkg")
def test_debians_ranges_agree_with_dpkg(advisories_of):
    pairs = list(itertools.product(DEBIAN_VERSIONS, repeat=2))
    is_less = {
        pair: not subprocess.run(["dpkg", "--compare-versions", pair[0], "lt", pair[1]]).returncode for pair in pairs
    }
    spans = [(low, high) for low, high in pairs if is_less[low, high]]
    records = (
        record(f"{end} {low} {high}", affected("thing", f"introduced {low} {end} {high}", "Debian:12"))
        for low, high in spans
        for end in ("fixed", "last_affected")
    )
    advisories = advisories_of(*records)
    for version in DEBIAN_VERSIONS:
        begun = [(low, high) for low, high in spans if not is_less[version, low]]
        expected = {f"fixed {low} {high}" for low, high in begun if is_less[version, high]}
        expected |= {f"last_affected {low} {high}" for low, high in begun if not is_less[high, version]}
        assert {id for _, id, _ in found(lock_with(debian=[deb("thing", version)]), advisories)} == expected


def test_debians_packages_are_found_by_their_source_and_its_version(advisories_of):
    advisories = advisories_of(
        advisory("DSA-1", "openssl", "3.0.11-1~deb12u2", "Debian:12", upstream=["CVE-1"]),
        advisory("DSA-2", "openssl", "9-1", "Debian:13"),
        advisory("DSA-3", "bash", "5.2-2+a1", "Debian:12"),
        advisory("DSA-4", "util-linux", "2.38-6", "Debian:12"),
    )
    debs = [
        deb("libssl3", "3.0.11-1~deb12u1", "openssl"),
        deb("bash", "5.2-2+b7"),
        deb("bsdutils", "1:2.38-5", "util-linux"),
        deb("libuuid1", "2.38-5", "util-linux"),
        deb("gcc", "4:12.2.0-3", "gcc-defaults"),
        deb("ours", "1", path="pool/main/ours_1_all.deb"),
    ]
    assert found(lock := lock_with(debian=debs), advisories) == [
        ("bash", "DSA-3", "5.2-2+a1"),
        ("bsdutils", "DSA-4", "2.38-6"),
        ("libssl3", "DSA-1", "3.0.11-1~deb12u2"),
        ("libuuid1", "DSA-4", "2.38-6"),
    ]
    assert list(reasons(lock, advisories).values()) == [("gcc", "ours")]
    assert scan_lock(lock, advisories).findings[2].aliases == ("CVE-1",)


def test_a_sibling_from_another_upload_lends_no_version(advisories_of):
    lock = lock_with(debian=[deb("bsdutils", "1:2.38-5", "util-linux"), deb("libuuid1", "2.38-6", "util-linux")])
    assert list(reasons(lock, advisories_of(advisory("DSA-4", "util-linux", "2.38-6", "Debian:12"))).values()) == [
        ("bsdutils",)
    ]


def test_condas_python_packages_go_by_the_distributions_that_they_install(advisories_of):
    lock = lock_with(
        conda=[conda("pytorch", "1.11.0"), conda("pillow", "9.0", replaced_by="pillow-simd"), conda("ray", "1.0")],
        provided=[provided("torch", "1.11.0", "pytorch"), provided("pillow", "9.0", "pillow")],
    )
    advisories = advisories_of(*(advisory(f"A-{name}", name, "99") for name in ("torch", "pytorch", "pillow", "ray")))
    [finding] = (matches := scan_lock(lock, advisories)).findings
    assert (finding.package.kind, finding.package.name, finding.id) == ("conda", "pytorch", "A-torch")
    assert not finding.package.inferred
    assert [gap.packages for gap in matches.uncovered] == [("ray",)]


def test_native_libraries_are_inferred_from_debians_newest_release(advisories_of):
    backported = affected("curl", "introduced 0 fixed 7.88.1-10+deb12u4", "Debian:12")
    advisories = advisories_of(
        record("D-curl", backported, affected("curl", "introduced 0 fixed 8.4.0-1", "Debian:13")),
        advisory("D-zlib", "zlib", "1:1.2.13.dfsg-1", "Debian:12"),
        advisory("D-xml", "libxml2", "2.9.14+dfsg-1.3", "Debian:12"),
        advisory("D-ssl", "openssl", "3.0.9-1", "Debian:12"),
    )
    versions = {"libcurl": "8.1.2", "libzlib": "1.2.12", "libxml2": "2.9.14", "openssl": "3.0.9"}
    versions |= {"python": "3.12.4", "cudnn": "8", "python_abi": "3.12"}
    lock = lock_with(conda=[conda(*pin) for pin in versions.items()])
    # Debian patched its libxml2 2.9.14, so upstream's has the fault, and no release is known to mend it.
    assert found(lock, advisories) == [
        ("libcurl", "D-curl", "8.4.0"),
        ("libxml2", "D-xml", None),
        ("libzlib", "D-zlib", "1.2.13"),
    ]
    assert all(finding.package.inferred for finding in scan_lock(lock, advisories).findings)
    assert sorted(reasons(lock, advisories).values()) == [("cudnn",), ("python",)]


def test_sources_and_the_conda_command_are_scanned(advisories_of):
    tarball = DebianFile(name="hwloc", version="2.9.0-1", path="x", sha256="0" * 64, size=1)
    sources = [
        LockedSource(name="hvd", sdist=wheel("horovod", "0.24")),
        LockedSource(name="hwloc", debian=tarball),
        LockedSource(name="ours", commit="0" * 40),
    ]
    lock = lock_with(sources=sources, conda_cli=[conda("requests", "2.0", noarch="python")])
    advisories = advisories_of(
        advisory("A-1", "horovod", "1"), advisory("A-2", "requests", "3"), advisory("A-3", "hwloc", "3-1", "Debian:12")
    )
    assert found(lock, advisories) == [("requests", "A-2", "3"), ("hvd", "A-1", "1"), ("hwloc", "A-3", "3")]
    assert reasons(lock, advisories) == {UNREAD: ("requests",), "compiled from code with no known version": ("ours",)}


def test_an_ecosystem_without_data_is_uncovered(advisories_of):
    lock = lock_with(debian=[deb("bash", "5")], pypi=[wheel("six", "1")])
    matches = scan_lock(lock, advisories_of(advisory("DSA-1", "bash", None, "Debian:11")))
    assert (matches.findings, matches.checked) == ((), 0)
    assert {gap.reason: gap.packages for gap in matches.uncovered} == {
        "there are no advisories for Debian:12": ("bash",),
        "there are no advisories for PyPI": ("six",),
    }


def test_versions_that_cant_be_parsed_are_named(advisories_of):
    advisories = advisories_of(
        record("A-1", affected("odd", "introduced 0 fixed soon", versions=["1.0"])),
        record("A-2", affected("mute", "")),
        advisory("A-3", "legacy", "2"),
    )
    assert found(lock_with(pypi=[wheel("odd", "1.0.0")]), advisories) == [("odd", "A-1", None)]
    lock = lock_with(pypi=[wheel("odd", "2"), wheel("mute", "1"), wheel("legacy", "2004d")])
    assert found(lock, advisories) == []
    assert reasons(lock, advisories) == {
        "A-1 may apply: the version 'soon' can't be parsed": ("odd",),
        "A-2 may apply: it names no versions": ("mute",),
        "the version '2004d' can't be parsed": ("legacy",),
    }


def test_withdrawn_records_are_dropped_also_when_an_older_zip_has_them(advisories_of, tmp_path):
    write_zip(tmp_path / "advisories" / "old.zip", advisory("A-1", "six", modified=days_ago(9)), advisory("A-2", "six"))
    withdrawn = record("A-1", withdrawn=days_ago(0))
    advisories = advisories_of(withdrawn, advisory("A-2", "six"))
    assert found(lock_with(pypi=[wheel("six", "1")]), advisories) == [("six", "A-2", None)]
    assert advisories.named("A-1") == []


def test_githubs_record_of_a_fault_joins_the_other(advisories_of):
    advisories = advisories_of(
        advisory("GHSA-aaaa", "six", "1.5", aliases=["CVE-1"], cvss=HIGH, summary="Bad."),
        advisory("PYSEC-1", "six", "1.4", aliases=["CVE-1", "GHSA-aaaa"]),
    )
    [finding] = scan_lock(lock_with(pypi=[wheel("six", "1")]), advisories).findings
    assert (finding.id, finding.aliases, finding.fixed) == ("PYSEC-1", ("CVE-1", "GHSA-aaaa"), "1.5")
    assert (finding.severity, finding.score, finding.summary) == ("high", 8.1, "Bad.")
    assert finding.affects("1.4") and not finding.affects("1.5")
    assert [one.id for one in vulnerabilities_of(finding.package.at("1.4"), advisories)] == ["GHSA-aaaa"]
    named = [(one.id, one.project, one.affected.ranges[0].fixed) for one in advisories.named("cve-1")]
    assert named == [("GHSA-aaaa", "six", "1.5"), ("PYSEC-1", "six", "1.4")]


@pytest.mark.parametrize(
    ("fields", "severity"),
    [
        (
            {
                "severity": [
                    {"type": "CVSS_V4", "score": "CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:H/VI:H/VA:H/SC:N/SI:N/SA:N"}
                ]
            },
            "critical",
        ),
        ({"severity": [{"type": "CVSS_V2", "score": "AV:N/AC:L/Au:N/C:N/I:N/A:P"}]}, "medium"),
        ({"cvss": "nonsense", "database_specific": {"severity": "MODERATE"}}, "medium"),
        ({"cvss": "CVSS:3.1/AV:N"}, None),
        ({"severity": None, "aliases": None}, None),
    ],
)
def test_severity(advisories_of, fields, severity):
    assert [one.severity for one in advisories_of(advisory("A-1", "six", **fields)).named("A-1")] == [severity]


def test_the_debian_packages_of_a_shipped_cell_are_those_that_its_plan_installs():
    project = Project(CHECKOUT / "environments/matrix.yaml")
    for cell in project.cells():
        contents = contents_of_lock(lock := project.locks.read(cell), cell)
        names = {package.name for package in contents.packages if package.kind == "debian"}
        names.update(*(gap.packages for gap in contents.uncovered if gap.kind == "debian"))
        assert names == {row.name for row in packages_of({cell: lock}) if row.kind == "Debian"}
