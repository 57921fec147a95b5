"""Packs the running envkiln into a wheel for the runner's image, since envkiln is not on any package index."""

import base64
import csv
import hashlib
import io
import zipfile
from importlib.metadata import distribution
from pathlib import Path

from envkiln.base.atomic import replacing
from envkiln.base.shipped import FILES, PACKAGE

_WHEEL = "Wheel-Version: 1.0\nGenerator: envkiln\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_own_wheel(folder: Path) -> Path:
    """Write the wheel into `folder` and return its path. It is reproducible, so the runner's lock stays current."""
    installed = distribution("envkiln")
    stem = f"envkiln-{installed.version}"
    sources = {"envkiln": PACKAGE} | {f"envkiln/files/{one.name}": one for one in FILES.iterdir() if one.is_dir()}
    files = {
        f"{name}/{path.relative_to(source)}": path.read_bytes()
        for name, source in sources.items()
        for path in source.rglob("*")
        if path.is_file() and "__pycache__" not in path.relative_to(source).parts
    }
    records = {name: installed.read_text(name) or "" for name in ("METADATA", "entry_points.txt")} | {"WHEEL": _WHEEL}
    files = dict(sorted(files.items())) | {f"{stem}.dist-info/{name}": text.encode() for name, text in records.items()}
    record = f"{stem}.dist-info/RECORD"
    files[record] = _record(files, record)
    path = folder / f"{stem}-py3-none-any.whl"
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as wheel:
        for name, data in files.items():
            (member := zipfile.ZipInfo(name)).external_attr = 0o100644 << 16
            wheel.writestr(member, data)
    return path


def _record(files: dict[str, bytes], own_name: str) -> bytes:
    def hashed(data: bytes) -> str:
        return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")

    rows = [*((name, hashed(data), len(data)) for name, data in files.items()), (own_name, "", "")]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
