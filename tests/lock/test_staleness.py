"""Which edits outdate a lock."""

import pytest

from support.made_up import made_up_project
from support.packages import repository_in


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("staleness")
    with repository_in(folder / "repository") as repository:
        for name in ("aa", "bb"):
            repository.conda(name)
            repository.wheel(f"py{name}")
        workspace = made_up_project(folder / "project", repository)
        workspace.write("list.txt", "pyaa\npybb\n")
        workspace.extend("conda: [aa, bb]\npip: [-r list.txt]")
        workspace.envkiln("lock")
    return workspace


@pytest.mark.parametrize(
    ("file", "old", "new", "state"),
    [
        ("matrix.yaml", "[aa, bb]", "[bb, aa, aa]", "current"),
        ("matrix.yaml", "bytecode: false", "bytecode: true", "current"),
        ("matrix.yaml", "bytecode: false", "env: {A: b}\n    labels: {a: b}\n    run: [date]", "current"),
        ("list.txt", "pyaa\n", "# a comment\r\npyaa\r\n", "current"),
        ("list.txt", "pybb", "pybb>0", "stale"),
        ("matrix.yaml", "[aa, bb]", "[aa]", "stale"),
        ("matrix.yaml", "oci:../base", "oci:../other", "stale"),
        ("matrix.yaml", "conda_cli: false", "conda_cli: true", "stale"),
        ("matrix.yaml", "bytecode: false", "apt: [htop]", "stale"),
        ("matrix.yaml", "bytecode: false", "channels: [bioconda]", "stale"),
        ("matrix.yaml", "bytecode: false", "features: [nss]", "stale"),
        ("matrix.yaml", "3.12", "3.11", "missing"),
    ],
)
def test_an_edit(locked, tmp_path, file, old, new, state):
    edited = locked.copy_to(tmp_path)
    edited.write(file, edited.matrix.with_name(file).read_text().replace(old, new).encode())
    project = edited.project
    assert project.lock_state(project.cell("fake")) == state


def test_check_names_the_state_and_writes_nothing(locked, tmp_path):
    edited = locked.copy_to(tmp_path)
    edited.edit("[aa, bb]", "[aa]")
    before = edited.files()
    assert edited.json("lock", "--check", status=1)[0]["state"] == "stale"
    assert edited.files() == before
