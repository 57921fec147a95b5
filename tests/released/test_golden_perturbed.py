"""Editing any file outside the editions' place changes no digest of a released edition.

A copy of envkiln has all of those files changed at once. If a test fails, change one at a time to find which:
GOLDEN_PERTURB='src/envkiln/cuda/*' pytest tests/released/test_golden_perturbed.py
"""

import os
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

import pytest

from released.golden.building import differences
from released.golden.offline import offline_builder
from released.golden.perturbing import copy_of_envkiln, files_outside_the_place, grown, perturb, rotated
from released.golden.stored import Record
from released.records import RELEASES, Recorded

HERE = Path(__file__).parent
EDITIONS = [int(release.name) for release in RELEASES]
PROJECTS = [path.parents[1] for number in EDITIONS for path in sorted(HERE.glob(f"{number}/*/releases/matrix.json"))]


@pytest.fixture(scope="module")
def rebuild(tmp_path_factory, bwrap):
    with offline_builder(tmp_path_factory.mktemp("golden"), bwrap) as function:
        yield function


@pytest.fixture(
    scope="module", params=[rotated, pytest.param(grown, marks=pytest.mark.slow)], ids=lambda way: way.__name__
)
def copy(request, tmp_path_factory):
    folder = copy_of_envkiln(tmp_path_factory.mktemp("perturbed"))
    pattern = os.environ.get("GOLDEN_PERTURB", "*")
    files = [path for path in files_outside_the_place(folder) if fnmatch(str(path.relative_to(folder)), pattern)]
    assert files, f"no file outside the editions' place matches {pattern}"
    for path in files:
        perturb(folder, path, request.param)
    return folder


@pytest.fixture(scope="module")
def variables(copy):
    """The variables that make the copy run. They are tried first, since an installed envkiln could win over them."""
    variables = {"PYTHONPATH": str(copy / "src")}
    command = [sys.executable, "-c", "import envkiln; print(envkiln.__file__)"]
    found = subprocess.check_output(command, env=os.environ | variables, cwd=copy, text=True)
    assert Path(found.strip()).is_relative_to(copy)
    return variables


@pytest.mark.parametrize("edition", EDITIONS, ids="edition {}".format)
def test_the_golden_project_gives_its_digests(rebuild, variables, edition, tmp_path):
    record = Record(edition)
    _, images = rebuild(record, tmp_path, **variables)
    found = differences(record.images(), images)
    assert not found, "\n".join(found)


@pytest.mark.parametrize("folder", PROJECTS, ids=lambda folder: f"{folder.name} of release {folder.parent.name}")
def test_nothing_has_changed_since_the_release(variables, folder, tmp_path):
    """These locks have hundreds of real packages' names, and a manifest has the hash of each cell's recipes."""
    project = Recorded.unpacked(folder, tmp_path / "project", tmp_path / "empty-cache")
    project.env = {"ENVKILN_OFFLINE": "1", **variables}
    for manifest in sorted(project.path.glob("releases/**/*.json")):
        matrix = "environments" / manifest.relative_to(project.path / "releases").with_suffix(".yaml")
        cells = {image["cell"] for image in project.read(manifest)["images"]}
        changed = project.json("list", "-f", matrix, "--changed-since", manifest, *cells)
        assert [cell["cell"] for cell in changed] == []
