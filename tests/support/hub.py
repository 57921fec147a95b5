"""A stand-in for the Hugging Face hub on loopback. Its answers are those that huggingface_hub's source expects."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_" + "madeUpForTheStandInHub" + "0123456789ab"
_LARGE = re.compile(r"\.(safetensors|bin|onnx|gguf|h5)$")


@dataclass
class HubRepo:
    commits: dict = field(default_factory=dict)
    refs: dict = field(default_factory=dict)
    info: dict = field(default_factory=dict)


@dataclass
class StandInHub:
    """`storage` is another host, to which the hub redirects for large files. It also serves `plain`, by path."""

    url: str = ""
    storage: str = ""
    repos: dict = field(default_factory=dict)
    plain: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)
    """Each as its server, method, path and headers."""

    def publish(self, name, files, ref="main", **info):
        files = {path: data if isinstance(data, bytes) else data.encode() for path, data in files.items()}
        repo = self.repos.setdefault(name, HubRepo(info={"id": name, "cardData": {"license": "apache-2.0"}}))
        repo.refs[ref] = commit = hashlib.sha1(repr(files).encode()).hexdigest()
        repo.commits[commit] = files
        repo.info |= info
        self.plain |= {f"/large/{_sha256(data)}": data for path, data in files.items() if _LARGE.search(path)}
        return commit

    @property
    def large_downloads(self):
        return [path for _, method, path, _ in self.requests if method == "GET" and path.startswith("/large/")]

    def answer(self, server, path, headers):
        if server == self.storage:
            return (200, {}, self.plain[path]) if path in self.plain else (404, {}, b"")
        found = re.fullmatch(r"(?:/api/models)?/(.+?)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?", path)
        name, action, revision, file = (unquote(part or "") for part in found.groups())
        is_known, repo = headers.get("Authorization") == f"Bearer {TOKEN}", self.repos.get(name)
        if "Authorization" in headers and not is_known:
            return 401, {"X-Error-Message": "Invalid credentials in Authorization header"}, b""
        if not repo or (repo.info.get("private") and not is_known):
            return (404, {"X-Error-Code": "RepoNotFound"}, b"") if is_known else (401, {}, b"")
        commit = repo.refs.get(revision or "main", revision)
        if (files := repo.commits.get(commit)) is None:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if action == "tree":
            return 200, {}, json.dumps([_listed(*one) for one in files.items()]).encode()
        if action != "resolve":
            return 200, {}, json.dumps(repo.info | {"sha": commit}).encode()
        if repo.info.get("gated") and not is_known:
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        if (data := files.get(file)) is None:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        if _LARGE.search(file):
            linked = {"X-Linked-Etag": _sha256(data), "X-Linked-Size": len(data), "X-Repo-Commit": commit}
            return 302, {"Location": f"{self.storage}/large/{_sha256(data)}?signature=made-up", **linked}, b""
        return 200, {"ETag": _listed(file, data)["oid"], "X-Repo-Commit": commit}, data


def _sha256(data):
    return hashlib.sha256(data).hexdigest()


def _listed(path, data):
    oid = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    lfs = {"lfs": {"oid": _sha256(data), "size": len(data), "pointerSize": 130}} if _LARGE.search(path) else {}
    return {"type": "file", "path": path, "size": len(data), "oid": oid, **lfs}


@contextmanager
def _serving(hub, host):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = urlsplit(self.path).path
            hub.requests.append((url, self.command, path, self.headers))
            status, headers, body = hub.answer(url, path, self.headers)
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((host, 0), Handler) as server:
        url = f"http://{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()


@contextmanager
def hub_for(workspace):
    """The workspace takes it for the hub, and has no token."""
    hub = StandInHub()
    with _serving(hub, "127.0.0.2") as hub.url, _serving(hub, "127.0.0.3") as hub.storage:
        workspace.env |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(workspace.path.with_name("hf-home")), "HF_TOKEN": ""}
        yield hub
