import json

import pytest

from envkiln.image.layout import Layout
from envkiln.judge.scan.subjects import SubjectReader
from envkiln.model.release import Release, ReleasedImage, write_release
from support.advisories import HIGH, TODAY, advisory, lock_with, wheel, write_zip
from support.images import blob_of, image_of
from support.made_up import CELL
from support.packages import tar_bytes

MARKUP = "<script>alert(1)</script>"
SITE = "opt/conda/lib/python3.9/site-packages"
STATUS = """\
Package: libssl3
Status: install ok installed
Source: openssl (3.0.1-1)
Version: 1:9-1

Package: python3-six
Status: install ok installed
Source: six
Version: 1.0-2
"""


def test_a_cell_is_scanned_from_its_lock(locked):
    records = advisory("A-1", "old", "1.1", aliases=["CVE-1"], cvss=HIGH), advisory("A-2", "pip", "26")
    data = write_zip(locked.path / "data/PyPI.zip", *records).parent
    before = locked.files()
    result = locked.json("scan", "fake", "--advisories", data)
    contract = ("cell", "kind", "package", "version", "id", "aliases", "severity", "fixed", "inferred")
    assert [[finding[key] for key in contract] for finding in result["findings"]] == [
        [CELL, "conda", "pip", "25.0", "A-2", [], None, "26", False],
        [CELL, "pypi", "old", "1.0", "A-1", ["CVE-1"], "high", "1.1", False],
    ]
    first, *_, last = locked.envkiln("scan", "fake", "--advisories", "data").stdout.splitlines()
    assert first.startswith(f"{CELL} for linux/amd64: 2 findings") and "2 with a fix (read from the lock;" in first
    assert last.startswith(f"hint: `envkiln lock --fix {CELL} --advisories data`")
    assert result["data_date"] == str(TODAY)
    assert any("base image" in gap["reason"] for gap in result["uncovered"])
    assert locked.files() == before
    project = locked.project
    assert json.loads(json.dumps(project.scan(project.cells(), advisories=data).as_json())) == result
    locked.edit("[old]", "[old, new]")
    assert "envkiln lock" in locked.envkiln("scan", "--advisories", data, status=2).stderr


def test_a_release_is_scanned_by_its_manifest_or_its_version(folder):
    lock = lock_with(pypi=[wheel("six", "1.0")])
    image = ReleasedImage(cell=lock.cell, platform=lock.platform, digest="sha256:" + "0" * 64, lock=lock)
    write_release(folder.path / "build/release.json", Release(version="7", images=(image,)))
    folder.env["ENVKILN_ADVISORIES"] = str(write_zip(folder.path / "PyPI.zip", advisory("A-1", "six")))
    assert [finding["id"] for finding in folder.json("scan", "7")["findings"]] == ["A-1"]
    assert folder.json("scan", "build/release.json") == folder.json("scan", "7")
    assert "no image for linux/arm64" in folder.envkiln("scan", "7", "--platform=linux/arm64", status=2).stderr
    assert "no release manifest" in folder.envkiln("scan", "build/other.json", status=2).stderr


@pytest.fixture
def foreign(folder):
    """Writes another tool's image, with the given /etc/os-release, to oci:image."""
    write_zip(
        folder.path / "data/all.zip",
        *(advisory(f"A-{name}", name, "9") for name in ("requests", "six")),
        advisory("A-torch", "torch", "1.11.0"),
        advisory("A-torch-2", "torch", "2"),
        advisory("DSA-1", "openssl", "3.0.2-1", "Debian:12"),
    )
    folder.env["ENVKILN_ADVISORIES"] = "data"

    def write(release):
        torch = {"name": "pytorch", "version": "1.11.0", "license": "BSD-3-Clause", "channel": "pkgs/main"}
        files = {
            "etc/os-release": release,
            "var/lib/dpkg/status": STATUS,
            "var/lib/dpkg/info/python3-six.list": "/usr/lib/python3/six-1.0.egg-info\n",
            "usr/lib/python3/six-1.0.egg-info": "Name: six\nVersion: 1.0\n",
            "opt/conda/conda-meta/pytorch.json": json.dumps(
                torch | {"files": ["lib/python3.9/site-packages/torch-1.dist-info/METADATA"]}
            ),
            "opt/conda/conda-meta/openssl.json": json.dumps({"name": "openssl", "version": "3.0.1"}),
            f"{SITE}/torch-1.dist-info/METADATA": "Name: torch\nVersion: 1.11.0a0+gitbc2c6ed\n",
            f"{SITE}/requests-2.dist-info/METADATA": "Name: Requests\nVersion: 2.0\nLicense: Apache 2.0\n",
            f"{SITE}/odd-1.dist-info/METADATA": "Name: odd\nVersion: \x1b[2Jnew\n",
            "opt/app/package.json": json.dumps({"name": "left-pad", "version": "1"}),
        }
        Layout(folder.path / "image").put("theirs", image_of([blob_of(folder.path, tar_bytes(files))]))

    return write


def test_anyones_image(folder, foreign):
    foreign('ID=debian\nVERSION_ID="12"\n')
    result = folder.json("scan", "oci:image")
    assert [(one["kind"], one["package"], one["id"], one["inferred"]) for one in result["findings"]] == [
        ("conda", "openssl", "DSA-1", True),
        ("conda", "pytorch", "A-torch-2", False),
        ("debian", "libssl3", "DSA-1", False),
        ("pypi", "requests", "A-requests", False),
    ]
    assert [(gap["kind"], gap["packages"]) for gap in result["uncovered"]] == [("npm", ["left-pad"]), ("pypi", ["odd"])]
    assert "\x1b" not in folder.envkiln("scan", "oci:image", "--licences").stdout
    folder.write("scan.yaml", "fail_at: never\ndeny: {channels: defaults, licences: Apache-2.0}")
    assert [one["cause"] for one in folder.json("scan", "oci:image", status=1)["policy"]["violations"]] == [
        "pytorch is from the denied channel defaults",
        "requests has a denied licence: Apache-2.0",
    ]


def test_another_system_is_not_judged_by_debians_advisories(folder, foreign):
    foreign('ID=kali\nVERSION_ID="12"\nPRETTY_NAME="Kali 12"\n')
    result = folder.json("scan", "oci:image")
    assert "debian" not in [finding["kind"] for finding in result["findings"]]
    [gap] = [gap for gap in result["uncovered"] if gap["kind"] == "system"]
    assert "kali 12" in gap["reason"] and gap["packages"] == ["libssl3", "python3-six"]


def test_the_report_keeps_advisories_as_text_and_fetches_none(locked, repository):
    write_zip(repository.folder / "osv/PyPI/all.zip", advisory("A-1", "old", summary=MARKUP, aliases=[MARKUP]))
    page = locked.path / "build/report.html"
    locked.envkiln("report")
    assert "Not scanned" in page.read_text()
    assert not [path for path in repository.requests if "osv" in path]
    locked.envkiln("scan")
    locked.envkiln("report")
    text = page.read_text()
    assert MARKUP not in text and text.count("&lt;script&gt;alert(1)") == 2
    assert f"The advisories for PyPI are dated {TODAY}" in text and "Not covered (debian)" in text
    assert "no folder" in locked.envkiln("report", "--advisories", "absent", status=2).stderr


def test_a_real_lock_and_its_image_name_the_same_sources_and_versions(tiny):
    project = tiny.project
    [cell] = project.cells()
    reader = SubjectReader(project.matrix, project.images, project.cache, project.reporter, None)
    with project.cache.in_use():
        [by_lock], by_image = (
            reader.of_file(tiny.lock_file, None),
            reader.of_image("tiny", project.images.current(cell)),
        )
        locked, built = set(by_lock.contents().packages), set(by_image.contents().packages)
    assert {package.kind for package in locked} == {"debian", "conda", "pypi"}
    # Only the image shows the distributions that others have vendored.
    assert {package.kind for package in locked ^ built} <= {"pypi"}
    assert locked <= built
    assert by_lock.channels == by_image.channels
