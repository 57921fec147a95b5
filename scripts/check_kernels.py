#!/usr/bin/env python3
"""Compares the audit's sm and PTX lists with those from NVIDIA's cuobjdump, for every ELF file in an image.

Usage: scripts/check_kernels.py oci:DIR[:NAME] [CUOBJDUMP]

cuobjdump fails on an sm that it doesn't know, so use CUDA 12's for images up to CUDA 12, and CUDA 13's for 13.
"""

import re
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

from envkiln.image.local import open_local
from envkiln.image.oci import Image
from envkiln.judge.audit.auditor import audit_image
from envkiln.judge.audit.evidence.known import is_dormant
from envkiln.store.cache import Cache


def elf_files(image: Image, copy: Path) -> Iterator[str]:
    """Copy each program and shared library in turn to `copy`, and yield its path. None of the audit's code is used."""
    for layer in image.layers:
        with tarfile.open(layer.path) as archive:
            for member in archive:
                if not member.isreg() or not (file := archive.extractfile(member)):
                    continue
                if re.match(rb"\x7fELF.{12}[\x02\x03]\x00", start := file.read(18), re.DOTALL):
                    with copy.open("wb") as to:
                        to.write(start)
                        shutil.copyfileobj(file, to, 1 << 20)
                    yield "/" + member.name.removeprefix("./")


def listed_by(cuobjdump: str, path: Path) -> dict[str, list[int]] | None:
    done = subprocess.run([cuobjdump, "-lelf", "-lptx", path], capture_output=True, text=True)
    if done.returncode and "does not contain device code" not in done.stderr:
        sys.exit(done.stderr)
    lists = {
        key: sorted({int(number) for number in re.findall(rf"\.sm_(\d+)[af]?\.{suffix}$", done.stdout, re.MULTILINE)})
        for key, suffix in (("sm", "cubin"), ("ptx", "ptx"))
    }
    return lists if any(lists.values()) else None


def main(target: str, cuobjdump: str = "cuobjdump") -> int:
    image, cache = open_local(target), Cache()
    ours = audit_image(image, cache).as_json()["kernels"]
    with cache.in_use(), cache.scratch() as scratch:
        paths = (path for path in elf_files(image, scratch / "file") if not is_dormant(path))
        theirs = {path: listed_by(cuobjdump, scratch / "file") for path in paths}
    different = [path for path in theirs if theirs[path] != ours.get(path)]
    for path in different:
        print(f"{path}: cuobjdump has {theirs[path]}, and the audit {ours.get(path)}")
    print(f"{len(theirs)} ELF files, {sum(map(bool, theirs.values()))} with GPU code, {len(different)} different")
    return bool(different)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
