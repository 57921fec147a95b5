"""A step's chown reaches its layer, and `run` and `test` show what a container runtime would."""

import json
import os
import shutil
import subprocess
import tarfile

import pytest

CELL = "tiny:py3.12-cpu"
SPEC = r"""
accounts: {worker: {uid: 1000, home: /home/worker}, other: {uid: 1001, home: /home/other}}
user: worker
files: {/srv/given: {text: a, owner: "1001:1001"}, /srv/renamed: {text: b, owner: "1001:1001"}}
run:
  - |
    mkdir /data && chown worker /data
    mkdir -p /tree/deep && touch /tree/deep/file && ln -s file /tree/deep/link && chown -R worker:other /tree
    install -d -o other -g worker -m 770 /group
    echo a >/data/roots && mkdir /data/roots-folder && echo a >/srv/workers && chown worker /srv/workers
    echo a >/srv/private && chmod 600 /srv/private && mkdir -m 700 /closed && echo a >/closed/open
    echo a >/srv/read-only && chmod 444 /srv/read-only && chown worker /srv/read-only
    cp /bin/true /srv/set-uid && chmod 4755 /srv/set-uid && chown worker /srv/set-uid
    touch /srv/first && chown worker /srv/first && mv /srv/first /srv/moved && touch /srv/first
    sed -i s/a/b/ /srv/given && cp -a /srv/given /srv/kept && cp /srv/given /srv/copied && mv /srv/renamed /srv/new-name
    python -c 'import shutil; shutil.copy2("/srv/given", "/srv/copied-by-python")'
    tar -C /srv -cf /tmp/a.tar --owner=77 --group=88 --numeric-owner private && mkdir /untarred
    tar -C /untarred -xf /tmp/a.tar
    mkdir -m 1777 /sticky && echo a >/sticky/roots
    chown worker /opt/conda/conda-meta
  - '[ "$(stat -c %U /data)" = worker ] && touch /data/later && chown --reference=/tree /data/later'
checks:
  it writes to its own folder: touch /data/new
  it reads root's file: cat /srv/private
"""
OWNERS = {
    "data": "1000:0 755",
    "data/roots": "0:0 644",
    "data/later": "1000:1001 644",
    "tree/deep/file": "1000:1001 644",
    "tree/deep/link": "1000:1001 777",
    "group": "1001:1000 770",
    "srv/read-only": "1000:0 444",
    "srv/set-uid": "1000:0 755",
    "srv/moved": "1000:0 644",
    "srv/first": "0:0 644",
    "srv/given": "1001:1001 644",
    "srv/kept": "1001:1001 644",
    "srv/copied": "0:0 644",
    "srv/copied-by-python": "0:0 644",
    "srv/new-name": "1001:1001 644",
    "untarred/private": "77:88 600",
    "opt/conda/conda-meta": "1000:0 755",
    "opt/conda/conda-meta/history": "1000:0 644",
    "etc/passwd": "0:0 644",
}
MAY_WORKER = {
    "touch /data/new": True,
    "rm /data/roots": True,
    "echo b >>/srv/workers": True,
    "touch /group/new": True,
    "touch /tmp/new && chmod 600 /tmp/new && mv /tmp/new ~/new && cat ~/new": True,
    "mkdir -p /srv": True,
    "rmdir /data/roots-folder && mkdir /data/roots-folder && touch /data/roots-folder/new": True,
    "echo b >>/data/roots": False,
    "touch /data/roots": False,
    "chmod 666 /data/roots": False,
    "chown worker /data/roots": False,
    "touch /data/roots-folder/new": False,
    "test -w /srv": False,
    "mkdir /new": False,
    "ln -s a /srv/link": False,
    "mv /srv/workers /data": False,
    "rm -f /sticky/roots": False,
    "cat /srv/private": False,
    "cat /closed/open": False,
    "cd /srv && cat ../closed/open": False,
    "ln -s /closed/open /tmp/link && cat /tmp/link": False,
    "ls /root": False,
    "cat /etc/shadow": False,
}


@pytest.fixture(scope="module")
def owned(tiny, tmp_path_factory):
    workspace = tiny.copy_to(tmp_path_factory.mktemp("owned"))
    workspace.extend(SPEC)
    workspace.envkiln("build")
    return workspace


def layers_of(workspace):
    (built,) = workspace.json("build")
    return [workspace.layout / "blobs/sha256" / layer["digest"][7:] for layer in built["layers"]]


def test_the_layers_have_the_owners_that_the_steps_gave(owned):
    found = {}
    for layer in layers_of(owned)[-6:]:
        with tarfile.open(layer) as archive:
            found |= {member.name: f"{member.uid}:{member.gid} {member.mode:o}" for member in archive}
    assert {path: found.get(path) for path in OWNERS} == OWNERS


@pytest.mark.parametrize("user", ["worker", "0", "4242"])
def test_every_user_sees_those_owners(owned, user):
    lines = owned.shell(CELL, f"cd / && stat -c '%u:%g %a' {' '.join(OWNERS)}", "--user", user).splitlines()
    assert dict(zip(OWNERS, lines, strict=True)) == OWNERS


def test_a_user_may_do_what_the_owners_and_modes_allow(owned):
    script = "\n".join(f"if ({command}) >/dev/null 2>&1; then echo yes; else echo no; fi" for command in ordered())
    assert (
        dict(zip(ordered(), (line == "yes" for line in owned.shell(CELL, script).split()), strict=True)) == MAY_WORKER
    )


def ordered():
    """What is refused comes first, since the rest changes files."""
    return sorted(MAY_WORKER, key=MAY_WORKER.get)


def test_checks_meet_the_same_permissions(owned):
    results = {result["name"]: result for result in owned.json("test", status=1) if result["group"] == "feature"}
    assert results["it writes to its own folder"]["status"] == "passed"
    assert "Permission denied" in results["it reads root's file"]["message"]


def test_a_cell_that_extends_it_keeps_them(owned, tmp_path):
    child = owned.copy_to(tmp_path / "child")
    child.matrix.write_text(child.matrix.read_text() + "  child: {extends: tiny, env: {A: b}}\n")
    child.envkiln("build", "child")
    assert child.shell("child", "stat -c %U /data /opt/conda/conda-meta").split() == ["worker", "worker"]


@pytest.mark.slow
def test_a_debian_packages_script_gives_its_folders_away(like_tiny):
    like_tiny.extend("apt: [redis-server]")
    like_tiny.envkiln("build")
    assert like_tiny.shell(CELL, "stat -c %U:%G /var/lib/redis /etc/shadow").split() == ["redis:redis", "root:shadow"]


def test_a_mounted_folder_is_the_users_own_and_gets_no_marks(owned, tmp_path):
    owned.shell(CELL, "touch /srv/new; [ $(stat -c %u /srv) = 1000 ]", "--mount", f"{tmp_path}:/srv")
    owned.shell(CELL, "chown 5 /srv/new", "--mount", f"{tmp_path}:/srv", "--user", "0")
    assert os.listxattr(tmp_path / "new") == []


@pytest.mark.slow
def test_a_cache_that_lost_its_attributes_gives_the_same_digest(owned, tmp_path):
    copy = owned.copy_to(tmp_path / "copy")
    # The cache that all tests share is far too large to copy.
    copy.cache = first_cache = tmp_path / "first-cache"
    (built,) = copy.json("build")
    copy.cache = tmp_path / "cache"
    subprocess.run(["cp", "-r", "--preserve=mode,timestamps,links", first_cache, copy.cache], check=True)
    shutil.rmtree(copy.layout)
    for layer in (copy.cache / "layers").iterdir():
        if layer.is_dir() and json.loads((layer / "layer.json").read_text())["blob"]["digest"] in [
            one["digest"] for one in built["layers"] if one["holds"].startswith("run step")
        ]:
            shutil.rmtree(layer)
    (again,) = copy.json("build")
    assert again["digest"] == built["digest"] and not all(layer["reused"] for layer in again["layers"])


@pytest.mark.slow
def test_the_answers_are_the_kernels_own(owned, tmp_path):
    """As root, unpack the image with its real owners, and ask the same questions in a chroot."""
    assert os.geteuid() == 0, "not checked: needs root"
    for layer in layers_of(owned):
        subprocess.run(["tar", "-C", tmp_path, "--numeric-owner", "-xpf", layer], check=True)
    tmp_path.chmod(0o755)
    as_worker = [
        "chroot",
        "--userspec=1000:1000",
        "--groups=",
        tmp_path,
        "/usr/bin/env",
        "HOME=/home/worker",
        "bash",
        "-c",
    ]
    answers = {one: subprocess.run([*as_worker, one], capture_output=True).returncode == 0 for one in ordered()}
    assert answers == MAY_WORKER
