"""`healthcheck`, from the matrix to the runtimes that act on it."""

import json
import time

import pytest
import yaml
from kubernetes_validate.utils import all_versions, validate

from support.credentials import github_token
from support.made_up import CELL

SECOND = 10**9


def check_of(workspace, cell=CELL):
    return workspace.project.images.current(workspace.project.cell(cell)).settings.get("Healthcheck")


def test_each_form_reaches_the_image_and_a_child_keeps_replaces_or_ends_it(made_up):
    made_up.extend("""
        healthcheck: {command: [env, a b], interval: 1m30.5s, timeout: 1500us, start_period: 0, retries: 2}
    """)
    children = {
        "keeps": "",
        "line": "healthcheck: test -e $HOME || exit 1",
        "compose": "healthcheck: {command: [CMD-SHELL, 'true'], start_interval: .5h}",
        "none": "healthcheck: none",
        "empty": "healthcheck: {command: []}",
    }
    with made_up.matrix.open("a") as matrix:
        matrix.writelines(f"  {name}:\n    extends: fake\n    {line}\n" for name, line in children.items())
    made_up.envkiln("build")
    first = {"Test": ["CMD", "env", "a b"], "Interval": 90_500_000_000, "Timeout": 1_500_000, "Retries": 2}
    assert check_of(made_up) == first
    assert {name: check_of(made_up, f"{name}:py3.12-cpu") for name in children} == {
        "keeps": first,
        "line": {"Test": ["CMD-SHELL", "test -e $HOME || exit 1"]},
        "compose": {"Test": ["CMD-SHELL", "true"], "StartInterval": 1800 * SECOND},
        "none": {"Test": ["NONE"]},
        "empty": {"Test": ["NONE"]},
    }
    made_up.edit("retries: 2", "retries: 3")
    assert "has changed" in made_up.envkiln("export", CELL, "--format=oci-archive", status=2).stderr


@pytest.mark.parametrize(
    "value",
    [
        *(f"{{command: ok, interval: {time}}}" for time in ("30", "1d", "-1s", "999us", "9999999h", "1 s")),
        *("{command: ok, retries: -1}", "{command: ' '}", "{command: [CMD]}", "{command: [CMD-SHELL, a, b]}"),
        *("{interval: 5s}", "{command: none, interval: 5s}", "{command: {a: b}}", "false"),
    ],
)
def test_a_check_that_docker_would_refuse_or_misread_is_refused_at_its_line(made_up, value):
    made_up.extend(f"healthcheck: {value}")
    assert "matrix.yaml:7:" in made_up.envkiln("list", status=2).stderr


def test_the_audit_finds_a_missing_program_and_a_token(with_shell):
    with_shell.extend(f"healthcheck: [bash, -c, 'curl -H \"Authorization: token {github_token()}\" localhost']")
    with_shell.envkiln("build")
    findings = with_shell.project.audit([CELL])[0][2].findings
    assert {("bad-command", "HEALTHCHECK"), ("secret", "healthcheck")} <= {(one.id, one.path) for one in findings}


def test_kubernetes_gets_a_probe_for_the_images_own_command(with_shell, registry):
    with_shell.extend("healthcheck: {command: [bash, -c, 'echo $(id)'], interval: 1500ms, retries: 5}")
    with_shell.envkiln("build")
    with_shell.env |= registry.env | {"ENVKILN_CRANE": str(registry.crane_path)}
    with_shell.envkiln("publish", "--to", registry.address, "--allow-audit-errors")

    def container(*command):
        job = yaml.safe_load(with_shell.envkiln("use", "--on=kubernetes", *command).stdout)
        validate(job, all_versions()[-1], strict=True)
        return job["spec"]["template"]["spec"]["containers"][0]

    limits = {"periodSeconds": 2, "timeoutSeconds": 30, "failureThreshold": 5}
    assert container()["readinessProbe"] == {"exec": {"command": ["bash", "-c", "echo $$(id)"]}, **limits}
    assert "readinessProbe" not in container("--", "python", "train.py")


@pytest.mark.slow
@pytest.mark.needs("docker", "dockerd", "docker-registry")
@pytest.mark.parametrize("way", ["load", "archive", "pull", "derive"])
def test_docker_runs_the_check_however_the_image_came(like_tiny, docker, real_registry, tmp_path, way):
    like_tiny.extend("""
        command: [sleep, "600"]
        healthcheck: {command: "python -c 'open(\\"/tmp/ready\\")'", interval: 200ms, timeout: 20s, retries: 2}
    """)
    like_tiny.envkiln("build", f"--label=way={way}")
    image = "tiny:py3.12-cpu"
    if way == "archive":
        like_tiny.envkiln("export", "--format=docker-archive", "--to", tmp_path / "out")
        docker("load", "--input", *(tmp_path / "out").glob("*.docker.tar"))
    elif way == "pull":
        like_tiny.envkiln("publish", "--to", real_registry.address, env=real_registry.env)
        docker("pull", image := like_tiny.json("use", "--on=kubernetes")["cells"][0]["image"])
    else:
        like_tiny.envkiln("export", "--load=docker", env=docker.env)
    if way == "derive":
        (context := tmp_path / "context").mkdir()
        (context / "Dockerfile").write_text(f"FROM {image}\nENV DERIVED=1\n")
        docker("build", "--tag", image := "derived-check", context, env={"DOCKER_BUILDKIT": "0"})
    container = docker("run", "--detach", "--network=none", image)

    def wait_until(status):
        deadline = time.monotonic() + 120
        while (found := json.loads(docker("inspect", container))[0])["State"]["Health"]["Status"] != status:
            assert time.monotonic() < deadline, found["State"]
        return found

    try:
        assert wait_until("unhealthy")["Config"]["Labels"]["way"] == way
        docker("exec", container, "touch", "/tmp/ready")
        wait_until("healthy")
    finally:
        docker("rm", "--force", container)
