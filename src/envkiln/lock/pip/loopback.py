"""Serves the index that uv sees. It has one made-up wheel for each candidate, containing only the metadata."""

import io
import json
import re
import secrets
import threading
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Protocol
from urllib.parse import quote, unquote

from packaging.version import Version

from envkiln.lock.pip.candidate import Candidate, CoreMetadata
from envkiln.spec.language.requirements import requirement_name


class PackageProvider(Protocol):
    def candidates(self, project: str) -> Sequence[Candidate]: ...

    def metadata(self, candidate: Candidate) -> CoreMetadata: ...


class _IndexServer(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False

    def __init__(self, provider: PackageProvider, projects: set[str]) -> None:
        super().__init__(("127.0.0.1", 0), _IndexHandler)
        self.provider, self.projects = provider, projects
        self.token = secrets.token_hex(8)
        """A secret path prefix, which keeps other users of this host from reading a private index through this server.
        """
        self.failures: list[Exception] = []

    def handle_error(self, *_: object) -> None:
        """Ignore connection errors, because uv disconnects from requests whose answers it no longer needs."""


class _IndexHandler(BaseHTTPRequestHandler):
    server: _IndexServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def do_HEAD(self) -> None:
        """Answer without offering range requests, so that uv doesn't prefetch the metadata of sdists."""
        self._answer(200)

    def do_GET(self) -> None:
        asked = re.fullmatch(
            rf"/{self.server.token}/([\w.-]+)/(?:[^-]+-([^-]+)-.*\.(whl|metadata))?", unquote(self.path)
        )
        try:
            self._answer(*(self._content(*asked.groups()) if asked else (404,)))
        except ConnectionError:
            raise
        except Exception as error:
            self.server.failures.append(error)
            self._answer(400)

    def _content(self, project: str, version: str | None, kind: str | None) -> tuple[int, bytes]:
        candidates = self.server.provider.candidates(project)
        if not version:
            listing = {"meta": {"api-version": "1.0"}, "name": project, "files": [*map(_listed, candidates)]}
            return 200 if candidates else 404, json.dumps(listing).encode()
        wanted = Version(version)
        candidate = next(candidate for candidate in candidates if candidate.version == wanted)
        text = _metadata_text(candidate, metadata := self.server.provider.metadata(candidate))
        self.server.projects.update(map(requirement_name, metadata.requires))
        if kind == "metadata":
            return 200, text.encode()
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as wheel:
            wheel.writestr(f"{_stem(candidate)}.dist-info/METADATA", text)
        return 200, buffer.getvalue()

    def _answer(self, status: int, body: bytes = b"") -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serving(provider: PackageProvider, projects: set[str]) -> Iterator[str]:
    """Serve the packages of `provider` to uv as an index on loopback, and yield the index's URL.

    Every project that a served package requires is added to `projects`. If the `with` block fails after `provider` has
    raised an error in a server thread, that error is raised instead.
    """
    with _IndexServer(provider, projects) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{server.token}/"
        except Exception:
            if server.failures:
                raise server.failures[0] from None
            raise
        finally:
            server.shutdown()


def _stem(candidate: Candidate) -> str:
    return f"{candidate.name.replace('-', '_')}-{candidate.version}"


def _listed(candidate: Candidate) -> dict[str, object]:
    name, file = f"{_stem(candidate)}-py3-none-any.whl", candidate.file
    return {
        "filename": name,
        "url": quote(name),
        "hashes": {},
        "core-metadata": candidate.is_wheel or not file,
        "requires-python": file.requires_python if file else None,
        "yanked": bool(file and file.is_yanked),
    }


def _metadata_text(candidate: Candidate, metadata: CoreMetadata) -> str:
    fields = [
        *(("Metadata-Version", "2.1"), ("Name", candidate.name), ("Version", str(candidate.version))),
        *([("Requires-Python", metadata.requires_python)] if metadata.requires_python else []),
        *(("Provides-Extra", extra) for extra in metadata.extras),
        *(("Requires-Dist", line) for line in metadata.requires),
    ]
    return "".join(f"{name}: {' '.join(value.split())}\n" for name, value in fields)
