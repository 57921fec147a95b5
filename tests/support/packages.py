"""Small packages, and repositories on loopback that serve them."""

import base64
import bz2
import hashlib
import io
import json
import re
import ssl
import subprocess
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

EVERY_REQUEST = "*"
"""In a repository's `faults`: one function of the handler, which tells whether it has answered."""


def tar_bytes(files):
    """A value is text, bytes, or a TarInfo for anything but a file."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, value in files.items():
            if isinstance(value, tarfile.TarInfo):
                value.name = name
                archive.addfile(value)
            else:
                data = value.encode() if isinstance(value, str) else value
                info = tarfile.TarInfo(name)
                info.size, info.mode = len(data), 0o755 if data.startswith((b"#!", b"\x7fELF")) else 0o644
                archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def symlink(target):
    info = tarfile.TarInfo()
    info.type, info.linkname = tarfile.SYMTYPE, target
    return info


@dataclass
class WheelHost:
    """Sends wheels as PyPI does, which serves any range but "the last N bytes"."""

    suffix_status: int = 501
    """Nexus answers 404."""
    has_ranges: bool = True
    sizes: list = field(default_factory=list)
    """The size of each answer's body."""

    def send(self, handler, data):
        asked = re.fullmatch(r"bytes=(\d*)-(\d*)", handler.headers.get("Range", "")) if self.has_ranges else None
        if asked and not asked[1]:
            return answer(handler, self.suffix_status)
        headers = {}
        if asked:
            first, last = int(asked[1]), min(int(asked[2] or len(data)), len(data) - 1)
            headers, data = {"Content-Range": f"bytes {first}-{last}/{len(data)}"}, data[first : last + 1]
        self.sizes.append(len(data))
        return answer(handler, 206 if asked else 200, data, headers)


@dataclass
class Repository:
    """A conda channel at /channel and a Python index at /simple."""

    folder: Path
    url: str
    requests: list
    faults: dict
    """By a file's or a project's name, each next answer: functions of the handler and the file's bytes."""
    wheels: WheelHost
    records: dict = field(default_factory=dict)

    def conda(self, name, version="1.0", files=None, *, depends=(), listed=None, build="0"):
        """`listed` adds to the files' entries in paths.json."""
        files = files or {f"share/{name}/version": version}
        paths = [{"_path": path, "path_type": "hardlink", **(listed or {}).get(path, {})} for path in files]
        data = bz2.compress(tar_bytes({"info/paths.json": json.dumps({"paths": paths, "paths_version": 1}), **files}))
        path = self._write(f"channel/noarch/{name}-{version}-{build}.tar.bz2", data)
        record = {"name": name, "version": version, "build": build, "build_number": 0, "subdir": "noarch"}
        self.records[path.name] = record | {"depends": list(depends), "sha256": _sha256(data), "size": len(data)}
        self._index_channel()
        return path

    def conda_python(self, name, version="1.0", **options):
        """A conda package that installs a Python distribution of its name."""
        metadata = {f"site-packages/{name}-{version}.dist-info/METADATA": f"Name: {name}\nVersion: {version}\n"}
        return self.conda(name, version, metadata, depends=["python", *options.pop("depends", ())], **options)

    def as_the_only_mirror(self):
        """The variables that make it conda-forge and the default index."""
        (self.folder / "conda-forge").symlink_to("channel")
        return {"CONDA_CHANNEL_ALIAS": self.url, "PIP_INDEX_URL": f"{self.url}/simple"}

    def part(self, name):
        """Another channel and index, under a folder of the same server."""
        return Repository(self.folder / name, f"{self.url}/{name}", self.requests, self.faults, self.wheels)

    def withdraw(self, path):
        path.unlink()
        del self.records[path.name]
        self._index_channel()

    def wheel(self, name, version="1.0", files=None, *, requires=(), tag="py3-none-any"):
        info = f"{name}-{version}.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        files = {
            **(files or {f"{name}.py": f"VERSION = {version!r}\n"}),
            f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {line}\n" for line in requires),
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        }
        rows = (f"{path},sha256={_record_hash(text)},{len(text)}\n" for path, text in files.items())
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for path, text in {**files, f"{info}/RECORD": "".join(rows) + f"{info}/RECORD,,\n"}.items():
                archive.writestr(path, text)
        return self.publish(name, f"{name}-{version}-{tag}.whl", buffer.getvalue())

    def publish(self, name, file, data):
        path = self._write(f"simple/{name.replace('_', '-')}/{file}", data)
        files = (other for other in path.parent.iterdir() if other.name != "index.html")
        links = (f'<a href="{served.name}#sha256={_sha256(served.read_bytes())}">{served.name}</a>' for served in files)
        path.with_name("index.html").write_text("\n".join(links))
        return path

    def _index_channel(self):
        for subdir, records in (("noarch", self.records), ("linux-64", {}), ("linux-aarch64", {})):
            self._write(
                f"channel/{subdir}/repodata.json",
                json.dumps({"info": {"subdir": subdir}, "packages": records}).encode(),
            )

    def _write(self, name, data):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path


def answer(handler, status, data=b"", headers=None):
    handler.send_response(status)
    for name, value in {"Content-Length": len(data), **(headers or {})}.items():
        handler.send_header(name, value)
    handler.end_headers()
    handler.wfile.write(data)
    return True


@contextmanager
def repository_in(folder):
    requests, faults, wheels = [], {}, WheelHost()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

        def do_GET(self):
            if EVERY_REQUEST in faults and faults[EVERY_REQUEST](self):
                return
            path = Path(self.translate_path(self.path))
            if faults.get(path.name):
                faults[path.name].pop(0)(self, (path / "index.html" if path.is_dir() else path).read_bytes())
            elif path.suffix == ".whl" and path.is_file():
                wheels.send(self, path.read_bytes())
            else:
                super().do_GET()

        def send_head(self):
            # Indexes change within the second that dates can tell apart.
            del self.headers["If-Modified-Since"]
            return super().send_head()

        def end_headers(self):
            self.send_header("Cache-Control", "no-store")
            super().end_headers()

    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield Repository(folder, f"http://127.0.0.1:{server.server_port}", requests, faults, wheels)
        server.shutdown()


def commit(folder, files, *, branch="main"):
    """Makes the repository if it is new. Returns the commit."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    if not (folder / ".git").exists():
        git(folder, "init", "--initial-branch", branch)
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "change")
    return git(folder, "rev-parse", "HEAD")


def git(folder, *words):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
    return subprocess.run(
        ["git", *settings, *map(str, words)], cwd=folder, check=True, capture_output=True, text=True
    ).stdout.strip()


def _sha256(data):
    return hashlib.sha256(data).hexdigest()


def _record_hash(text):
    return (
        base64.urlsafe_b64encode(hashlib.sha256(text.encode() if isinstance(text, str) else text).digest())
        .decode()
        .rstrip("=")
    )


@contextmanager
def serving(folder, *, password=None, certificate=None):
    """A server that is also a proxy for its own files."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            self.path = urlsplit(self.path).path
            # Indexes change within the second that dates can tell apart.
            del self.headers["If-Modified-Since"]
            token = base64.b64encode(f"user:{password}".encode()).decode()
            if password and self.headers["Authorization"] != f"Basic {token}":
                self.send_error(401)
            else:
                super().do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        if certificate:
            certificate.configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
