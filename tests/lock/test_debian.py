"""The Debian solver, with the pinned apt, on a made-up mirror."""

import hashlib
import logging
import os
import re
import shutil
import sys
from urllib.parse import urlsplit

import pytest
import trustme

from envkiln import EnvkilnError, InputError, Project
from envkiln.lock.locker import Locker
from envkiln.lock.staleness.request import Update
from envkiln.lock.system import apt_network, debian_apt
from envkiln.lock.system.debian import solve_debian, upstream_tarball
from envkiln.lock.vanished import relocked
from envkiln.model.lock import DebianFile
from envkiln.store.cache import Cache
from envkiln.store.fetch import mirrors
from envkiln.store.fetch.fetcher import fetcher_for
from envkiln.tools import apt as pinned
from support.advisories import advisory, write_zip
from support.debian import DebianMirror, Key, deb_bytes
from support.packages import serving

PASSWORD = "correct-horse-battery"
NOWHERE = "http://mirror.invalid/debian"
"""Only ever asked of a proxy."""


@pytest.fixture(scope="module")
def key():
    return Key()


@pytest.fixture
def cache(tmp_path, cache_path, bwrap, monkeypatch):
    """With indexes of its own, and the tools of the tests' cache."""
    root = pinned.apt_root(Cache(cache_path))
    monkeypatch.setattr(debian_apt, "apt_root", lambda _: root)
    monkeypatch.setenv("ENVKILN_BWRAP", str(bwrap))
    return Cache(tmp_path / "cache")


@pytest.fixture
def mirror(tmp_path, key, cache, monkeypatch):
    made = DebianMirror(tmp_path / "mirror", key)
    made.add("htop", Depends="libcurses")
    made.add("libcurses")
    (tmp_path / "site-key").write_bytes(key.public)
    monkeypatch.setenv("ENVKILN_DEBIAN_KEYRING", str(tmp_path / "site-key"))
    for name in ("ENVKILN_DEBIAN_SECURITY_MIRROR", *(name for name in os.environ if name.lower().endswith("_proxy"))):
        monkeypatch.delenv(name, raising=False)
    with serving(made.folder) as address:
        monkeypatch.setenv("ENVKILN_DEBIAN_MIRROR", f"http://{address}/debian")
        yield made


def cell_of(workspace, keys):
    workspace.write("matrix.yaml", f"environments:\n  one:\n    python: 3.12\n    {keys}\n")
    return workspace.project.cells()[0]


@pytest.fixture
def solve(workspace, mirror, cache):
    def solved(names="htop", old=(), update=()):
        cell = cell_of(workspace, f"apt: [{names}]")
        return solve_debian(cell, [cell.spec.apt], old, Update(packages=frozenset(update)), cache, None)

    return solved


def versions(debs, *names):
    return [next((deb.version for deb in debs if deb.name == name), None) for name in names]


@pytest.fixture
def host_apt_settings(tmp_path, monkeypatch):
    def write(text):
        (tmp_path / "host-apt.conf").write_text(text)
        monkeypatch.setenv("APT_CONFIG", str(tmp_path / "host-apt.conf"))

    return write


def test_old_pins_stay_until_they_are_updated(solve, mirror):
    first = solve()
    assert versions(first, "base-files", "htop", "libcurses") == ["1", "1", "1"]
    for name in ("base-files", "htop", "libcurses", "tree"):
        mirror.add(name, "2", **{"Depends": "libcurses"} if name in ("htop", "tree") else {})
    added = solve("htop, tree", first)
    assert versions(added, "base-files", "htop", "libcurses", "tree") == ["1", "1", "1", "2"]
    updated = solve("htop, tree", added, update=["htop"])
    assert versions(updated, "base-files", "htop", "libcurses", "tree") == ["1", "2", "1", "2"]


def test_a_superseded_file_is_replaced_and_its_conda_namesake_stays(made_up, repository, mirror, cache, monkeypatch):
    def publish_files():
        for path in re.findall(r"Filename: (.*)", mirror.index.read_text()):
            (mirror.folder / "debian" / path).parent.mkdir(parents=True, exist_ok=True)
            (mirror.folder / "debian" / path).write_text(path)

    for name, value in (made_up.env | {"ENVKILN_DEBIAN_SNAPSHOT": repository.url}).items():
        monkeypatch.setenv(name, value)
    repository.conda("htop")
    made_up.edit("base: oci:../base", "apt: [htop]\n    conda: [htop]")
    project = Project(made_up.matrix, cache=cache.path)
    (first,) = project.lock(project.cells())
    repository.conda("htop", "2.0")
    mirror.add("htop", "2", Depends="libcurses")
    publish_files()
    locker, error = Locker(project.locks, cache, project.reporter), EnvkilnError("gone", hint="")
    relocked(locker, first.cell, first.lock, lambda cell, lock: fetcher_for(cell, cache, project.reporter, lock), error)
    assert (made_up.locked("debian")["htop"], made_up.locked("conda")["htop"]) == ("2", "1.0")


def test_an_unknown_package_gets_a_suggestion(solve):
    with pytest.raises(InputError, match="'htopp', which debian-12 does not have") as raised:
        solve("htopp")
    assert (raised.value.hint, raised.value.origin.line) == ("did you mean 'htop'?", 4)


def test_a_source_is_found(workspace, mirror, cache):
    mirror.add_source("hwloc", "2.9")
    found = upstream_tarball(cell_of(workspace, "apt: []"), "bookworm/hwloc", cache)
    assert found.path == "pool/main/hwloc_2.9.orig.tar.gz"


def test_a_bad_signature_is_refused(solve, mirror):
    mirror.release.write_text(mirror.release.read_text().replace("amd64 arm64", "arm64 amd64"))
    with pytest.raises(EnvkilnError, match="BADSIG"):
        solve()


def test_a_missing_signature_is_refused(solve, mirror):
    mirror.release.with_name("Release").write_text(mirror.release.read_text().split("\n\n")[1].split("-----")[0])
    mirror.release.unlink()
    with pytest.raises(EnvkilnError, match="is not signed"):
        solve()


def test_an_unknown_key_is_refused_even_if_the_indexes_are_cached(solve, monkeypatch):
    solve()
    monkeypatch.delenv("ENVKILN_DEBIAN_KEYRING")
    with pytest.raises(EnvkilnError, match="NO_PUBKEY") as raised:
        solve()
    assert "ENVKILN_DEBIAN_KEYRING" in raised.value.hint


def test_a_tampered_index_is_refused(solve, mirror):
    mirror.index.write_text(mirror.index.read_text().replace("htop_1", "evil_1"))
    with pytest.raises(EnvkilnError, match="Hash Sum mismatch"):
        solve()


def test_a_keyring_that_is_not_there_is_bad_input(solve, monkeypatch, tmp_path):
    monkeypatch.setenv("ENVKILN_DEBIAN_KEYRING", str(tmp_path / "lost"))
    with pytest.raises(InputError, match="lost, which can't be read"):
        solve()


def test_a_folder_can_be_the_mirror_and_a_key_can_be_armored(solve, mirror, monkeypatch, tmp_path):
    (tmp_path / "site-key").write_bytes(mirror.key.armored)
    monkeypatch.setenv("ENVKILN_DEBIAN_MIRROR", f"{mirror.folder.as_uri()}/debian")
    assert versions(solve(), "htop") == ["1"]


def test_a_password_in_the_address_is_used_and_never_shown(solve, mirror, cache, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "envkiln")
    with serving(mirror.folder, password=PASSWORD) as address:
        monkeypatch.setenv("ENVKILN_DEBIAN_MIRROR", f"http://user:{PASSWORD}@{address}/debian")
        assert versions(solve(), "htop") == ["1"]
        monkeypatch.setenv("ENVKILN_DEBIAN_MIRROR", f"http://user:{PASSWORD}-not@{address}/debian")
        with pytest.raises(EnvkilnError, match="401") as raised:
            solve()
    kept = [os.fsencode(path) + path.read_bytes() for path in cache.path.rglob("*") if path.is_file()]
    assert PASSWORD not in f"{raised.value} {caplog.text} {kept}"


def test_the_hosts_auth_conf_is_used(solve, mirror, monkeypatch, tmp_path):
    with serving(mirror.folder, password=PASSWORD) as address:
        (tmp_path / "auth.conf").write_text(f"machine http://{address} login user password {PASSWORD}\n")
        monkeypatch.setitem(apt_network._CREDENTIALS, "Dir::Etc::netrc", str(tmp_path / "auth.conf"))
        monkeypatch.setenv("ENVKILN_DEBIAN_MIRROR", f"http://{address}/debian")
        assert versions(solve(), "htop") == ["1"]


def test_the_systems_authorities_are_trusted_and_no_others(solve, mirror, monkeypatch, tmp_path):
    authority = trustme.CA()
    # apt would try again for seven seconds.
    monkeypatch.setattr(debian_apt, "host_settings", lambda _: {"Acquire::Retries": "0"})
    with serving(mirror.folder, certificate=authority.issue_cert("127.0.0.1")) as address:
        monkeypatch.setenv("ENVKILN_DEBIAN_MIRROR", f"https://{address}/debian")
        with pytest.raises(EnvkilnError, match="certificate is NOT trusted"):
            solve()
        authority.cert_pem.write_to_path(tmp_path / "ca-bundle.crt")
        monkeypatch.setattr(apt_network, "_BUNDLES", [tmp_path / "ca-bundle.crt"])
        assert versions(solve(), "htop") == ["1"]


def test_the_proxy_variables_are_used(solve, mirror, monkeypatch, tmp_path):
    with serving(tmp_path / "work") as empty_proxy, serving(mirror.folder) as proxy:
        monkeypatch.setenv("http_proxy", f"http://{empty_proxy}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert versions(solve(), "htop") == ["1"]
        monkeypatch.setenv("http_proxy", f"http://{proxy}")
        monkeypatch.setenv("ENVKILN_DEBIAN_MIRROR", NOWHERE)
        assert versions(solve(), "htop") == ["1"]


@pytest.mark.needs("apt-config")
@pytest.mark.parametrize("setting", ['Proxy "http://{proxy}"', 'Proxy-Auto-Detect "{finder}"'])
def test_the_proxy_of_the_hosts_apt_is_used(solve, mirror, monkeypatch, tmp_path, host_apt_settings, setting):
    monkeypatch.setenv("ENVKILN_DEBIAN_MIRROR", NOWHERE)
    with serving(mirror.folder) as proxy:
        (finder := tmp_path / "find-proxy").write_text(f"#!{sys.executable}\nprint('http://{proxy}')\n")
        finder.chmod(0o755)
        host_apt_settings(f"Acquire::http::{setting.format(proxy=proxy, finder=finder)};\n")
        assert versions(solve(), "htop") == ["1"]


@pytest.mark.needs("apt-get")
def test_without_a_sandbox_the_hosts_apt_locks_the_same(solve, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "envkiln")
    with_pinned = solve()
    assert "use the host's apt" not in caplog.text
    monkeypatch.setenv("ENVKILN_BWRAP", "false")
    monkeypatch.setenv("ENVKILN_SANDBOX", "namespaces")
    assert solve() == with_pinned
    assert "use the host's apt, since the pinned one is not available: no sandbox works" in caplog.text
    monkeypatch.delenv("ENVKILN_DEBIAN_KEYRING")
    with pytest.raises(EnvkilnError, match=r"NO_PUBKEY|Missing key"):
        solve()


def test_without_a_sandbox_or_apt_the_sandbox_is_what_is_missing(solve, monkeypatch, tmp_path):
    monkeypatch.setenv("ENVKILN_BWRAP", shutil.which("false"))
    monkeypatch.setenv("ENVKILN_SANDBOX", "namespaces")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(EnvkilnError, match="no sandbox works"):
        solve()


def test_the_pinned_files_come_from_the_first_archive_that_has_them(tmp_path, monkeypatch):
    data = deb_bytes({"usr/bin/apt-get": "#!/bin/sh\n"})
    package = DebianFile(name="apt", version="1", path="apt.deb", sha256=hashlib.sha256(data).hexdigest(), size=1)
    monkeypatch.setattr(pinned, "apt_pins", lambda: pinned.AptPins(date="2026-01-31T12:00:00Z", packages=[package]))
    for name, served in {"public": b"other", "snapshot/debian/20260131T120000Z": data}.items():
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "apt.deb").write_bytes(served)
    with serving(tmp_path) as address:
        monkeypatch.setenv("ENVKILN_DEBIAN_MIRROR", f"http://user:{PASSWORD}@{address}/site")
        monkeypatch.setattr(mirrors, "public_debian_mirror", lambda _: f"http://{address}/public")
        monkeypatch.setenv("ENVKILN_DEBIAN_SNAPSHOT", f"http://{address}/lost")
        with pytest.raises(
            EnvkilnError, match=r"site doesn't have it; \S+public serves a file with a different hash"
        ) as raised:
            pinned.apt_root(Cache(tmp_path / "cache"))
        assert PASSWORD not in str(raised.value)
        monkeypatch.setenv("ENVKILN_DEBIAN_SNAPSHOT", f"http://{address}/snapshot")
        assert (pinned.apt_root(Cache(tmp_path / "cache")) / "usr/bin/apt-get").exists()


def test_a_configured_mirror_wins_over_the_public_one(monkeypatch):
    for name in ("ENVKILN_DEBIAN_MIRROR", "ENVKILN_DEBIAN_SECURITY_MIRROR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(mirrors, "_apt_source", lambda _: None)
    public = urlsplit(mirrors.debian_mirror("debian-security"))
    assert (public.scheme, public.path) == ("https", "/debian-security")
    monkeypatch.setattr(mirrors, "_apt_source", lambda _: "http://host.invalid/debian")
    assert mirrors.debian_mirror("debian") == "http://host.invalid/debian"
    monkeypatch.setenv("ENVKILN_DEBIAN_MIRROR", f"{NOWHERE}/")
    assert mirrors.debian_mirror("debian") == NOWHERE


@pytest.mark.slow
@pytest.mark.mirrors
@pytest.mark.parametrize("architecture", ["amd64", "arm64"])
@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_the_pinned_keys_fit_debians_own_signatures(cache, suite, architecture):
    with debian_apt.apt_for(cache, suite, architecture) as apt:
        assert apt.sandbox
        assert f"[{architecture}]" in apt.run("apt-get", "--simulate", "install", "?essential")


def test_a_fix_moves_only_what_the_mirror_mends(mirror, cache, workspace, repository, monkeypatch):
    for name, value in repository.as_the_only_mirror().items():
        monkeypatch.setenv(name, value)
    for name, version in (("python", "3.12.4"), ("pip", "25.0"), ("htop", "1")):
        repository.conda(name, version)
    cell_of(workspace, "apt: [htop]\n    conda: [htop]\n    conda_cli: false")
    project = Project(workspace.matrix, cache=cache.path)
    project.lock(project.cells())
    repository.conda("htop", "2")
    for name in ("htop", "libcurses", "base-files"):
        mirror.add(name, "2", **{"htop": {"Depends": "libcurses"}, "base-files": {"Essential": "yes"}}.get(name, {}))
    shutil.rmtree(cache.path / "indexes", ignore_errors=True)
    records = advisory("D-1", "htop", "2", "Debian:12"), advisory("D-2", "libcurses", "3", "Debian:12")
    write_zip(workspace.path / "osv/all.zip", *records)
    ((result, outcome),) = project.fix(project.cells(), advisories=workspace.path / "osv")
    assert result.changes == [("debian", "htop", "1", "2")]
    assert [(one.finding.id, one.blocker) for one in outcome.remaining] == [
        ("D-2", "Debian's mirror has no version that fixes it")
    ]
