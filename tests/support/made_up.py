"""A project whose base image and packages are all made up, so that it locks and builds with no mirror.

Nothing in its image can run.
"""

import pytest

from envkiln.image.layout import Layout
from support.images import blob_of, image_of, tar_of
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


@pytest.fixture
def made_up(tmp_path, repository):
    """Not locked yet. `repository` is its conda-forge and its default index."""
    return made_up_project(tmp_path / "made-up", repository)
