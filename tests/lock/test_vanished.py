"""`build --relock-missing` and the Make targets never move a package to another version, except Debian's."""

import os
import shutil
import subprocess

import pytest

from support.workspace import CHECKOUT


def withdraw_wheel(repository, path):
    path.unlink()
    repository.publish(path.parent.name, "README", b"")


def relock(workspace, *words, status=0):
    shutil.rmtree(workspace.cache)
    return workspace.envkiln("build", *words, "--relock-missing", status=status).stderr


@pytest.mark.parametrize("kind", ["conda", "pip"])
def test_another_build_is_taken_and_another_version_is_not(made_up, repository, kind):
    def publish(version, build):
        if kind == "conda":
            return repository.conda("tool", version, build=build)
        return repository.wheel("tool", version, tag=f"{build}-none-any")

    withdraw = repository.withdraw if kind == "conda" else lambda path: withdraw_wheel(repository, path)
    first = publish("1.5", "py3")
    made_up.extend(f"{kind}: [tool]")
    made_up.envkiln("lock")
    publish("2.0", "py3")
    withdraw(first)
    before = made_up.lock_file.read_text()
    said = relock(made_up, status=1)
    assert made_up.lock_file.read_text() == before
    assert "`envkiln lock fake:py3.12-cpu --update tool`" in said

    second = publish("1.5", "py312")
    assert "RELOCKED" in relock(made_up)
    assert made_up.locked("conda" if kind == "conda" else "pypi")["tool"] == "1.5"
    withdraw(second)
    made_up.envkiln("lock", "fake:py3.12-cpu", "--update", "tool")
    assert made_up.locked("conda" if kind == "conda" else "pypi")["tool"] == "2.0"


def test_another_build_may_not_move_what_it_needs(made_up, repository):
    repository.conda("native")
    first = repository.conda("tool", depends=["native"])
    made_up.extend("conda: [tool]")
    made_up.envkiln("lock")
    repository.withdraw(first)
    repository.conda("native", "2.0")
    repository.conda("tool", depends=["native>=2"], build="1")
    relock(made_up, status=1)
    assert made_up.locked("conda")["native"] == "1.0"


def test_other_bytes_under_the_same_name_are_no_other_build(made_up, repository):
    repository.wheel("tool")
    made_up.extend("pip: [tool]")
    made_up.envkiln("lock")
    repository.wheel("tool", files={"tool.py": "changed"})
    assert "has different contents" in relock(made_up, status=1)


def test_an_extended_cell_is_mended_with_its_child(with_shell, repository):
    first = repository.conda("tool")
    with_shell.extend("conda: [tool]")
    with_shell.write("matrix.yaml", with_shell.matrix.read_text() + "  team: {extends: fake}\n")
    with_shell.envkiln("lock")
    repository.withdraw(first)
    repository.conda("tool", build="1")
    repository.conda("tool", "2.0")
    assert relock(with_shell, "team").count("tool 1.0 0 → 1.0 1") == 2
    with_shell.envkiln("build", "--frozen")


@pytest.mark.parametrize(
    ("variables", "is_frozen"),
    [
        ("", False),
        ("CI=true", True),
        ("CI=1", True),
        ("CI=false", False),
        ("FROZEN=yes", True),
        ("CI=true FROZEN=0", False),
    ],
)
def test_the_make_targets_are_frozen_in_ci(variables, is_frozen):
    env = {name: value for name, value in os.environ.items() if name not in ("CI", "FROZEN", "MAKEFLAGS")}
    env |= dict(word.split("=") for word in variables.split())
    command = ["make", "--dry-run", "build-cpu", "build-gpu", "cloud"]
    lines = subprocess.check_output(command, cwd=CHECKOUT, env=env, text=True).splitlines()
    assert ["--frozen" in line for line in lines if " build " in line] == [is_frozen] * 3


def test_the_commands_ignore_ci(made_up):
    made_up.envkiln("build", env={"CI": "true"})
    assert made_up.lock_file.exists()
