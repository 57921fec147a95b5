"""A refusal says what exists, and its hint has every line that is needed to lock."""

import re

import pytest

from support.stacks import torch_wheel


def test_the_versions_and_pythons_that_exist_are_named_for_conda(made_up, repository):
    for version, python in (("0.7", "3.12"), ("0.8", "3.11"), ("0.9", "3.11")):
        repository.conda("speech", version, depends=[f"python >={python},<{python}.99"])
    made_up.extend("conda: [speech>=0.10]")
    assert (
        "there are speech 0.8 to 0.9 for Python 3.11; 0.7 for Python 3.12" in made_up.envkiln("lock", status=2).stderr
    )


def test_a_release_with_wheels_for_another_python_leads_there(made_up, repository):
    repository.wheel("old", "1.0", tag="cp311-cp311-linux_x86_64")
    repository.wheel("old", "2.0", tag="cp312-cp312-linux_x86_64")
    made_up.extend("pip: [old==1.0]")
    error = made_up.envkiln("lock", status=2).stderr
    assert "old 2.0 for Python 3.12; 1.0 for Python 3.11" in error and "it would work with Python 3.11" in error


def follow_the_hint(workspace):
    hint = workspace.envkiln("lock", status=2).stderr.partition("hint:")[2]
    for key, value in re.findall(r"`(\w+): (.*?)`", hint):
        workspace.matrix.write_text(re.sub(rf"    {key}: .*\n", "", workspace.matrix.read_text()))
        workspace.extend(f"{key}: {value}")
    workspace.envkiln("lock")


@pytest.mark.parametrize("origin", ["", "from_pypi: [pytorch]"])
def test_where_only_a_later_release_has_a_cuda_build_one_hint_gives_all_its_lines(made_up, repository, origin):
    repository.wheel("torch", "2.10.0")
    torch_wheel(repository, "2.11.0", "13.0")
    made_up.extend(f"cuda: 12.8\npytorch: '2.10'\n{origin}")
    follow_the_hint(made_up)
    assert made_up.locked("pypi")["torch"] == "2.11.0"


@pytest.mark.slow
def test_one_hint_locks_pytorch_for_a_gh200(workspace):
    keys = "platform: linux/arm64", "python: 3.12", "cuda: 12.8", "pytorch: '2.10'", "conda_cli: false"
    workspace.write("matrix.yaml", "environments:\n  grace:\n" + "".join(f"    {key}\n" for key in keys))
    # A mirror that has conda's CUDA builds for arm64 locks it as it is.
    first = workspace.start("lock")
    first.communicate()
    if first.returncode:
        follow_the_hint(workspace)
    assert any("cuda" in name for kind in ("conda", "pypi") for name in workspace.locked(kind))
