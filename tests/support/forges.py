"""A stand-in for GitHub and GitLab on loopback: one repository behind git's own server, and the few calls of each API.

A token is a set of rights, out of `push` and `requests`. Anyone may read.
"""

import base64
import json
import os
import re
import subprocess
import threading
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from support.packages import answer, git

REPOSITORY, PROJECT_ID, FORK_ID = "Acme/Images", 7, 8
BOT, PERSON = 1, 2


@dataclass
class Forge:
    folder: Path
    url: str = ""
    tokens: dict = field(default_factory=dict)
    requests: list = field(default_factory=list)
    """Pull requests, each with `number`, `head`, `base`, `title`, `text`, `is_open` and `project`."""
    comments: list = field(default_factory=list)
    """Each with `id`, `request`, `author` and `body`."""
    writes: list = field(default_factory=list)

    @property
    def bare(self):
        return self.folder / f"{REPOSITORY}.git"

    def token(self, *rights):
        self.tokens[token := uuid.uuid4().hex] = set(rights)
        return token

    def open(self, head, base="main", title="", text="", project=PROJECT_ID):
        named = {"head": head, "base": base, "title": title, "text": text, "project": project}
        self.requests.append({"number": len(self.requests) + 1, "is_open": True, **named})
        return self.requests[-1]

    def say(self, request, body, author=PERSON):
        self.comments.append({"id": len(self.comments) + 100, "request": request, "author": author, "body": body})
        return self.comments[-1]

    def variables(self, kind, scratch, request=None):
        """Those that tell a job where it is. Without a pull request, it is on the main branch."""
        if kind == "gitlab":
            found = {"GITLAB_CI": "true", "CI_API_V4_URL": f"{self.url}/api/v4", "CI_PROJECT_ID": str(PROJECT_ID)}
            found["CI_PROJECT_URL"] = f"{self.url}/{REPOSITORY}"
            if not request:
                return found | {"CI_COMMIT_BRANCH": "main"}
            of_request = {
                "IID": request["number"],
                "PROJECT_ID": PROJECT_ID,
                "SOURCE_PROJECT_ID": request["project"],
                "TITLE": request["title"],
                "SOURCE_BRANCH_NAME": request["head"],
                "TARGET_BRANCH_NAME": request["base"],
            }
            return found | {f"CI_MERGE_REQUEST_{name}": str(value) for name, value in of_request.items()}
        (path := scratch / "event.json").write_text(json.dumps(self.event(request)))
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": f"{self.url}/api/v3",
            "GITHUB_SERVER_URL": self.url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_EVENT_PATH": str(path),
            "GITHUB_REF_NAME": f"{request['number']}/merge" if request else "main",
        }

    def event(self, request):
        if not request:
            return {}
        source = {"full_name": REPOSITORY if request["project"] == PROJECT_ID else "someone/Images"}
        ends = {"head": {"ref": request["head"], "repo": source}, "base": {"ref": request["base"]}}
        return {"pull_request": {"number": request["number"], "title": request["title"], **ends}}

    def call(self, method, path, query, body):
        """Return the answer's status and document."""
        is_github = path.startswith("/api/v3/")
        if path.endswith("/user"):
            return (403, {"message": "Resource not accessible by integration"}) if is_github else (200, {"id": BOT})
        start = f"/api/v3/repos/{REPOSITORY}/" if is_github else f"/api/v4/projects/{PROJECT_ID}/"
        route = re.sub(r"\d+", "N", tail := path.removeprefix(start))
        numbers, edit = list(map(int, re.findall(r"\d+", tail))), "PATCH" if is_github else "PUT"
        requests, comments, comment = (
            ("pulls", "issues/N/comments", "issues/comments/N")
            if is_github
            else ("merge_requests", "merge_requests/N/notes", "merge_requests/N/notes/N")
        )
        head, base, text = ("head", "base", "body") if is_github else ("source_branch", "target_branch", "description")
        if len(body.get(text) or body.get("body") or "") > 65536:
            return 422, {"message": "Body is too long"}
        if (method, route) == ("GET", comments):
            return 200, _page([_comment(one) for one in self.comments if one["request"] == numbers[0]], query)
        if (method, route) == ("POST", comments):
            return 201, _comment(self.say(numbers[0], body["body"], BOT))
        if (method, route) == (edit, comment):
            (found,) = (one for one in self.comments if one["id"] == numbers[-1])
            found["body"] = body["body"]
            return 200, _comment(found)
        if (method, route) == ("GET", requests):
            assert query["state"] == ("open" if is_github else "opened")
            found = (one for one in self.requests if one["is_open"] and one["base"] == query[base])
            named = (one for one in found if (_label(one) if is_github else one["head"]) == query[head])
            return 200, _page(list(map(self._request, named)), query)
        if (method, route) == ("POST", requests):
            git(self.bare, "rev-parse", "--verify", f"refs/heads/{body[head]}")
            return 201, self._request(self.open(body[head], body[base], body["title"], body[text]))
        if (method, route) == (edit, f"{requests}/N"):
            self.requests[numbers[0] - 1] |= {"title": body["title"], "text": body[text]}
            return 200, self._request(self.requests[numbers[0] - 1])
        return 404, {"message": "Not Found"}

    def _request(self, one):
        number, address = one["number"], f"{self.url}/requests/{one['number']}"
        for_gitlab = {"iid": number, "web_url": address, "source_project_id": one["project"]}
        return {"number": number, "html_url": address, **for_gitlab}


def _label(request):
    return f"{'Acme' if request['project'] == PROJECT_ID else 'someone'}:{request['head']}"


def _comment(one):
    user = {"id": one["author"], "type": "Bot" if one["author"] == BOT else "User"}
    return {"id": one["id"], "body": one["body"], "user": user, "author": user}


def _page(items, query):
    size = min(int(query.get("per_page", 20)), 100)
    return items[(int(query.get("page", 1)) - 1) * size :][:size]


@pytest.fixture
def forge(tmp_path):
    forge = Forge(tmp_path / "forge")
    forge.bare.mkdir(parents=True)
    git(forge.bare, "init", "--bare", "--initial-branch=main")

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def respond(self):
            address, data = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            scheme, _, token = self.headers.get("Authorization", "").partition(" ")
            is_api = address.path.startswith("/api/")
            rights = forge.tokens.get(
                base64.b64decode(token).decode().partition(":")[2] if scheme == "Basic" else token
            )
            writes = self.command != "GET" if is_api else "receive-pack" in self.path
            if rights is None:
                return answer(self, 401, b'{"message": "Bad credentials"}')
            if writes and ("requests" if is_api else "push") not in rights:
                return answer(self, 403, b'{"message": "Forbidden"}')
            if writes and self.command != "GET":
                forge.writes.append(f"{self.command} {address.path}")
            if not is_api:
                return self.serve_git(address, data)
            status, document = forge.call(
                self.command, address.path, dict(parse_qsl(address.query)), json.loads(data or "{}")
            )
            return answer(self, status, json.dumps(document).encode())

        def serve_git(self, address, data):
            env = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": forge.folder,
                "GIT_HTTP_EXPORT_ALL": "1",
                "REQUEST_METHOD": self.command,
                "PATH_INFO": address.path,
                "QUERY_STRING": address.query,
                "REMOTE_USER": "job",
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            }
            output = subprocess.run(["git", "http-backend"], input=data, env=env, capture_output=True).stdout
            head, _, body = output.partition(b"\r\n\r\n")
            headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
            answer(self, int(headers.pop("Status", "200")[:3]), body, headers)

        do_GET = do_POST = do_PUT = do_PATCH = respond

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        forge.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield forge
        finally:
            server.shutdown()
