"""A project whose base image and packages are all made up, so that it locks and builds with no mirror.

Nothing in its image can run, but for a few of this host's programs in `with_shell`.
"""

import gzip
import re
import shutil
import subprocess
import tarfile
from functools import cache, partial
from pathlib import Path

import pytest

from envkiln.image.layout import Layout
from envkiln.lock.staleness.request import request_hash
from support.images import blob_of, image_of, tar_of
from support.packages import symlink, tar_bytes
from support.workspace import Workspace

MATRIX = """\
environments:
  fake:
    base: oci:../base
    python: 3.12
    conda_cli: false
    bytecode: false
"""
CELL = "fake:py3.12-cpu"


def made_up_project(folder, repository):
    folder.mkdir()
    for version in ("3.11.9", "3.12.4"):
        repository.conda("python", version)
    repository.conda_python("pip", "25.0")
    base = tar_of(("bin/bash", b"not a shell"), ("lib64/libc.so.6", b"GLIBC_2.36"))
    Layout(folder / "base").put("base", image_of([blob_of(folder, base)]))
    workspace = Workspace(folder, folder.with_name(f"{folder.name}-cache"), repository.as_the_only_mirror())
    workspace.write("matrix.yaml", MATRIX)
    return workspace


@cache
def _host_programs():
    programs = {name: shutil.which(name) for name in ("bash", "env", "cat", "cp", "find", "mkdir", "patch", "rm")}
    needed = subprocess.check_output(["ldd", *programs.values()], text=True)
    libraries = {path[1:]: Path(path).read_bytes() for path in re.findall(r"(/\S+) \(0x", needed)}
    return {f"usr/bin/{name}": Path(path).read_bytes() for name, path in programs.items()} | libraries


def put_shell_base(workspace, bwrap, name="base", **more):
    """A base in which steps and scripts run. Its apt says that all is installed, and notes what it was asked."""
    files = {
        **_host_programs(),
        "bin": symlink("usr/bin"),
        "usr/bin/apt-get": '#!/bin/bash\necho "$*" >>/asked-of-apt\n',
        "usr/local/cuda/bin/nvcc": "#!/bin/bash\n",
        "var/lib/dpkg/status": "",
        "etc/passwd": "root:x:0:0::/root:/bin/bash\n",
        "etc/group": "root:x:0:\n",
        **more,
    }
    layer = blob_of(workspace.path, tar_bytes(files), partial(gzip.compress, compresslevel=0, mtime=0))
    for architecture in ("amd64", "arm64"):
        Layout(workspace.path / name).put("base", image_of([layer], architecture=architecture))
    workspace.env["ENVKILN_BWRAP"] = str(bwrap)
    return workspace


@pytest.fixture
def with_shell(made_up, bwrap):
    return put_shell_base(made_up, bwrap)


@pytest.fixture
def made_up(tmp_path, repository):
    """Not locked yet. `repository` is its conda-forge and its default index."""
    return made_up_project(tmp_path / "made-up", repository)


def files_of(workspace):
    """The texts of the small files in the layers of its one built image, by path."""
    project = workspace.project
    found = {}
    for layer in project.images.last(project.cells()[0]).layers:
        with tarfile.open(layer.path) as archive:
            members = (member for member in archive if member.isfile() and member.size < 100_000)
            found |= {member.name: archive.extractfile(member).read().decode(errors="replace") for member in members}
    return found


def as_the_first_release_locked(workspace):
    """Turns its one lock into one of format 1, with no basis."""
    project = workspace.project
    cell = project.cells()[0].in_edition(1)
    lock = project.locks.read(cell).in_edition(1)
    project.locks.write(cell, lock.model_copy(update={"basis": None, "spec": request_hash(cell)}))


def in_edition(workspace, edition):
    """Locks its one cell, and moves that lock to an earlier edition."""
    workspace.envkiln("lock")
    project = workspace.project
    cell = project.cells()[0].in_edition(edition)
    lock = project.locks.read(cell).in_edition(edition)
    project.locks.write(cell, lock.model_copy(update={"spec": request_hash(cell)}))
