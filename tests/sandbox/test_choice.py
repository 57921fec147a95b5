"""envkiln takes the sandbox that works on a host, and says at once if none does."""

import json
import socket

import pytest

from benchmark.daemons import free_address
from envkiln.sandbox.kernel.landlock import landlock_version
from support.made_up import CELL
from support.pods import in_a_pod

pytestmark = pytest.mark.skipif(not landlock_version(), reason="not checked: this kernel has no Landlock")

SERVER = """
command: [python, -m, http.server, "PORT"]
ports: [PORT]
checks:
  plain: "true"
  wrong: python -c 'import socket; socket.create_server(("", 0)); assert False'
  its own server answers: |
    python -c 'import socket as s; a = s.create_server(("", 0)); s.create_connection(a.getsockname())'
  datagrams: python -c 'import socket as s; s.socket(type=s.SOCK_DGRAM).bind(("127.0.0.1", 0))'
"""


def kind_in(workspace, under=(), **env):
    stdout = workspace.start("doctor", "--json", under=under, env=env).communicate()[0]
    return next(check["detail"] for check in json.loads(stdout) if check["name"] == "sandbox")


def test_doctor_names_the_kind(with_shell):
    with_shell.env |= {"ENVKILN_SANDBOX": "", "ENVKILN_DEBIAN_KEYRING": "none, so that no apt is fetched"}
    assert kind_in(with_shell).startswith("namespaces")
    assert kind_in(with_shell, ENVKILN_SANDBOX="landlock").startswith("landlock")
    assert kind_in(with_shell, in_a_pod(), ENVKILN_SANDBOX="pod").startswith("landlock")
    assert kind_in(with_shell, in_a_pod("landlock"), ENVKILN_SANDBOX="pod").startswith("pod")
    assert (
        kind_in(with_shell, ENVKILN_SANDBOX="chroot") == "ENVKILN_SANDBOX is 'chroot', which is not a kind of sandbox"
    )


def test_a_pod_builds_the_same_image_and_needs_no_bubblewrap(with_shell, tmp_path):
    with_shell.extend("run: ['mkdir /made; cp /etc/passwd /made; rm /etc/group; echo $HOSTNAME $UID >>/etc/passwd']")
    (usual,) = with_shell.json("build")
    del with_shell.env["ENVKILN_BWRAP"]
    for name, under, env in (("a", in_a_pod(), {}), ("b", in_a_pod("landlock"), {"ENVKILN_SANDBOX": "pod"})):
        with_shell.cache = tmp_path / name
        assert with_shell.json("build", under=under, env=env)[0]["digest"] == usual["digest"]
        assert with_shell.envkiln("run", CELL, "--", "cat", "/etc/passwd", under=under, env=env).stdout.endswith(
            "envkiln 0\n"
        )


@pytest.mark.parametrize("is_locked", [False, True])
@pytest.mark.parametrize(("refused", "may_trust_the_pod"), [("landlock", True), ("ptrace", False)])
def test_a_host_with_no_sandbox_is_told_before_any_download(made_up, repository, is_locked, refused, may_trust_the_pod):
    if is_locked:
        made_up.extend("run: ['true']")
        made_up.envkiln("lock")
    else:
        made_up.write("matrix.yaml", "environments: {new: {python: 3.12}}")
    repository.requests.clear()
    cause, hint = made_up.envkiln(
        "build", under=in_a_pod(refused), env={"ENVKILN_SANDBOX": ""}, status=1
    ).stderr.splitlines()
    assert cause.startswith("error: no sandbox works here")
    assert ("ENVKILN_SANDBOX=pod" in hint) == may_trust_the_pod
    assert not repository.requests


def test_a_program_that_only_claims_success_is_not_taken_for_a_sandbox(with_shell):
    with_shell.extend("run: ['true']")
    error = with_shell.envkiln("build", env={"ENVKILN_BWRAP": "true", "ENVKILN_SANDBOX": "namespaces"}, status=1).stderr
    assert "was not isolated in its own root" in error and "unset ENVKILN_SANDBOX" in error


def test_checks_that_need_pid_1_or_a_private_network_are_not_checked(like_tiny):
    like_tiny.extend(SERVER.replace("PORT", free_address().partition(":")[2]))
    like_tiny.env["ENVKILN_SANDBOX"] = "landlock"
    like_tiny.envkiln("build")
    results = {result["name"]: result["status"] for result in like_tiny.json("test", status=1)}
    assert {name: status for name, status in results.items() if status != "passed"} == {
        "wrong": "failed",
        "datagrams": "not checked",
        "its command stops": "not checked",
    }
    assert {"plain", "its own server answers", "its command starts"} < results.keys()


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_server_that_ends_fails_unless_the_host_has_its_port(like_tiny, is_taken):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = f"import socket; socket.create_server(('', {port})); exit('no such model')"
    like_tiny.extend(f'command: [python, -c, "{serve}"]\nports: [{port}]')
    like_tiny.envkiln("build")
    with socket.socket() as other:
        # Bound and not listening, it takes the port and lets nothing in.
        other.bind(("", port if is_taken else 0))
        results = like_tiny.json("test", env={"ENVKILN_SANDBOX": "landlock"}, status=int(not is_taken))
    (start,) = (result for result in results if result["name"] == "its command starts")
    assert start["status"] == ("not checked" if is_taken else "failed")
    assert ("already in use" if is_taken else "no such model") in start["message"]


def test_a_cache_that_would_lose_the_owners_of_files_is_refused(with_shell):
    with_shell.extend("run: ['true']")
    error = with_shell.envkiln("build", under=in_a_pod(lacking="setxattr"), status=1).stderr
    assert "doesn't support extended attributes" in error and "ENVKILN_CACHE" in error
