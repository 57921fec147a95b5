"""`init --ci`. test_workflows.py runs what it writes."""

import subprocess
import sys

import pytest
import yaml

from support.packages import commit, git
from support.workspace import Workspace


def test_it_keeps_the_matrix_and_never_replaces_a_workflow(made_up):
    matrix = made_up.matrix.read_bytes()
    assert ".github/workflows/envkiln.yaml" in made_up.json("init", "--ci=github")["written"]
    assert made_up.json("init", "--ci=github")["written"] == []
    assert made_up.matrix.read_bytes() == matrix

    (made_up.path / ".github/workflows/envkiln.yaml").unlink()
    (made_up.path / ".github/workflows/envkiln-updates.yaml").write_text("mine")
    before = made_up.files()
    assert "envkiln-updates.yaml already exists" in made_up.envkiln("init", "--ci=github", status=2).stderr
    assert made_up.files() == before


def test_it_says_what_is_missing_and_names_every_workflow_in_the_way(workspace):
    git(workspace.path, "init")
    said = workspace.envkiln("init", "--ci=github").stdout
    assert "no git remote `origin`" in said and "envkiln ci login ghcr.io" in said and "qemu" not in said

    git(workspace.path, "remote", "add", "origin", "https://github.com/Acme/Images")
    assert workspace.envkiln("init", "--ci=github", status=2).stderr.count("already exists") == 2
    for path in workspace.path.glob(".github/workflows/*"):
        path.unlink()
    workspace.edit("python: 3.12", "python: 3.12\n    platform: [linux/amd64, linux/arm64]")
    said = workspace.envkiln("init", "--ci=github").stdout
    assert "OWNER" not in said and "add qemu-user-static" in said


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_gitlabs_jobs_fit_into_a_pipeline_that_is_there(workspace, encoding):
    text = "stages: [.pre, lint, ship]\r\nlint: {script: !reference [.a, b]}\r\n".encode(encoding)
    (main := workspace.path / ".gitlab-ci.yml").write_bytes(text)
    assert "local: .gitlab/envkiln.yml" in workspace.envkiln("init", "--ci=gitlab").stdout
    assert main.read_bytes() == text
    assert yaml.safe_load((workspace.path / ".gitlab/envkiln.yml").read_text())[".envkiln"]["stage"] == "lint"
    main.write_bytes("stages:\n\t- lint".encode(encoding))
    assert ".gitlab-ci.yml:2:1" in workspace.envkiln("init", "--ci=gitlab", status=2).stderr


def test_each_matrix_of_a_repository_gets_workflows_at_its_root(workspace):
    commit(workspace.path, {"team a/README": ""}, branch="trunk")
    git(workspace.path, "remote", "add", "origin", "git@github.com:Acme/Images.git")
    workspace.envkiln("init", "--ci=github")
    Workspace(workspace.path / "team a", workspace.cache).envkiln("init", "--ci=github")
    workflows = [yaml.safe_load(path.read_text()) for path in workspace.path.glob(".github/workflows/*")]
    assert len({workflow["name"] for workflow in workflows}) == 4
    assert {one["env"]["MATRIX"] for one in workflows} == {
        "environments/matrix.yaml",
        "team a/environments/matrix.yaml",
    }
    # YAML 1.1 reads the key `on` as true.
    assert {one[True]["push"]["branches"][0] for one in workflows if "push" in one[True]} == {"trunk"}
    images = {job["container"]["image"] for workflow in workflows for job in workflow["jobs"].values()}
    assert all(image.startswith("ghcr.io/acme/images/") for image in images)


@pytest.mark.parametrize(("to", "needs_secrets"), [("ghcr.io/acme", False), ("ghcr.io/acme2/ml", True)])
def test_githubs_jobs_have_a_login_for_each_image_that_they_pull_or_push(workspace, to, needs_secrets):
    git(workspace.path, "init")
    git(workspace.path, "remote", "add", "origin", "https://github.com/Acme/Images")
    workspace.envkiln("init", "--ci=github", f"--to={to}")
    jobs = yaml.safe_load((workspace.path / ".github/workflows/envkiln.yaml").read_text())["jobs"]
    for container in (job["container"] for job in jobs.values()):
        assert container["image"].startswith("ghcr.io/acme/images/") and container["credentials"]
    assert [name for name, job in jobs.items() if "secrets." in str(job)] == ["publish"] * needs_secrets
    assert jobs["publish"]["permissions"]["packages"] == ("read" if needs_secrets else "write")


@pytest.mark.parametrize(
    "words",
    [
        ["--to=localhost:5000"],
        ["--ci=gitlab", "--to=team"],
        ["--ci=github", "--runner=${{ github.head_ref }}"],
        ["--ci=github", "--runner=me:hunter2@localhost:5000/runner"],
        ["--ci=gitlab", "--file=$CI_JOB_TOKEN/matrix.yaml"],
        ["--ci=github", "--file=../matrix.yaml"],
    ],
)
def test_bad_input_writes_nothing(workspace, words):
    assert "hunter2" not in workspace.envkiln("init", *words, status=2).stderr
    assert not workspace.files()


@pytest.mark.slow
@pytest.mark.needs("actionlint", "shellcheck")
@pytest.mark.parametrize(
    "words", [[], ["--to=localhost:5000/ml"], ["--runner=ghcr.io/a/b:1", '--file=it\'s "ü" #1: [a]/m.yaml']]
)
def test_actionlint_and_gitlabs_schema_accept_the_workflows(workspace, words):
    git(workspace.path, "init")
    for kind in ("github", "gitlab"):
        workspace.envkiln("init", f"--ci={kind}", *words)
    files = [".gitlab-ci.yml", *workspace.path.glob(".gitlab/*")]
    for command in (["actionlint"], [sys.executable, "-m", "check_jsonschema", "--builtin-schema=gitlab-ci", *files]):
        done = subprocess.run(command, cwd=workspace.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
