"""Rulings on records of the shapes that OSV really serves."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from envkiln.model.lock_file import write_lock
from support.advisories import (
    HIGH,
    MEDIUM,
    advisory,
    affected,
    bulletin,
    conda,
    days_ago,
    deb,
    debian_cve,
    lock_with,
    record,
    wheel,
    write_zip,
)

ELSEWHERE = advisory("A-0", "other"), debian_cve("CVE-2000-1", "other")
"""They give both ecosystems data."""
FIXED = "3.0.2-1~deb12u1"
DSA = bulletin("DSA-1-1", "openssl", FIXED, "CVE-2026-1", "CVE-2026-2")
ITS_CVES = (
    debian_cve("CVE-2026-1", "openssl", FIXED, cvss=HIGH),
    debian_cve("CVE-2026-2", "openssl", FIXED, cvss=MEDIUM),
)


@pytest.fixture
def scan(folder):
    debs = [
        deb("libssl3", "3.0.1-1", "openssl"),
        deb("zlib1g", "1:1.2-1", "zlib"),
        deb("linux-libc-dev", "6.1-1", "linux"),
    ]
    write_lock(folder.path / "lock.json", lock_with(pypi=[wheel("six", "1.0")], debian=debs))
    folder.env["ENVKILN_ADVISORIES"] = "data"

    def scanned(policy, *records, status, flags=(), env=None):
        write_zip(folder.path / "data/all.zip", *ELSEWHERE, *records)
        folder.write("scan.yaml", policy)
        return folder.json("scan", "lock.json", *flags, status=status, env=env)

    return scanned


def rulings(result):
    return {finding["id"]: finding["ruling"] for finding in result["findings"]}


def causes(result):
    return [violation["cause"] for violation in result["policy"]["violations"]]


def excepting(*ids, more="", expires="2999-01-01"):
    why = "reason: Unused., justification: vulnerable_code_not_in_execute_path"
    return "exceptions:\n" + "".join(f"- {{id: {id}, {why}, expires: {expires}{more}}}\n" for id in ids)


@pytest.mark.parametrize(
    "malware",
    [
        advisory("MAL-2026-1", "six"),
        record("MAL-2026-1", affected("six", "", versions=["1.0"])),
        record("MAL-2026-1", affected("six", "")),
        advisory("PYSEC-1", "six", aliases=["MAL-2026-1"]),
        advisory("GHSA-aaaa", "six", database_specific={"cwe_ids": ["CWE-506"], "severity": "LOW"}),
    ],
)
def test_malware_fails_whatever_the_policy_allows(scan, malware):
    [finding] = scan("fail_at: never\nfail_unfixed: false\nfail_unrated: false", malware, status=1)["findings"]
    assert (finding["ruling"], finding["severity"], finding["malware"]) == ("fails", "critical", True)


def test_only_an_exception_that_names_it_lets_malware_pass(scan):
    assert rulings(scan(excepting("MAL-2026-1"), advisory("MAL-2026-1", "six"), status=0)) == {"MAL-2026-1": "excepted"}


def noted(end):
    return affected("six", "introduced 0", database_specific={"last_known_affected_version_range": end})


@pytest.mark.parametrize(
    ("entries", "fixed", "last_affected"),
    [
        ([affected("six", "introduced 0 last_affected 1.5")], None, "1.5"),
        ([affected("six", "introduced 0 last_affected 1.0 introduced 2")], None, "1.0"),
        ([affected("six", "", versions=["1.0", "1.10", "1.9"])], None, "1.10"),
        ([noted("<= 1.5")], None, "1.5"),
        ([noted("< 2")], "2", None),
        ([affected("six", "introduced 0 last_affected 1.5"), affected("six", "introduced 1.2")], None, None),
        ([noted("< 0.5")], None, None),
    ],
)
def test_a_later_clean_version_is_a_fix(scan, entries, fixed, last_affected):
    result = scan("fail_unfixed: false", record("GHSA-aaaa", *entries), status=int(bool(fixed or last_affected)))
    assert [(one["fixed"], one["last_affected"]) for one in result["findings"]] == [(fixed, last_affected)]


def test_records_that_share_only_a_cve_are_one_finding_with_the_rating_and_the_fix_of_either(scan):
    records = (
        advisory("PYSEC-1", "six", aliases=["CVE-1"]),
        advisory("GHSA-a", "six", "2", aliases=["CVE-1"], cvss=MEDIUM),
    )
    assert rulings(scan("fail_at: high", *records, status=0)) == {"PYSEC-1": "allowed"}
    assert [one["fixed"] for one in scan("fail_unfixed: false", *records, status=1)["findings"]] == ["2"]


def test_only_minor_findings_with_no_fix_are_folded(scan, folder):
    records = debian_cve("CVE-2026-1", "openssl"), debian_cve("CVE-2026-2", "zlib", cvss=HIGH)
    scan("author: us", *records, status=0)
    said = folder.envkiln("scan", "lock.json").stdout
    assert "CVE-2026-2" in said and "CVE-2026-1" not in said and "1 finding with no fix" in said
    assert "CVE-2026-1" in folder.envkiln("scan", "lock.json", "-v").stdout
    scan("fail_unfixed: true", *records, status=1)
    assert "CVE-2026-1" in folder.envkiln("scan", "lock.json", status=1).stdout


def test_a_system_with_every_update_meets_the_defaults(scan, folder):
    records = (
        debian_cve("CVE-2026-1", "openssl", urgency="unimportant", cvss=HIGH),
        debian_cve("CVE-2026-2", "linux", "6.1-2", cvss=HIGH),
        debian_cve("CVE-2026-3", "zlib", cvss=HIGH),
        debian_cve("CVE-2026-4", "openssl", "3.0.1-1", cvss=HIGH),
        bulletin("DSA-1-1", "openssl", "3.0.1-1", "CVE-2026-4"),
        bulletin("DSA-2-1", "linux", "6.1-2", "CVE-2026-2"),
    )
    result = scan("author: us", *records, status=0)
    assert rulings(result) == {"DEBIAN-CVE-2026-3": "allowed"}
    ignored = [(one["packages"], one["ids"]) for one in result["ignored"]]
    assert ignored == [(["libssl3"], ["DEBIAN-CVE-2026-1"]), (["linux-libc-dev"], [])]
    assert "as unimportant: DEBIAN-CVE-2026-1" in folder.envkiln("scan", "lock.json", "-v").stdout
    folded = folder.envkiln("scan", "lock.json").stdout
    assert "DEBIAN-CVE-2026-1" not in folded and "the ignored advisories of 2 packages" in folded
    assert rulings(scan("fail_unfixed: true", *records, status=1)) == {"DEBIAN-CVE-2026-3": "fails"}


def test_unimportant_holds_only_in_the_release_that_says_so(scan):
    cve = debian_cve("CVE-2026-1", "openssl", FIXED, cvss=HIGH)
    other = affected("openssl", "introduced 0", "Debian:13", ecosystem_specific={"urgency": "unimportant"})
    result = scan("author: us", cve | {"affected": [*cve["affected"], other]}, status=1)
    assert rulings(result) == {"DEBIAN-CVE-2026-1": "fails"}


def test_the_kernels_tools_are_not_covered_and_other_names_with_linux_are_scanned(scan, folder):
    debs = [deb("linux-perf", "6.1-1", "linux"), deb("libatm1", "1-1", "linux-atm")]
    write_lock(folder.path / "lock.json", lock_with(debian=debs))
    result = scan("author: us", debian_cve("CVE-1", "linux", "7-1"), debian_cve("CVE-2", "linux-atm", "2-1"), status=1)
    assert rulings(result) == {"DEBIAN-CVE-2": "fails"}
    assert [gap["packages"] for gap in result["uncovered"]] == [["linux-perf"]]


@pytest.mark.parametrize("key", ["upstream", "aliases", "related"])
def test_a_bulletin_is_no_finding_beside_its_cves(scan, key):
    dsa = {key if name == "upstream" else name: value for name, value in DSA.items()}
    result = scan("fail_at: critical", dsa, *ITS_CVES, status=0)
    assert [(one["id"], one["severity"], one["aliases"]) for one in result["findings"]] == [
        ("DEBIAN-CVE-2026-1", "high", ["CVE-2026-1", "DSA-1-1"]),
        ("DEBIAN-CVE-2026-2", "medium", ["CVE-2026-2", "DSA-1-1"]),
    ]


def test_a_bulletin_stands_for_what_no_other_record_tells(scan):
    result = scan("fail_at: critical", DSA, ITS_CVES[0], status=1)
    assert rulings(result) == {"DEBIAN-CVE-2026-1": "allowed", "DSA-1-1": "fails"}
    assert result["findings"][1]["aliases"] == ["CVE-2026-2", "DEBIAN-CVE-2026-2"]
    earlier = [debian_cve(cve, "openssl", "3.0.0-1") for cve in ("CVE-2026-1", "CVE-2026-2")]
    assert rulings(scan("author: us", DSA, *earlier, status=1)) == {"DSA-1-1": "fails"}


def test_a_native_library_gets_neither_bulletins_nor_unimportant_cves(scan, folder):
    write_lock(folder.path / "lock.json", lock_with(conda=[conda("openssl", "3.0.1")]))
    unimportant = debian_cve("CVE-2026-3", "openssl", urgency="unimportant", cvss=HIGH)
    result = scan("fail_at: critical", DSA, *ITS_CVES, unimportant, status=0)
    assert list(rulings(result)) == ["DEBIAN-CVE-2026-1", "DEBIAN-CVE-2026-2"]


def statements(scan, folder, policy, *records, status):
    scan(policy, *records, status=status, flags=["--vex", "vex.json"])
    return json.loads((folder.path / "vex.json").read_text())["statements"]


@pytest.mark.parametrize(
    "records",
    [[DSA], [DSA, *ITS_CVES], [advisory("GHSA-aaaa", "six", "2", aliases=["CVE-2026-1", "CVE-2026-2"])]],
    ids=["bulletin", "bulletin and CVEs", "GHSA"],
)
def test_an_exception_for_one_cve_says_nothing_of_the_others(scan, folder, records):
    [statement] = statements(scan, folder, excepting("CVE-2026-1"), *records, status=1)
    names = {statement["vulnerability"]["name"], *statement["vulnerability"]["aliases"]}
    assert {"CVE-2026-1"} <= names <= {"CVE-2026-1", "DEBIAN-CVE-2026-1"}
    assert len(statements(scan, folder, excepting("CVE-2026-1", "CVE-2026-2"), *records, status=0)) == 2
    assert len(statements(scan, folder, excepting(records[0]["id"]), *records, status=0)) == 2


def test_openvex_writes_purls_as_grype_and_trivy_do(scan, folder):
    cve = debian_cve("CVE-2026-1", "zlib", "1:2-1")
    parts = [{"@id": "pkg:deb/debian/zlib1g@1:1.2-1"}, {"@id": "pkg:deb/debian/zlib1g@1.2-1?epoch=1"}]
    for cell, product in (("made", "pkg:oci/made"), ("'*cpu'", "pkg:oci/made?tag=py3.12-cpu")):
        [statement] = statements(scan, folder, excepting("CVE-2026-1", more=f", cell: {cell}"), cve, status=0)
        assert statement["products"] == [{"@id": product, "subcomponents": parts}]


def test_old_advisories_meet_no_policy(scan, folder):
    """A few new records of the user's own don't hide the age of OSV's."""
    old = [advisory(f"OLD-{number}", "other", modified=days_ago(812)) for number in range(2)]
    write_zip(folder.path / "data/PyPI.zip", *old)
    [cause] = causes(scan("fail_at: never\nrequire_data: []", status=1))
    assert "the advisories for PyPI are 812 days old" in cause
    scan("max_age_days: 812", status=0)


@pytest.mark.parametrize("zone", ["EAST-14", "WEST+12"])
def test_an_exception_expires_by_the_day_in_utc(scan, zone):
    """At any hour, one of these zones has another date than UTC."""
    today = datetime.now(UTC).date()
    for day, status in ((today, 0), (today - timedelta(1), 1)):
        scan(excepting("A-1", expires=day), advisory("A-1", "six", "2"), status=status, env={"TZ": zone})


def test_a_policy_is_never_overlooked(scan, folder):
    scan("author: us", advisory("A-1", "six", "2"), status=1)
    policy = folder.path / "environments/scan.yaml"
    other = policy.rename(policy.with_suffix(".yml"))
    assert "scan.yml" in folder.envkiln("scan", "lock.json", status=2).stderr
    policy.symlink_to("absent")
    other.unlink()
    assert "scan.yaml" in folder.envkiln("scan", "lock.json", status=2).stderr
