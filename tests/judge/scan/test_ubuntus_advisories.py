"""Ubuntu's packages are judged by Ubuntu's advisories. The records are made up, in the shapes of Canonical's."""

import json

import pytest

from envkiln.base.progress import Reporter
from envkiln.image.layout import Layout
from envkiln.judge.scan.contents.packages import ScanContents, ScannedPackage
from envkiln.judge.scan.data.feeds import open_advisories
from envkiln.judge.scan.data.osv import records_in
from envkiln.judge.scan.matching import matches_of
from envkiln.ship.history.contents import ImageContents
from envkiln.ship.history.queries import AdvisoryQuery
from envkiln.store.cache import Cache
from support.advisories import HIGH, TODAY, advisory, affected, debian_cve, lock_with, record, write_zip
from support.images import blob_of, image_of
from support.packages import tar_bytes

NOBLE, PRO = "Ubuntu:24.04:LTS", "Ubuntu:Pro:24.04:LTS"


def entry(fixed=None, ecosystem=NOBLE, source="ffmpeg", **more):
    return affected(source, f"introduced 0 fixed {fixed}" if fixed else "introduced 0", ecosystem, **more)


def cve(number, *entries, priority="medium"):
    scores = [{"type": "CVSS_V3", "score": HIGH}, {"type": "Ubuntu", "score": priority}]
    return record(f"UBUNTU-CVE-2024-{number}", *entries, upstream=[f"CVE-2024-{number}"], severity=scores)


def matches(advisories, version="7:6.1-3ubuntu5", source="ffmpeg", name="libavcodec60"):
    return matches_of(ScanContents((ScannedPackage("debian", name, version, NOBLE, source, version),)), advisories)


@pytest.mark.parametrize(
    ("entries", "version", "expected"),
    [
        ([entry("1-1ubuntu1.10")], "1-1ubuntu1.9", [("1-1ubuntu1.10", None)]),
        ([entry("1-1ubuntu1.10")], "1-1ubuntu1.10", []),
        ([entry("1-1+esm1", PRO)], "1-1", [(None, "1-1+esm1")]),
        ([entry(None, PRO)], "1-1", [(None, None)]),
        ([entry(), entry("1-1+esm1", PRO)], "1-1", [(None, "1-1+esm1")]),
        ([entry(), entry("1-1+esm1", PRO)], "1-1+esm1", []),
        ([entry("1-2"), entry("1-2+esm1", PRO)], "1-1", [("1-2", None)]),
        ([entry("1-2"), entry(None, PRO)], "1-2", []),
        ([entry("1-1"), entry(None, "Ubuntu:Pro:FIPS-updates:24.04:LTS"), entry(None, "Ubuntu:22.04:LTS")], "1-1", []),
    ],
)
def test_a_fix_that_needs_a_subscription_is_not_offered(advisories_of, entries, version, expected):
    found = matches(advisories_of(cve(1, *entries)), version).findings
    assert [(one.fix, one.fixed_in_pro) for one in found] == expected


def test_ubuntus_priority_outranks_the_score(advisories_of):
    older = record("UBUNTU-CVE-2024-4", entry(ecosystem_specific={"ubuntu_priority": "critical"}), cvss=HIGH)
    records = [cve(1, entry(), priority="low"), cve(2, entry(), priority="negligible"), older]
    result = matches(advisories_of(*records, cve(3, entry(), priority="untriaged")))
    rated = {one.id[-1]: (one.severity, one.score) for one in result.findings}
    assert rated == {"1": ("low", 8.1), "3": ("high", 8.1), "4": ("critical", 8.1)}
    assert [one.ids for one in result.ignored] == [("UBUNTU-CVE-2024-2",)]


def test_a_notice_and_its_cves_count_once(advisories_of):
    """CVE 2 is of another release, and CVE 3 has no record yet."""
    here = {"cves_map": {"ecosystem": NOBLE, "cves": [{"id": "CVE-2024-1"}, {"id": "CVE-2024-3"}]}}
    upstream = [f"UBUNTU-CVE-2024-{number}" for number in (1, 2, 3)]
    notice = record("USN-1-1", entry("7:6.2-1", database_specific=here), upstream=upstream)
    found = matches(advisories_of(notice, cve(1, entry("7:6.2-1")), cve(2, entry("1", "Ubuntu:22.04:LTS")))).findings
    assert [(one.id, one.aliases) for one in found] == [
        ("UBUNTU-CVE-2024-1", ("CVE-2024-1", "USN-1-1")),
        ("USN-1-1", ("CVE-2024-3", "UBUNTU-CVE-2024-3")),
    ]


def test_kernels_are_not_indexed_and_never_look_clean(advisories_of, tmp_path):
    entries = [entry(source=source) for source in ("linux", "linux-aws-6.8", "linux-firmware", "linuxptp")]
    [kept] = records_in(write_zip(tmp_path / "one.zip", cve(1, *entries)), "one.zip")
    assert [one.package.name for one in kept.affected] == ["linux-firmware", "linuxptp"]
    advisories = advisories_of(cve(1, *entries))
    assert matches(advisories, source="linux", name="linux-libc-dev").ignored
    for unchecked in ({"source": "linux-aws-6.8", "name": "linux-aws-tools"}, {"version": "3.0.2-0ubuntu1.10+Fips1"}):
        assert (result := matches(advisories, **unchecked)).uncovered and not result.checked


def test_any_ubuntu_image_is_judged_by_ubuntus_data_which_only_it_fetches(folder, repository):
    status = "Package: libssl3t64\nStatus: install ok installed\nSource: openssl\nVersion: 3.0.13-0ubuntu3\n"
    status += "Maintainer: Ubuntu Developers <list@lists.ubuntu.com>\n\n"
    status += "Package: libcudnn9\nStatus: install ok installed\nVersion: 9.1-1\nMaintainer: A <a@example.org>\n"
    for system, release in (("debian", "12"), ("ubuntu", "24.04")):
        files = {"etc/os-release": f'ID={system}\nVERSION_ID="{release}"\n', "var/lib/dpkg/status": status}
        Layout(folder.path / system).put("theirs", image_of([blob_of(folder.path, tar_bytes(files))]))
    write_zip(repository.folder / "osv/PyPI/all.zip", advisory("A-1", "other"))
    write_zip(repository.folder / "osv/Debian/all.zip", debian_cve("CVE-2024-9", "openssl"))
    assert "Ubuntu" not in folder.envkiln("scan", "oci:debian").stderr
    folder.write("scan.yaml", f"exceptions: [{{id: CVE-2024-1, reason: unused, expires: {TODAY}}}]")
    result = folder.json("scan", "oci:ubuntu", status=1)
    assert (result["findings"], result["scanned"][0]["packages"]) == ([], 0)
    assert f"no advisories for {NOBLE}" in result["policy"]["violations"][0]["cause"]

    records = cve(1, entry("3.0.13-0ubuntu3.1", source="openssl")), cve(2, entry("3.1-1+esm1", PRO, "openssl"))
    write_zip(repository.folder / "osv/Ubuntu/all.zip", *records)
    result = folder.json("scan", "oci:ubuntu", "--vex", "vex.json")
    assert [(one["id"][-1], one["ruling"]) for one in result["findings"]] == [("1", "excepted"), ("2", "allowed")]
    assert (result["scanned"][0]["packages"], [gap["packages"] for gap in result["uncovered"]]) == (1, [["libcudnn9"]])
    [statement] = json.loads((folder.path / "vex.json").read_text())["statements"]
    assert statement["products"][0]["subcomponents"] == [{"@id": "pkg:deb/ubuntu/libssl3t64@3.0.13-0ubuntu3"}]


def test_a_search_of_releases_reads_ubuntus_data_for_an_ubuntu_image(repository, tmp_path, monkeypatch):
    write_zip(repository.folder / "osv/Debian/all.zip", debian_cve("CVE-2024-1", "libav"))
    write_zip(repository.folder / "osv/Ubuntu/all.zip", cve(1, entry("7:6.2-1")))
    monkeypatch.setenv("ENVKILN_ADVISORIES_MIRROR", f"{repository.url}/osv")
    monkeypatch.delenv("ENVKILN_ADVISORIES", raising=False)
    purl = "pkg:deb/ubuntu/libavcodec60@7:6.1-3?distro=ubuntu-24.04&upstream=ffmpeg"
    contents = ImageContents(lock_with(), {"components": [{"type": "library", "purl": purl}]})
    for id in ("CVE-2024-1", "UBUNTU-CVE-2024-1"):
        query = AdvisoryQuery(id, open_advisories(None, Cache(tmp_path / "cache"), Reporter()), Reporter())
        assert [hit.name for hit in query.hits(contents)] == ["libavcodec60"]
