import json
import zipfile

import pytest

from envkiln import InputError
from envkiln.ship.history.contents import ImagePackage
from envkiln.ship.history.queries import PackageQuery, is_advisory_id
from support.registries import front_of, refusal


def found(result):
    return [
        (image["version"], package["kind"], package["name"], package["version"])
        for image in result["images"]
        for package in image["packages"]
    ]


def advisory(id, ecosystem, name, introduced, fixed, **more):
    ranges = [{"type": "ECOSYSTEM", "events": [{"introduced": introduced}, {"fixed": fixed}]}]
    affected = [{"package": {"ecosystem": ecosystem, "name": name}, "ranges": ranges}]
    return {"id": id, "modified": "2026-01-01T00:00:00Z", "affected": affected, **more}


@pytest.mark.slow
@pytest.mark.needs("docker-registry")
def test_a_machine_with_nothing_finds_the_images_that_hold_a_package(site):
    result = site.json("find", "Urllib3>=2")
    assert found(result) == [("3", "pypi", "urllib3", "2.0.7"), ("2", "pypi", "urllib3", "2.0.4")]
    assert [(image["digest"], image["current"]) for image in result["images"]] == [
        (site.digest("app", 3), True),
        (site.digest("app", 2), False),
    ]
    assert (result["searched"], result["unchecked"]) == (12, [])

    done = site.release("find", "openssl<3.1", at="/both")
    assert done.stdout.splitlines()[-1].split() == (
        f"{site.prefix}/both:py3.12-cpu-1 linux/arm64 debian libssl3 3.0.9-1".split()
    )
    assert "found in 6 of 6 images" in done.stderr
    assert "has a package named 'urlib3'" in site.release("find", "urlib3", at="/app").stderr
    assert "has a package named" not in site.release("find", "urllib3>99", at="/app").stderr
    layers = site.registry.get("ml/app/manifests/py3.12-cpu").json()["layers"]
    assert not any(layer["digest"] in (site.registry.folder / "log").read_text() for layer in layers)
    assert not site.registry.writes()


@pytest.mark.slow
@pytest.mark.needs("docker-registry")
def test_an_advisory_finds_the_versions_that_it_affects(site, tmp_path):
    records = [
        advisory("PYSEC-2023-192", "PyPI", "urllib3", "2.0.0", "2.0.6", aliases=["CVE-2023-43804"]),
        advisory("PYSEC-2022-1", "PyPI", "setuptools", "0", "65.5.1"),
        advisory("DEBIAN-CVE-2023-1", "Debian:12", "openssl", "0", "3.1.4-1", upstream=["CVE-2023-1"]),
    ]
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for record in records:
            archive.writestr(f"{record['id']}.json", json.dumps(record))

    def find(id, **options):
        return site.json("find", id, "--advisories", tmp_path, at="/app", **options)

    assert found(find("cve-2023-43804")) == [("2", "pypi", "urllib3", "2.0.4")]
    assert found(find("PYSEC-2022-1")) == [(version, "pypi", "setuptools", "58.1.0") for version in "321"]
    packages = find("CVE-2023-1")["images"][0]["packages"]
    assert [(one["name"], one["inferred"]) for one in packages] == [("openssl", True), ("libssl3", False)]
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("only.json", json.dumps(records[0]))
    assert "no advisories for Debian" in site.release("find", "CVE-2023-43804", "--advisories", tmp_path).stderr
    assert (
        "have no record of CVE-1999-1" in site.release("find", "CVE-1999-1", "--advisories", tmp_path, status=2).stderr
    )


@pytest.mark.slow
@pytest.mark.needs("docker-registry")
def test_images_of_an_earlier_envkiln_are_found_too(site_without_records):
    site = site_without_records
    versions = [(version, held) for version, _, _, held in found(site.json("find", "urllib3", at="/app"))]
    assert versions == [("3", "2.0.7"), ("2", "2.0.4"), (None, "1.26.5")]

    # A registry with the referrers API has no such tag.
    listing = site.registry.digest("ml/app", site.digest("app", 2).replace(":", "-"))
    site.registry.crane("delete", f"{site.prefix}/app@{listing}")
    done = site.release("find", "urllib3==2.0.4", at="/app")
    assert "app:py3.12-cpu-2  linux/amd64  pypi" in done.stdout and "only its lock was searched" in done.stderr


@pytest.mark.slow
@pytest.mark.needs("docker-registry")
def test_what_could_not_be_searched_is_named_and_fails(site):
    record = next(tag for tag in site.registry.tags("ml/app") if f"{site.digest('app', 3)[7:]}.release-" in tag)
    lost = site.registry.get(f"ml/app/manifests/{record}").json()["layers"][1]["digest"]

    def answer(request):
        if lost in request.path or "_catalog" in request.path:
            return refusal(404, "BLOB_UNKNOWN", "not here")
        return refusal(403, "DENIED", "not yours") if "/ml/both/" in request.path else None

    with front_of(site.registry.address, answer) as address:
        words = ["release", "find", "urllib3", "--registry", f"{address}/ml"]
        assert "or one repository" in site.stranger.envkiln(*words, status=2).stderr
        result = site.stranger.json(*words, "-f", site.project.matrix, status=1)
    assert [version for version, *_ in found(result)] == ["2", "1"]
    refused, damaged = result["unchecked"]
    assert f"refused access to {address}/ml/both" in refused and damaged.startswith(f"{address}/ml/app:py3.12-cpu-3")


@pytest.mark.parametrize(
    ("typed", "kind", "version", "is_allowed"),
    [
        ("a<2.10", "pypi", "2.9", True),
        ("a[>=2, <3]", "pypi", "2.0rc1", False),
        ("a==2.1", "pypi", "2.1.0+cu121", True),
        ("a==2.1.*", "pypi", "2.10", False),
        ("a=2.1", "conda", "2.1.7", True),
        ("a!=2.1.*", "conda", "2.1.7", False),
        ("a<1.1.1w", "conda", "1.1.1q", True),
        ("a==1.2.13", "debian", "1:1.2.13-1", True),
        ("a<1.3", "debian", "1:1.2.13-1", True),
        ("a<3.0.11-1~deb12u2", "debian", "3.0.11-1~deb12u1", True),
        ("a<3.0.11-1~deb12u2", "debian", "3.0.11-1", False),
        ("a>=0.9", "golang", "v0.17.0", True),
    ],
)
def test_versions_compare_as_their_own_ecosystem_has_it(typed, kind, version, is_allowed):
    package = ImagePackage(kind, "a", version)
    assert all(bound.allows(package) for bound in PackageQuery.parse(typed).bounds) == is_allowed


@pytest.mark.parametrize("typed", ["", "<2", "a<", "a~2", "a>=1,", "a<2.*", "a b", "a[extra]"])
def test_what_is_no_package_is_refused(typed):
    with pytest.raises(InputError, match="can't read"):
        PackageQuery.parse(typed)


def test_an_id_is_told_from_a_package():
    assert all(map(is_advisory_id, ["CVE-2023-1", "pysec-2023-192", "GHSA-v845-jxx5-vc9f", "DSA-5532-1", "OSV-2020-1"]))
    assert not any(map(is_advisory_id, ["cve-bin-tool", "gcc-12-base", "libdb-5.3", "PyYAML", "SQLAlchemy-2"]))
