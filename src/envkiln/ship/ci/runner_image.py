"""Prepares the environment of the image that CI jobs run in."""

import shutil
from pathlib import Path

from envkiln.base.atomic import write_atomically
from envkiln.base.errors import InputError, shown
from envkiln.base.progress import Reporter
from envkiln.build.vendor import copy_inputs, downloads
from envkiln.ship.ci.kit import TEMPLATES
from envkiln.ship.ci.own_wheel import write_own_wheel
from envkiln.store.buckets.folder import Folder
from envkiln.store.cache import Cache
from envkiln.store.fetch.fetcher import Fetcher
from envkiln.tools import all_pins
from envkiln.tools.apt import apt_downloads

_GENERATED = "envkiln-itself"


def prepare_runner(matrix: Path, cache: Cache, reporter: Reporter) -> None:
    """Prepare the inputs of the image in which CI jobs run envkiln.

    Write that image's matrix if it is missing, and regenerate the folder with envkiln's wheel and helper programs.
    """
    if not matrix.exists():
        write_atomically(matrix, (TEMPLATES / "runner.yaml").read_bytes())
    elif _GENERATED.encode() not in matrix.read_bytes().replace(b"\0", b""):
        hint = "name a new file with -f, or leave -f out"
        raise InputError(f"{shown(matrix)} is not a matrix that `ci runner-image` wrote", hint=hint)
    if (folder := matrix.with_name(_GENERATED)).exists():
        shutil.rmtree(folder)
    write_atomically(folder / ".gitignore", b"*\n")
    wheel = write_own_wheel(folder)
    write_atomically(folder / "requirements.txt", f"./{wheel.name}[s3,gcs]\n".encode())
    bucket = Folder(folder / "helpers")
    with cache.in_use():
        copy_inputs(downloads(all_pins(), Fetcher(cache, reporter)) | apt_downloads(cache), bucket, cache, reporter)
