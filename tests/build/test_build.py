"""Real images, built and run."""

import json
import shutil
import subprocess

import pytest

from envkiln.image.unpacked import image_root
from envkiln.store.cache import TAG
from support.workspace import Workspace

NO_NETWORK = dict.fromkeys(("http_proxy", "https_proxy"), "http://127.0.0.1:9")


def test_the_image_is_an_ordinary_system(tiny):
    script = """
        python -c 'import six, ssl, sys; print(sys.version_info[:2], sys.prefix, ssl.get_default_verify_paths().cafile)'
        pip check
        dpkg --audit && apt-get check >/dev/null
        # envkiln adds a line to this configuration file, for a uid with no home.
        dpkg --verify | grep -v ' c /etc/bash.bashrc$' || true
        ls /opt/conda/conda-meta/python-3.12.*.json >/dev/null
    """
    assert tiny.shell("tiny", script) == "(3, 12) /opt/conda /opt/conda/ssl/cert.pem\nNo broken requirements found."


def test_bytecode_is_there_and_python_accepts_it(tiny):
    log = tiny.shell("tiny", "python -v -c 'import six' 2>&1", "--user", "12345:12345")
    assert "code object from '/opt/conda/lib/python3.12/site-packages/__pycache__/six.cpython-312.pyc'" in log
    assert "bytecode is stale" not in log


def test_run_passes_on_the_status_and_nothing_of_the_host(tiny, tmp_path):
    assert tiny.envkiln("run", "tiny", "--", "printenv", "LEAK", env={"LEAK": "1"}, status=1).stdout == ""
    tiny.envkiln("run", "tiny", "--", "sh", "-c", "exit 42", status=42)
    tiny.envkiln("run", "tiny", "--", "no-such-command", status=127)
    script = "id -u >/data/uid; id -g; touch /tmp/x; touch /usr/x 2>/dev/null || echo refused"
    assert tiny.shell("tiny", script, "--user", "12345:678", "--mount", f"{tmp_path}:/data").split() == [
        "678",
        "refused",
    ]
    assert (tmp_path / "uid").read_text() == "12345\n"
    assert json.loads(tiny.envkiln("run", "tiny", "--json", "--", "echo", "hi").stdout)["stdout"] == "hi\n"


def test_a_build_with_nothing_to_do_needs_no_network_and_no_download(tiny, tmp_path):
    lean = Workspace(tiny.copy_to(tmp_path / "copy").path, tmp_path / "cache")
    (built,) = tiny.json("build", "--frozen")
    lean.cache.mkdir()
    subprocess.run(["cp", "-al", tiny.cache / "layers", tiny.cache / TAG, lean.cache], check=True)
    assert lean.json("build", env=NO_NETWORK) == [built]
    assert all(layer["reused"] for layer in built["layers"])
    assert built["size"] == sum(layer["size"] for layer in built["layers"])


@pytest.mark.slow
def test_an_empty_cache_and_other_surroundings_give_the_same_digest(tiny, tmp_path):
    other = Workspace(tiny.copy_to(tmp_path / "else where").path, tmp_path / "empty cache")
    built = other.json("build", "--frozen", "--jobs", "3", env={"TZ": "Asia/Tokyo", "LC_ALL": "C"}, umask=0o077)
    assert not any(layer["reused"] for layer in built[0]["layers"])
    assert built[0]["digest"] == tiny.json("build")[0]["digest"]


def test_a_small_package_changes_few_bytes_and_a_new_cell_none(tiny, like_tiny):
    (before,) = tiny.json("build")
    like_tiny.edit("environments:", "environments:\n  more: {python: 3.12, conda_cli: false, pip: [six, iniconfig]}")
    shutil.copytree(like_tiny.matrix.parent / "locks/tiny", like_tiny.matrix.parent / "locks/more")
    more, same = like_tiny.json("build")
    assert same["digest"] == before["digest"]
    new = [layer for layer in more["layers"] if layer["digest"] not in {layer["digest"] for layer in before["layers"]}]
    assert len(new) <= 3
    assert sum(layer["size"] for layer in new) < 0.05 * more["size"]


def test_the_spec_reaches_the_image_as_text(like_tiny):
    like_tiny.write("tree/tool", "#!/bin/sh\necho tool\n").chmod(0o700)
    like_tiny.write("motd", "hello")
    like_tiny.extend("""
        env: {TRICKY: '$(touch /tmp/ran) `id` "q" $HOME', NUMBER: 1.10}
        prepend: {PATH: [/srv/bin]}
        files: {/etc/motd: motd, /bin/extra: tree/tool, /srv/bin: tree, /tmp/note: {text: x}}
        accounts: {worker: {uid: 2000, home: /srv/worker}}
        labels: {team: "a: b"}
        workdir: /srv/worker
        user: worker
        command: [sh, -c, 'echo "$0"', "a b; c"]
    """)
    like_tiny.envkiln("build", "--frozen")
    script = 'echo "$TRICKY|$NUMBER"; cat /etc/motd; extra; tool; id -un; pwd; touch mine /tmp/x; readlink /bin'
    assert like_tiny.shell("tiny", script).splitlines() == [
        '$(touch /tmp/ran) `id` "q" $HOME|1.10', "hellotool", "tool", "worker", "/srv/worker", "usr/bin",
    ]  # fmt: skip
    assert like_tiny.shell("tiny", "stat -c %a /tmp") == "1777"
    assert like_tiny.envkiln("run", "tiny").stdout == "a b; c\n"
    project = like_tiny.project
    assert project.images.last(project.cell("tiny")).config["config"]["Labels"]["team"] == "a: b"
    assert json.loads(like_tiny.shell("tiny", "cat /usr/share/envkiln/lock.json"))["cell"] == "tiny:py3.12-cpu"


def test_debian_packages_are_installed_with_their_groups_and_without_keys(like_tiny):
    like_tiny.extend("apt: [openssh-server]")
    like_tiny.envkiln("build")
    assert (
        like_tiny.shell("tiny", "dpkg --audit; getent passwd sshd >/dev/null; ls /etc/ssh | grep -c host_ || true")
        == "0"
    )
    project = like_tiny.project
    tree = image_root(project.images.last(project.cell("tiny")), project.cache, project.reporter).tree
    assert (tree["etc/shadow"].gid, tree["usr/sbin/unix_chkpwd"].gid) == (42, 42)
    assert [path for path, entry in tree.items() if entry.mode & 0o2000 and not entry.gid] == []


def test_steps_change_and_delete_files_offline(like_tiny):
    like_tiny.extend("""
        run:
          - rm -r /usr/share/doc /etc/motd && rm -r /etc/skel && mkdir /etc/skel && echo new >/etc/skel/only
          - {script: 'echo "$WORD" >/word; echo junk >/tmp/junk', env: {WORD: "a; b"}}
    """)
    assert like_tiny.json("build")[0]["reproducible"]
    assert like_tiny.shell(
        "tiny", "test ! -e /usr/share/doc; test ! -e /etc/motd; ls -A /etc/skel; ls /tmp; cat /word"
    ).split("\n") == ["only", "a; b"]


def test_a_step_gets_the_network_only_if_it_asks(like_tiny, repository):
    repository.conda("x")
    fetch = f"python -c \"import urllib.request as u; u.urlopen('{repository.url}/channel/')\""
    like_tiny.extend(f"run:\n  - script: >\n      {fetch}\n    network: false")
    error = like_tiny.envkiln("build", status=1).stderr
    assert "Connection refused" in error
    assert "network: true" in error
    like_tiny.edit("network: false", "network: true")
    assert "not reproducible" in like_tiny.envkiln("build").stdout
    assert "not reproducible" in like_tiny.envkiln("list").stdout


@pytest.mark.slow
def test_debian_13_and_zstd(workspace):
    workspace.write(
        "matrix.yaml",
        "environments: {new: {python: 3.13, os: debian-13, apt: [jq], compression: zstd, conda_cli: false}}",
    )
    workspace.envkiln("build")
    assert (
        workspace.shell("new", "dpkg --audit; . /etc/os-release; jq -n $VERSION_ID; ls /etc/apt/sources.list.d")
        == "13\ndebian.sources"
    )
