"""Source disks, their lock, and what builds leave on this host. Nothing is booted."""

import base64
import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmark.daemons import free_address
from envkiln.base.errors import EnvkilnError, InputError
from envkiln.ship.cloud.folders import build_folder
from support.cloud import answering

DISK = b"QFI\xfb and no more"
SECRET = "s3cret/#t4il"
keygen = pytest.mark.needs("ssh-keygen")


def configure(site, **sources):
    machines = {name: {"qemu": {"source": source}} for name, source in sources.items()}
    defaults = {"os": "debian-12", "cells": "fake", "qemu": {"packer": {"qemu_binary": "true"}}}
    site.write("cloud.yaml", json.dumps({"defaults": defaults, "machines": machines}))
    return site.machine_images()


def pinned(site):
    pins = json.loads((site.path / "environments/locks/cloud.json").read_text())
    return {key: pin["source"]["id"] for key, pin in pins.items() if key != "format"}


@pytest.fixture
def with_qemu_img(tmp_path, monkeypatch):
    """Only its being there is checked before Packer starts."""
    (tmp_path / "qemu-img").symlink_to("/bin/true")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{tmp_path}")


@keygen
def test_a_secret_reaches_the_server_and_nothing_else(fake_site, monkeypatch):
    monkeypatch.setenv("SECRET", SECRET)
    monkeypatch.setenv("TOKEN", "s3cret-t4il")
    asked = set()

    def serve(request):
        asked.add((request.path, base64.b64decode(request.headers.get("Authorization", "Basic ")[6:]).decode()))
        return 200, DISK

    with answering(serve) as address:
        machine_images = configure(
            fake_site,
            password=address.replace("://", "://me:${SECRET}@") + "/disk",
            path=address + "/${TOKEN}/disk",
            literal=address.replace("://", "://me:s3cret@") + "/disk?key=s3cret'(t4il)",
        )
        done = fake_site.envkiln("-v", "cloud", "lock")
    assert asked == {("/disk", f"me:{SECRET}"), ("/s3cret-t4il/disk", ""), ("/disk?key=s3cret%27(t4il%29", "me:s3cret")}
    assert set(pinned(fake_site).values()) == {hashlib.sha256(DISK).hexdigest()}

    monkeypatch.delenv("SECRET")
    machine_images = fake_site.machine_images()
    machine_images.render(machine_images.targets())
    written = {path: data for path, data in fake_site.files().items() if path != machine_images.config}
    written |= {path: path.read_bytes() for path in fake_site.cache.rglob("*") if path.is_file()}
    written["output"] = (done.stdout + done.stderr).encode()
    assert not [place for place, data in written.items() if b"s3cret" in data or b"t4il" in data]


@pytest.mark.parametrize("status", [403, 404, None])
def test_a_failed_download_names_no_secret(fake_site, monkeypatch, status):
    monkeypatch.setenv("SECRET", SECRET)
    monkeypatch.setattr("urllib3.util.Retry.sleep", lambda *_: None)
    with answering(lambda _: (status, b"")) as address:
        host = address.removeprefix("http://") if status else free_address()
        machine_images = configure(fake_site, node=f"http://me:${{SECRET}}@{host}/disk?key=s3cret")
        with pytest.raises(EnvkilnError, match=f"http://{host}/disk") as raised:
            machine_images.lock(machine_images.targets())
    assert "s3cret" not in str(raised.value) and "t4il" not in str(raised.value)


def test_an_unset_variable_is_named(fake_site):
    with answering(lambda _: (200, DISK)) as address:
        machine_images = configure(fake_site, node=address + "/${NO_SUCH_TOKEN}/disk")
        with pytest.raises(InputError, match="needs the variable NO_SUCH_TOKEN"):
            machine_images.lock(machine_images.targets())


def test_commands_that_lock_at_once_keep_one_anothers_pins(fake_site):
    names = [f"node{number}" for number in range(6)]
    fake_site.write("disk", DISK)
    commands = {name: configure(fake_site, **dict.fromkeys(names, "disk")) for name in names}
    late = fake_site.machine_images()
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: commands[name].lock(commands[name].targets([name])), names))
    first = pinned(fake_site)
    assert list(first) == [f"{name}/qemu" for name in names]

    # It read the lock before there was one, and now finds a newer source. Both must build from the same.
    fake_site.write("disk", DISK + b", newer")
    assert {source.id for source in late.lock(late.targets()).values()} == set(first.values())
    assert pinned(fake_site) == first


@keygen
def test_damaged_disks_are_not_reused(fake_site, with_qemu_img):
    with answering(lambda _: (200, DISK)) as address:
        machine_images = configure(fake_site, node=f"{address}/disk")
        targets = machine_images.targets()
        (source,) = machine_images.lock(targets).values()
        (cached := fake_site.cache / "downloads" / source.id).write_bytes(b"damaged")
        ((build, _),) = machine_images.dry_run(targets)
    assert cached.read_bytes() == DISK

    (disks := fake_site.path / "build/cloud/disks/node").mkdir(parents=True)
    (disk := disks / f"{build.name}.qcow2").touch()
    assert machine_images.dry_run(targets) == [(build, None)]
    disk.write_bytes(DISK)
    assert machine_images.dry_run(targets) == [(build, str(disk))]


@keygen
def test_a_build_removes_abandoned_folders_and_no_running_builds(fake_site, with_qemu_img):
    fake_site.write("disk", DISK)
    machine_images = configure(fake_site, node="disk")
    folder = fake_site.path / "build/cloud"
    (folder / ".build-killed/output").mkdir(parents=True)
    with build_folder(folder) as running:
        with pytest.raises(EnvkilnError, match="Packer failed"):
            machine_images.build(machine_images.targets())
        assert list(folder.glob(".build-*")) == [running]


def test_an_empty_list_says_so(fake_site):
    configure(fake_site, node="disk")
    done = fake_site.envkiln("cloud", "list", "--json")
    assert json.loads(done.stdout) == [] and "there are no images of node on qemu" in done.stderr
