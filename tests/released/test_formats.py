"""Locks as each format wrote them. Never change a folder of formats/: users have such files."""

from pathlib import Path

import pytest

from envkiln import Project, Remotes
from envkiln.model.lock_file import lock_text, read_lock


@pytest.fixture(params=[1, 2])
def kept(request):
    return Path(__file__).parent / "formats" / str(request.param)


def test_it_builds_to_its_digest(kept, tmp_path):
    remotes = Remotes(vendor=str(kept / "vendor"), offline=True)
    project = Project(kept / "matrix.yaml", layout=tmp_path / "oci", cache=tmp_path / "cache", remotes=remotes)
    (built,) = project.build([project.cell("kept")], frozen=True)
    assert built.image.digest == (kept / "digest").read_text().strip()


def test_every_kind_of_entry_opens_whole(kept):
    assert lock_text(read_lock(kept / "every-entry.json")) == (kept / "every-entry.json").read_text()
