"""Made-up frameworks, and wheels whose libraries link as the real ones do."""

import gzip
import json
import struct
from datetime import UTC, datetime

from support.packages import EVERY_REQUEST, tar_bytes

COMPILED = "cp312-cp312-linux_x86_64"


def library(*needed):
    """A shared library with no code."""
    strings = b"\0" + b"".join(name.encode() + b"\0" for name in needed)
    tags = [*((1, strings.index(name.encode())) for name in needed), (5, 176), (0, 0)]
    dynamic = b"".join(struct.pack("<qQ", *tag) for tag in tags)
    start, size = 176 + len(strings), 176 + len(strings) + len(dynamic)
    header = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack(
        "<HHIQQQIHHHHHH", 3, 62, 1, 0, 64, 0, 0, 64, 56, 2, 0, 0, 0
    )
    segments = [(1, 4, 0, 0, 0, size, size, 1), (2, 4, start, start, start, len(dynamic), len(dynamic), 1)]
    return header + b"".join(struct.pack("<IIQQQQQQ", *segment) for segment in segments) + strings + dynamic


def linking(repository, name, version, *needed, requires=(), module=None):
    files = {f"{module or name}/__init__.py": f"BUILD = {name!r}", f"{module or name}/_C.so": library(*needed)}
    return repository.wheel(name, version, files, requires=requires, tag=COMPILED)


def torch_wheel(repository, version, cuda):
    runtime = "nvidia_cuda_runtime" + ("" if cuda >= "13" else f"_cu{cuda[:2]}")
    repository.wheel(runtime, f"{cuda}.1")
    return repository.wheel("torch", version, requires=[f"{runtime}=={cuda}.1"])


def conda_torch(repository, version, build="cpu_0"):
    metadata = {f"site-packages/torch-{version}.dist-info/METADATA": f"Name: torch\nVersion: {version}\n"}
    return repository.conda("pytorch", version, metadata, build=build, depends=["python"])


def conda_cudas(repository):
    for cuda in ("11.8", "12.4", "12.8", "12.9", "13.0"):
        repository.conda("cuda-version", cuda)
        for name in ["cudatoolkit"] if cuda < "12" else ["cuda-cudart"]:
            repository.conda(name, f"{cuda}.1", depends=[f"cuda-version {cuda}.*"])


def sdist(repository, name, version, files, requires=()):
    info = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    info += "".join(f"Requires-Dist: {line}\n" for line in requires)
    tree = {f"{name}-{version}/{path}": text for path, text in {"PKG-INFO": info, **files}.items()}
    return repository.publish(name, f"{name}-{version}.tar.gz", gzip.compress(tar_bytes(tree), mtime=0))


def with_dates(repository, days):
    """Makes the index answer in JSON, with the day of each file that starts with a key of `days`."""

    def answering(handler):
        folder = repository.folder / handler.path.strip("/")
        if not (handler.path.startswith("/simple/") and folder.is_dir()):
            return False
        files = [
            {"filename": path.name, "url": path.name, "hashes": {}, "upload-time": f"{day}T12:00:00Z"}
            for path in folder.glob("*.whl")
            for day in [next((day for start, day in days.items() if path.name.startswith(start)), "2020-01-01")]
        ]
        handler.send_response(200)
        handler.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        handler.end_headers()
        handler.wfile.write(json.dumps({"files": files}).encode())
        return True

    repository.faults[EVERY_REQUEST] = answering


def dated_conda(repository, name, version, day):
    path = repository.conda(name, version)
    repository.records[path.name]["timestamp"] = int(datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp() * 1000)
    repository.conda("a-later-upload")


def lock_of(workspace):
    return json.loads(workspace.lock_file.read_text())
