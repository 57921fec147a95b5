"""The real Grype and Trivy take our OpenVEX. Each runs offline, on a database that the test writes."""

import json
import os
import sqlite3
import struct
import subprocess
from contextlib import closing

import pytest

from envkiln.image.layout import Layout
from support.advisories import advisory, bulletin, write_zip
from support.images import blob_of, image_of
from support.packages import tar_bytes

pytestmark = pytest.mark.slow

DEBIAN, PYTHON = ("CVE-2026-1", "CVE-2026-2"), "CVE-2026-3"
FILES = {
    "etc/os-release": 'ID=debian\nVERSION_ID="12"\n',
    "etc/debian_version": "12.5\n",
    "var/lib/dpkg/status": (
        "Package: zlib1g\nStatus: install ok installed\nSource: zlib\nVersion: 1:1.2-1\nArchitecture: amd64\n"
    ),
    "opt/lib/python3.12/site-packages/Some.Thing-1.0.dist-info/METADATA": "Name: Some.Thing\nVersion: 1.0\n",
}
PAGE = 4096


def run(*words, **variables):
    done = subprocess.run(words, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def by_grype(folder, image, *flags):
    settings = {"GRYPE_DB_CACHE_DIR": str(folder / "grype")}
    for name in ("CHECK_FOR_APP_UPDATE", "DB_AUTO_UPDATE", "DB_VALIDATE_AGE", "DB_VALIDATE_BY_HASH_ON_START"):
        settings[f"GRYPE_{name}"] = "false"
    if not (empty := folder / "vulnerability.db").exists():
        with closing(sqlite3.connect(empty, isolation_level=None)) as database:
            database.execute("create table db_metadata (build_timestamp datetime, model, revision, addition)")
            database.execute("insert into db_metadata values ('2026-01-01 00:00:00+00:00', 6, 1, 0)")
        run("grype", "db", "import", empty, **settings)
        fill_grypes_database(folder / "grype/6/vulnerability.db")
    found = run("grype", f"registry:{image}", "--output=json", *flags, **settings)
    return {match["vulnerability"]["id"] for match in json.loads(found)["matches"]}


def fill_grypes_database(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:

        def add(table, **row):
            query = f"insert into {table} ({', '.join(row)}) values ({', '.join('?' * len(row))})"
            return database.execute(query, [*row.values()]).lastrowid

        add("providers", id="debian")
        add("providers", id="github")
        debian = add("operating_systems", name="debian", release_id="debian", major_version="12", minor_version="")
        zlib = "debian", debian, add("packages", ecosystem="deb", name="zlib"), "deb", "< 1:2-1"
        thing = "github", None, add("packages", ecosystem="python", name="some-thing"), "python", "< 2"
        for id, (provider, system, package, kind, versions) in (dict.fromkeys(DEBIAN, zlib) | {PYTHON: thing}).items():
            blob = add("blobs", value=json.dumps({"id": id}))
            fault = add("vulnerability_handles", name=id, status="active", provider_id=provider, blob_id=blob)
            blob = add("blobs", value=json.dumps({"ranges": [{"version": {"type": kind, "constraint": versions}}]}))
            ids = {"vulnerability_id": fault, "operating_system_id": system, "package_id": package, "blob_id": blob}
            add("affected_package_handles", **ids)


def by_trivy(folder, image, *flags):
    buckets = {
        "debian 12": {"zlib": dict.fromkeys(DEBIAN, json.dumps({"FixedVersion": "1:2-1"}))},
        "pip::made up": {"some.thing": {PYTHON: json.dumps({"VulnerableVersions": ["< 2"]})}},
        "vulnerability": dict.fromkeys([*DEBIAN, PYTHON], "{}"),
        "data-source": {},
    }
    (place := folder / "trivy/db").mkdir(parents=True, exist_ok=True)
    (place / "trivy.db").write_bytes(bolt_file(buckets))
    (place / "metadata.json").write_text(json.dumps({"Version": 2}))
    offline = ["--skip-db-update", "--skip-java-db-update", "--skip-version-check", "--disable-telemetry"]
    options = [f"--cache-dir={place.parent}", "--image-src=remote", "--scanners=vuln", "--format=json", *offline]
    results = json.loads(run("trivy", "image", "--offline-scan", *options, *flags, image))["Results"]
    return {one["VulnerabilityID"] for result in results for one in result.get("Vulnerabilities", ())}


def bolt_file(buckets):
    """The smallest bbolt database: two meta pages, an empty list of free pages, and one leaf with inline buckets."""

    def page(number, kind, count=0):
        return struct.pack("<QHHI", number, kind, count, 0)

    def leaf(number, entries):
        heads = data = b""
        for index, (key, value) in enumerate(sorted(entries.items())):
            is_bucket = isinstance(value, dict)
            value = bytes(16) + leaf(0, value) if is_bucket else value.encode()
            heads += struct.pack("<4I", is_bucket, 16 * (len(entries) - index) + len(data), len(key), len(value))
            data += key.encode() + value
        return page(number, 2, len(entries)) + heads + data

    def meta(number):
        fields, fnv = struct.pack("<4I5Q", 0xED0CDAED, 2, PAGE, 0, 3, 0, 2, 4, number), 0xCBF29CE484222325
        for byte in fields:
            fnv = (fnv ^ byte) * 0x100000001B3 % 2**64
        return page(number, 4) + fields + struct.pack("<Q", fnv)

    return b"".join(one.ljust(PAGE, b"\0") for one in (meta(0), meta(1), page(2, 16), leaf(3, buckets)))


@pytest.mark.parametrize(
    "findings",
    [
        pytest.param(by_grype, marks=pytest.mark.needs("grype")),
        pytest.param(by_trivy, marks=pytest.mark.needs("trivy")),
    ],
)
@pytest.mark.parametrize("cell", ["*", "*/app:1"], ids=["any image", "one image"])
def test_a_scanner_drops_the_excepted_cves_and_no_other(folder, registry, crane, findings, cell):
    Layout(folder.path / "image").put("app:1", image_of([blob_of(folder.path, tar_bytes(FILES))]))
    registry.crane("push", folder.path / "image", image := f"{registry.address}/team/app:1")
    records = bulletin("DSA-1-1", "zlib", "1:2-1", *DEBIAN), advisory("PYSEC-1", "some-thing", "2", aliases=[PYTHON])
    data = write_zip(folder.path / "all.zip", *records)
    why = {"reason": "Unused.", "justification": "vulnerable_code_not_present", "expires": "2999-01-01", "cell": cell}
    folder.write("scan.yaml", json.dumps({"exceptions": [{"id": id, **why} for id in (DEBIAN[0], PYTHON)]}))
    folder.env |= registry.env | {"ENVKILN_CRANE": str(crane)}
    folder.start("scan", image, "--advisories", data, "--vex", vex := folder.path / "vex.json").communicate()
    assert findings(folder.path, image) == {*DEBIAN, PYTHON}
    assert findings(folder.path, image, f"--vex={vex}") == {DEBIAN[1]}
