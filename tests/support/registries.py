"""Fixtures for container registries on loopback.

`registry` needs nothing of the host. The other two are the reference registry: mark their tests
`slow` and `needs("docker-registry")`.
"""

import base64
import json
import re
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import bcrypt
import pytest
import requests
import trustme

from benchmark.daemons import free_address, is_listening, reference_registry, serving
from envkiln.base.process import output_of
from envkiln.image.oci import INDEX, MANIFEST
from envkiln.store.cache import Cache
from envkiln.tools import tool

USER, PASSWORD = "admin", "correct-horse-battery"


@dataclass
class Registry:
    address: str
    folder: Path
    crane_path: Path
    is_secure: bool = False

    @property
    def env(self):
        """What a client needs to reach it, in place of the user's own Docker configuration."""
        trust = {"SSL_CERT_FILE": str(self.folder / "ca.pem")} if self.is_secure else {}
        return {"DOCKER_CONFIG": str(self.folder / "docker"), **trust}

    def log_in(self, password=PASSWORD):
        """Leaves what `docker login` does; with None, `docker logout`."""
        auths = {self.address: {"auth": base64.b64encode(f"{USER}:{password}".encode()).decode()}} if password else {}
        (self.folder / "docker").mkdir(exist_ok=True)
        (self.folder / "docker" / "config.json").write_text(json.dumps({"auths": auths}))

    def crane(self, *words):
        return output_of([self.crane_path, *words], env=self.env).strip()

    def get(self, path):
        """The answer for a path under /v2/."""
        scheme = "https" if self.is_secure else "http"
        options = {"auth": (USER, PASSWORD), "verify": self.folder / "ca.pem"} if self.is_secure else {}
        headers = {"Accept": f"{INDEX}, {MANIFEST}"}
        return requests.get(f"{scheme}://{self.address}/v2/{path}", headers=headers, **options)

    def put(self, path, manifest):
        """As someone else would, to a registry without a password."""
        headers = {"Content-Type": json.loads(manifest)["mediaType"]}
        requests.put(f"http://{self.address}/v2/{path}", manifest, headers=headers).raise_for_status()

    def digest(self, repository, tag):
        return self.get(f"{repository}/manifests/{tag}").headers.get("Docker-Content-Digest")

    def tags(self, repository):
        return sorted(self.get(f"{repository}/tags/list").json().get("tags") or ())

    def writes(self):
        """Each request so far that could change something, as METHOD PATH."""
        return re.findall(r"\b((?:POST|PATCH|PUT|DELETE) /v2/\S+)", (self.folder / "log").read_text())


@contextmanager
def memory_registry(folder, crane):
    folder.mkdir()
    registry = Registry(address := free_address(), folder, crane)
    registry.log_in(None)
    with serving([crane, "registry", "serve", "--address", address], folder / "log", lambda: is_listening(address)):
        yield registry


@contextmanager
def started_reference_registry(folder, crane, *, is_secure):
    folder.mkdir()
    registry = Registry(address := free_address(), folder, crane, is_secure)
    registry.log_in(PASSWORD if is_secure else None)
    security = {}
    if is_secure:
        (authority := trustme.CA()).cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := str(folder / "tls.pem"))
        (folder / "htpasswd").write_text(f"{USER}:{bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()}\n")
        security["tls"] = {"certificate": pem, "key": pem}
        security["auth"] = {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}}
    with reference_registry(folder, address, **security):
        yield registry


@contextmanager
def front_of(upstream, answer, listener=None):
    """The address of a server that passes requests on to `upstream`, unless `answer(request)` gives a status, a JSON
    body and perhaps headers. It adds a real service's rules to a stand-in. `listener` is a socket to serve on."""

    class Front(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.headers.get("Transfer-Encoding") == "chunked":
                del self.headers["Transfer-Encoding"]
                while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
                    self.body += chunk
            if own := answer(self):
                status, document, *more = own
                data, headers = json.dumps(document).encode(), dict(*more)
            else:
                with closing(HTTPConnection(upstream.removeprefix("http://"))) as connection:
                    connection.request(self.command, self.path, self.body, dict(self.headers))
                    reply = connection.getresponse()
                    status, data, headers = reply.status, reply.read(), dict(reply.getheaders())
            self.send_response_only(status)
            for name, value in headers.items():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else data)

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    with ThreadingHTTPServer(("127.0.0.1", 0), Front) as server:
        if listener:
            server.socket.close()
            server.socket = listener
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def refusal(status, code, message, *headers):
    return status, {"errors": [{"code": code, "message": message}]}, *headers


def route_of(request):
    """The repository, the kind of thing asked for, and its name."""
    found = re.match(r"/v2/(.+)/(manifests|blobs|referrers|tags)/([^?]*)", request.path)
    return found.groups() if found else (None, None, None)


def like_ecr(registry, repositories, *, has_referrers=True):
    """Only `repositories` exist, and their tags are immutable."""

    def answer(request):
        repository, kind, name = route_of(request)
        if repository and repository not in repositories:
            return refusal(404, "NAME_UNKNOWN", f"The repository with name '{repository}' does not exist")
        if kind == "referrers" and has_referrers:
            return 200, {"schemaVersion": 2, "mediaType": INDEX, "manifests": []}, {"Content-Type": INDEX}
        if (request.command, kind) == ("PUT", "manifests") and ":" not in name and registry.digest(repository, name):
            return refusal(400, "TAG_INVALID", f"The image tag '{name}' already exists, and the tag is immutable.")
        return None

    return front_of(registry.address, answer)


def hiding_new_repositories(registry):
    """As with Quay's token service: anyone gets a token, but one to pull gives no right to what does not exist."""
    login = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

    def answer(request):
        given = request.headers.get("Authorization", "")
        challenge = {"WWW-Authenticate": f'Bearer realm="http://{request.headers["Host"]}/token"'}
        if request.path.startswith("/token"):
            if given not in ("", login):
                return refusal(401, "UNAUTHORIZED", "wrong password")
            return 200, {"token": "none" if not given else "push" if "push" in request.path else "pull"}
        if given == "Bearer push" or (given == "Bearer pull" and registry.get(f"{route_of(request)[0]}/tags/list").ok):
            return None
        return refusal(401, "UNAUTHORIZED", "no access to this resource", challenge)

    return front_of(registry.address, answer)


@pytest.fixture(scope="session")
def crane(cache_path):
    return tool("crane", Cache(cache_path))


@pytest.fixture
def registry(tmp_path, crane):
    """Empty, and in memory. Unlike a real one, it shares its blobs among all repositories."""
    with memory_registry(tmp_path / "registry", crane) as started:
        yield started


@pytest.fixture
def real_registry(tmp_path, crane):
    with started_reference_registry(tmp_path / "real-registry", crane, is_secure=False) as started:
        yield started


@pytest.fixture
def secure_registry(tmp_path, crane):
    """With TLS and a password, both of which its `env` supplies."""
    with started_reference_registry(tmp_path / "secure-registry", crane, is_secure=True) as started:
        yield started
