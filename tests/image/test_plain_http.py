"""Registries that are not on loopback. They live in a network namespace of the test's own, which reaches nothing."""

import base64
import json
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
import trustme

from envkiln.store.cache import Cache
from envkiln.tools import tool
from support.made_up import CELL
from support.registries import front_of

pytestmark = [pytest.mark.slow, pytest.mark.needs("ip", "unshare", "nsenter")]

PRIVATE = "10.9.8.7"
NAMES = ("registry.local", "registry.localhost", "auth.example")
LOGIN = base64.b64encode(b"me:secret").decode()
HAND_OVER = """
import socket, sys
link = socket.socket(fileno=int(sys.argv[1]))
listeners = [socket.create_server(("0.0.0.0", port)) for port in (80, 443, 5000)]
socket.send_fds(link, [b"."], [listener.fileno() for listener in listeners])
link.recv(1)
"""


class Network:
    """Its ports 80 and 5000 speak plain HTTP, and 443 speaks TLS. All lead to one registry, which wants a password."""

    def __init__(self, workspace, pid):
        self.workspace = workspace
        self.under = ["nsenter", f"--target={pid}", "--user", "--net", "--mount", "--preserve-credentials", "--wd=."]
        self.in_the_clear = []
        self.challenge = 'Basic realm="tests"'

    def envkiln(self, *words, **options):
        return self.workspace.envkiln(*words, under=self.under, **options)

    def answer(self, request):
        if not isinstance(request.connection, ssl.SSLSocket):
            self.in_the_clear.append((request.connection.getsockname()[0], request.headers["Authorization"]))
        elif request.path == "/v2/" and "cosign" in request.headers["User-Agent"]:
            time.sleep(1)  # After 0.3 s the client also tries plain HTTP, and takes the first answer.
        if request.path.startswith("/token"):
            return 200, {"token": "issued"}
        return None if request.headers["Authorization"] else (401, {}, {"WWW-Authenticate": self.challenge})

    @property
    def leaked(self):
        return [login for address, login in self.in_the_clear if address == PRIVATE]


@pytest.fixture
def network(made_up, registry, tmp_path, monkeypatch):
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
    made_up.envkiln("build")
    (hosts := tmp_path / "hosts").write_text(f"127.0.0.1 localhost here.localhost\n{PRIVATE} {' '.join(NAMES)}\n")
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert(PRIVATE, *NAMES).configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    registries = [
        f"{name}{port}" for name in (PRIVATE, "localhost", "here.localhost", *NAMES) for port in ("", ":5000")
    ]
    config = {"auths": {host: {"auth": LOGIN} for host in registries}}
    (registry.folder / "docker/config.json").write_text(json.dumps(config))
    made_up.env |= registry.env | {"ENVKILN_CRANE": str(registry.crane_path), "SSL_CERT_FILE": f"{tmp_path}/ca.pem"}

    ours, theirs = socket.socketpair()
    script = f'ip link set lo up; ip address add {PRIVATE}/32 dev lo; mount --bind {hosts} /etc/hosts; exec "$@"'
    holder = ["unshare", "-rnm", "sh", "-ec", script, "-", sys.executable, "-c", HAND_OVER, str(theirs.fileno())]
    with subprocess.Popen(holder, pass_fds=[theirs.fileno()]) as process, ours, ExitStack() as stack:
        theirs.close()
        plain, secure, other = (socket.socket(fileno=fd) for fd in socket.recv_fds(ours, 1, 3)[1])
        found = Network(made_up, process.pid)
        for listener in (plain, tls.wrap_socket(secure, server_side=True), other):
            stack.enter_context(front_of(registry.address, found.answer, listener))
        yield found


@pytest.mark.parametrize("host", [f"{PRIVATE}:5000", "registry.localhost:5000", "registry.local:5000"])
def test_no_command_speaks_plain_http_to_another_host_unless_that_is_waived(network, host):
    commands = [
        ["publish", "--to", f"{host}/ml"],
        ["build", "--push", f"{host}/bare"],
        ["release", "list", "--registry", f"{host}/ml"],
        ["lock", "-f", "environments/child.yaml"],
    ]
    network.workspace.write("child.yaml", f"environments: {{child: {{extends: '{host}/ml/{CELL}'}}}}")
    for words in commands:
        assert f"ENVKILN_INSECURE_REGISTRIES={host}" in network.envkiln(*words, status=1).stderr
    assert not network.leaked

    network.envkiln(*commands[0], "--insecure")
    for words in commands[1:3]:
        network.envkiln(*words, env={"ENVKILN_INSECURE_REGISTRIES": f"other.example, {host}"})
    assert f"Basic {LOGIN}" in network.leaked


@pytest.mark.parametrize("env", [{"no_proxy": "*"}, {"HTTPS_PROXY": "http://localhost:1", "NO_PROXY": "10.0.0.0/8"}])
def test_the_users_exceptions_from_a_proxy_allow_tls_and_no_plain_http(network, env):
    network.envkiln("publish", "--to", f"{PRIVATE}:5000", env=env, status=1)
    network.envkiln("publish", "--to", PRIVATE, env=env)
    assert not network.leaked


@pytest.mark.parametrize("host", ["localhost:5000", "here.localhost:5000"])
def test_a_registry_on_loopback_needs_no_tls_but_a_token_service_elsewhere_does(network, host):
    network.envkiln("publish", "--to", host)
    network.challenge = 'Bearer realm="http://auth.example/token"'
    assert "token service does not support TLS" in network.envkiln("publish", "--to", host, status=1).stderr
    assert not network.leaked


def test_cosign_does_not_fall_back_to_plain_http_when_tls_is_slow(network, cache_path):
    workspace, cosign = network.workspace, tool("cosign", Cache(cache_path))
    workspace.env |= {"ENVKILN_COSIGN": str(cosign), "COSIGN_PASSWORD": "", "HOME": str(workspace.path)}
    subprocess.run([cosign, "generate-key-pair"], cwd=workspace.path, env=workspace.variables(), check=True)
    network.envkiln("publish", "--to", "registry.local", "--sign=cosign.key")
    assert not network.leaked
