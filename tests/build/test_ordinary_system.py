"""An image of edition 3 is an ordinary system, whatever it is built on."""

import json

import pytest

from envkiln.model.ordinary_system import INIT
from support.workspace import Workspace

MATRIX = """\
environments:
  old: {python: 3.12, conda_cli: false, bytecode: false}
"""
CHECK = """
    TZ=US/Eastern date -d @0 +%Z; grep -c ^audio/flac /etc/mime.types; ps -o user= -p $$; tini -s true; echo ~
    python -c 'import getpass; print(getpass.getuser())'
"""


@pytest.fixture(scope="module")
def edition_2(tmp_path_factory, cache_path):
    """A built image that has none of it."""
    built = Workspace(tmp_path_factory.mktemp("edition-2"), cache_path)
    built.write("matrix.yaml", MATRIX)
    empty = {"format": 2, "edition": 2, "cell": "old:py3.12-cpu", "platform": "linux/amd64", "os": "debian-12"}
    built.write("locks/old/py3.12-cpu.amd64.json", json.dumps(empty | {"spec": "0" * 64}))
    built.envkiln("build")
    assert "tzdata" not in built.locked("debian")
    return built


def assert_ordinary(workspace, cell):
    workspace.envkiln("build", cell)
    said = workspace.shell(cell, CHECK, "--user", "12345")
    assert said.split() == ["EST", "1", "uid12345", "/tmp/envkiln-12345", "uid12345"]


def test_a_base_without_apt_locks_with_a_note(made_up):
    (note,) = (note for note in made_up.json("lock")[0]["notes"] if "the base image lacks" in note)
    assert "time zones" in note and "tini" in note and "no apt" in note


def test_a_cell_that_extends_another_has_one_init_and_names_after_its_own_services(with_shell):
    with_shell.extend("entrypoint: [env]")
    files = '{/etc/nsswitch.conf: {text: "passwd: determined files"}}'
    child = (
        f"  child: {{extends: fake, command: [bash, -c, 'echo ~uid12345; cat /etc/nsswitch.conf'], files: {files}}}\n"
    )
    with_shell.matrix.write_text(with_shell.matrix.read_text() + child)
    with_shell.envkiln("build", "child")
    project = with_shell.project
    assert project.images.last(project.cell("child")).settings["Entrypoint"] == [INIT, "env"]
    said = with_shell.envkiln("run", "child", "--user", "12345").stdout.splitlines()
    assert said == ["/tmp/envkiln-12345", "passwd: determined files envkiln", "group: files envkiln"]


@pytest.mark.slow
def test_a_base_gets_what_it_lacks_from_its_own_apt(edition_2, workspace):
    keys = f"python: 3.12, base_python: true, bytecode: false, base: 'oci:{edition_2.layout}'"
    workspace.write("matrix.yaml", f"environments:\n  top: {{{keys}}}\n")
    assert "so its apt installs media-types, procps, tini, tzdata" in workspace.envkiln("lock").stdout
    assert_ordinary(workspace, "top")


@pytest.mark.slow
def test_an_upgrade_adds_the_packages_and_moves_no_pin(edition_2, tmp_path):
    workspace = edition_2.copy_to(tmp_path)
    workspace.envkiln("lock", "--upgrade")
    assert edition_2.locked("debian").items() < workspace.locked("debian").items()
    assert_ordinary(workspace, "old")


@pytest.mark.slow
@pytest.mark.parametrize("os", ["debian-12", "debian-13"])
def test_git_and_ssh_work_for_an_unknown_uid(workspace, os):
    workspace.write("matrix.yaml", MATRIX.replace("}", f", os: {os}, apt: [git, openssh-client, openssh-server]}}"))
    assert_ordinary(workspace, "old")
    script = """
        cd; git init -q; git config --global user.email a@example.org; git commit -q --allow-empty -m 1
        git log --format=%an
        mkdir .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519; cp .ssh/id_ed25519.pub .ssh/authorized_keys
        export HOME=/
        /usr/sbin/sshd -f /dev/null -h "$PWD/.ssh/id_ed25519" -p 2222 -o ListenAddress=127.0.0.1 -o PidFile=none
        ssh -p 2222 -o BatchMode=yes -o StrictHostKeyChecking=no -o ConnectionAttempts=20 127.0.0.1 pwd
    """
    assert workspace.shell("old", script, "--user", "12345").split() == ["uid12345", "/tmp/envkiln-12345"]
