"""Made-up packages, a base image and forks, which a mirror can never drop."""

import base64
import bz2
import gzip
import hashlib
import io
import json
import os
import struct
import subprocess
import tarfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import zstandard

Files = Mapping[str, bytes | Path]
"""A path stands for a symbolic link to it."""

_OCI = "application/vnd.oci.image"
_PLACEHOLDER = "/build/" + "placehold_" * 8
_PACKER = b"""#!/bin/sh
case $1 in
version) echo Packer v1.9.5 ;;
build) mkdir output && printf 'QFI\\373' >output/disk.qcow2 && echo 0,qemu,artifact,0,id,VM ;;
esac
"""


def write_mirror(folder: Path) -> None:
    """Write a conda channel named `conda-forge`, and a Python index named `simple`."""
    channel = _Channel(folder / "conda-forge")
    for subdir in ("linux-64", "linux-aarch64"):
        channel.add("python", "3.12.0", {"bin/python3.12": b"#!/bin/sh\n", "bin/python": Path("python3.12")}, subdir)
    channel.add("pip", "25.0", {"share/pip/version": b"25.0\n"}, "noarch", suffix=".tar.bz2")
    relocated: Files = {
        "bin/relocated-config": f"#!/bin/sh\necho {_PLACEHOLDER}/include\n".encode(),
        "share/relocated/table.bin": f"\0before\0{_PLACEHOLDER}/lib:{_PLACEHOLDER}/share\0after\0".encode(),
        f"share/relocated/{'long-' * 25}name/größe.txt": b"a long path that is not ASCII\n",
        "share/relocated/__pycache__/stale.cpython-312.pyc": b"left out",
        "share/clash.txt": b"from conda\n",
    }
    modes = {"bin/relocated-config": "text", "share/relocated/table.bin": "binary"}
    channel.add("relocated", "1.0", relocated, "linux-64", suffix=".tar.bz2", placeholders=modes)
    commands: Files = {
        "site-packages/commands/__init__.py": b"def main():\n    pass\n",
        "site-packages/commands-1.0.dist-info/METADATA": _metadata("commands", "1.0"),
        "python-scripts/commands-legacy": b"#!/usr/bin/env python\n",
        "info/link.json": b'{"noarch": {"type": "python", "entry_points": ["commands = commands:main"]}}',
    }
    channel.add("commands", "1.0", commands, "noarch", noarch="python", depends=["python"])
    for cuda, runtime, code in (("11.8", "cudatoolkit", [70, 75]), ("12.4", "cuda-cudart", [75, 80])):
        pin = [f"cuda-version {cuda}.*"]
        channel.add("cuda-version", cuda, {}, "noarch")
        channel.add(runtime, f"{cuda}.0", {f"share/{runtime}/version": cuda.encode()}, "linux-64", depends=pin)
        channel.add("kernels", cuda, {"lib/kernels/libops.so": _cuda_library(code)}, "linux-64", depends=pin)
    channel.write_indexes()

    scripted = {
        "scripted/__init__.py": b"def main():\n    pass\n",
        "scripted-1.0.data/scripts/scripted-legacy": b"#!python\nimport scripted\n",
        "scripted-1.0.data/data/share/scripted/table.csv": b"1,2\n",
        "scripted-1.0.data/headers/scripted.h": b"int scripted(void);\n",
        "scripted-1.0.dist-info/entry_points.txt": b"[console_scripts]\nscripted = scripted:main\n",
    }
    _write_wheel(folder, "scripted", scripted, requires=["commands", "plain"])
    _write_wheel(folder, "clashing", {"clashing-1.0.data/data/share/clash.txt": b"from a wheel\n"})
    _write_wheel(folder, "plain", {"plain.py": b""})
    # Each size is packed in another way: with its neighbours, as it is, and with the hash that the wheel states.
    _write_wheel(folder, "deflated", {f"deflated/{size}.bin": bytes(size) for size in (1_000, 100_000, 17_000_000)})


def write_advisories(folder: Path) -> None:
    ranges = [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": "2.0"}]}]
    affected = [{"package": {"ecosystem": "PyPI", "name": "plain"}, "ranges": ranges}]
    record = {"id": "MADE-UP-1", "modified": "2026-03-04T05:06:07Z", "summary": "A made-up fault", "affected": affected}
    _write(folder / "PyPI.zip", _zip({"MADE-UP-1.json": json.dumps(record).encode()}))


def write_large_file(path: Path) -> None:
    """Write a file that makes a large gzip layer but a small xz archive, since only xz finds repeats so far apart."""
    _write(path, hashlib.shake_128(b"made up").digest(40_000) * 60)


def write_base(folder: Path) -> None:
    """Write an OCI layout with just enough to pass for a system. Nothing in it runs."""

    def blob(media_type: str, data: bytes) -> dict[str, Any]:
        _write(folder / "blobs" / "sha256" / _sha256(data), data)
        return {"mediaType": f"{_OCI}.{media_type}", "digest": f"sha256:{_sha256(data)}", "size": len(data)}

    def document(kind: str, **fields: object) -> dict[str, Any]:
        header = {"schemaVersion": 2, "mediaType": f"{_OCI}.{kind}.v1+json"} if kind != "config" else {}
        return blob(f"{kind}.v1+json", json.dumps(header | fields).encode())

    system = {"bin/bash": b"#!\n", "lib64/libc.so.6": b"GLIBC_2.36", "etc/passwd": b"root:x:0:0::/root:/bin/bash\n"}
    tar = _tar(system | {"etc/group": b"root:x:0:\n", "etc/shadow": b"root:*:1::::::\n"})
    layers = [blob("layer.v1.tar+gzip", gzip.compress(tar, mtime=0))]
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{_sha256(tar)}"]}
    manifests = []
    for architecture in ("amd64", "arm64"):
        platform = {"os": "linux", "architecture": architecture}
        config = document("config", **platform, rootfs=rootfs, config={"Env": ["PATH=/usr/bin:/bin", "FROM_BASE=1"]})
        manifests.append(document("manifest", config=config, layers=layers) | {"platform": platform})
    index = {"schemaVersion": 2, "manifests": [document("index", manifests=manifests)]}
    _write(folder / "index.json", json.dumps(index).encode())
    _write(folder / "oci-layout", b'{"imageLayoutVersion": "1.0.0"}')


def write_forks(folder: Path) -> None:
    for name, file in (("apex", "setup.py"), ("nccl", "Makefile"), ("aws-ofi-nccl", "autogen.sh")):
        _write(folder / name / file, b"# A stand-in.\n")
        git = ["git", "-C", str(folder / name), "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in (["init", "--initial-branch=main"], ["add", "--all"], ["commit", "--message=start"]):
            subprocess.run([*git, *words], check=True, capture_output=True)


def stand_in_packer(folder: Path) -> dict[str, str]:
    """Write stand-ins for Packer and qemu, and return the variables that make `cloud build` use them."""
    for program in ("packer", "qemu-img", "qemu-system-x86_64"):
        _write(folder / program, _PACKER)
        (folder / program).chmod(0o755)
    return {"ENVKILN_PACKER": str(folder / "packer"), "PATH": f"{folder}:{os.environ['PATH']}"}


class _Channel:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.indexes: dict[str, dict[str, dict[str, object]]] = {}

    def add(
        self,
        name: str,
        version: str,
        files: Files,
        subdir: str,
        *,
        suffix: str = ".conda",
        placeholders: Mapping[str, str] | None = None,
        **fields: object,
    ) -> None:
        """`placeholders` has the `file_mode` of each file that holds the prefix."""
        stem = f"{name}-{version}-0"
        record = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": subdir, **fields}
        payload = {path: data for path, data in files.items() if not path.startswith("info/")}
        paths = {
            path: {"_path": path, "path_type": "softlink" if isinstance(data, Path) else "hardlink"}
            for path, data in payload.items()
        }
        for path, mode in (placeholders or {}).items():
            paths[path] |= {"prefix_placeholder": _PLACEHOLDER, "file_mode": mode}
        info = {path: data for path, data in files.items() if path not in payload}
        info["info/index.json"] = json.dumps(record).encode()
        info["info/paths.json"] = json.dumps({"paths": list(paths.values())}).encode()
        if suffix == ".conda":
            parts = {"info": info, "pkg": payload}
            members = {f"{part}-{stem}.tar.zst": zstandard.compress(_tar(held)) for part, held in parts.items()}
            archive = _zip({"metadata.json": b'{"conda_pkg_format_version": 2}'} | members)
        else:
            archive = bz2.compress(_tar(info | payload))
        _write(self.folder / subdir / f"{stem}{suffix}", archive)
        section = self.indexes.setdefault(subdir, {}).setdefault(
            "packages.conda" if suffix == ".conda" else "packages", {}
        )
        section[f"{stem}{suffix}"] = record | {"license": "MIT", "sha256": _sha256(archive), "size": len(archive)}

    def write_indexes(self) -> None:
        for subdir, sections in self.indexes.items():
            _write(self.folder / subdir / "repodata.json", json.dumps({"info": {"subdir": subdir}} | sections).encode())


def _write_wheel(mirror: Path, name: str, files: Mapping[str, bytes], requires: Sequence[str] = ()) -> None:
    info, file = f"{name}-1.0.dist-info", f"{name}-1.0-py3-none-any.whl"
    members = {
        **files,
        f"{info}/METADATA": _metadata(name, "1.0", requires),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = "".join(
        f"{path},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}\n"
        for path, data in members.items()
    )
    wheel = _zip(members | {f"{info}/RECORD": f"{record}{info}/RECORD,,\n".encode()}, zipfile.ZIP_DEFLATED)
    _write(mirror / "simple" / name / file, wheel)
    _write(mirror / "simple" / name / "index.html", f'<a href="{file}#sha256={_sha256(wheel)}">{file}</a>'.encode())


def _metadata(name: str, version: str, requires: Sequence[str] = ()) -> bytes:
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", "License: MIT"]
    return "\n".join([*lines, *(f"Requires-Dist: {requirement}" for requirement in requires), ""]).encode()


def _cuda_library(targets: Sequence[int]) -> bytes:
    """Return a library with the headers of machine code for each target, and of PTX for the last."""
    kinds = [*((2, target) for target in targets), (1, targets[-1])]
    entries = b"".join(struct.pack("<HHIQ12xI8xQ16x8x", kind, 0x101, 64, 8, target, 0x11) for kind, target in kinds)
    fatbin = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries
    code = f'__attribute__((section(".nv_fatbin"))) const unsigned char code[] = {{{",".join(map(str, fatbin))}}};'
    with TemporaryDirectory() as folder:
        command = ["gcc", "-shared", "-nostdlib", "-s", "-o", f"{folder}/libops.so", "-x", "c", "-"]
        subprocess.run(command, input=code.encode(), check=True)
        return Path(folder, "libops.so").read_bytes()


def _tar(files: Files) -> bytes:
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, Path):
                member.type, member.linkname = tarfile.SYMTYPE, str(data)
                archive.addfile(member)
            else:
                member.size, member.mode = len(data), 0o775 if data.startswith(b"#!") else 0o664
                archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def _zip(files: Mapping[str, bytes], method: int = zipfile.ZIP_STORED) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return buffer.getvalue()


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
