"""The workflows' own steps, inside the runner's image. All starts from a wheel, in folders that are new."""

import json
import os
import ssl
import subprocess
from functools import partial
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.advisories import advisory, write_zip
from support.forges import FORK_ID
from support.packages import commit, git
from support.registries import PASSWORD, USER, started_reference_registry
from support.workflows import Event, Runner
from support.workspace import CHECKOUT

pytestmark = [pytest.mark.slow, pytest.mark.needs("docker", "dockerd", "docker-registry")]

MATRIX = """\
environments:
  {name}:
    python: 3.12
    conda_cli: false
    bytecode: false
    indexes: [{{url: "{index}/simple", only: [lib]}}]
    pip: [lib]
"""
HOSTILE = "a$(touch${IFS}/tmp/ran)`touch${IFS}/tmp/ran`\";'"
# GitHub's runner needs root in a job's container. GitLab's gets a pod that is locked down, with a read-only home.
USERS = {
    "github": [],
    "gitlab": ["--user=65534", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--env=HOME=/usr/share"],
}


@pytest.fixture(scope="module")
def hub(tmp_path_factory, crane, docker):
    """A registry with TLS and a password. Its `bundle.pem` also has this host's authorities, for the mirrors."""
    with started_reference_registry(tmp_path_factory.mktemp("hub") / "registry", crane, is_secure=True) as started:
        authorities = (Path(ssl.get_default_verify_paths().cafile), started.folder / "ca.pem")
        (started.folder / "bundle.pem").write_text("\n".join(path.read_text() for path in authorities))
        docker("login", started.address, f"--username={USER}", f"--password={PASSWORD}")
        yield started


@pytest.fixture(scope="module")
def envkiln(tmp_path_factory, cache_path, hub):
    """Runs the envkiln of a wheel in a folder, and returns its JSON."""
    uv, folder = find_uv_bin(), tmp_path_factory.mktemp("installed")
    subprocess.run([uv, "build", "--quiet", "--wheel", "--out-dir", folder, CHECKOUT], check=True)
    subprocess.run([uv, "venv", "--quiet", "--no-project", venv := folder / "venv"], cwd=CHECKOUT, check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", venv, *folder.glob("*.whl")], check=True)
    env = os.environ | hub.env | {"ENVKILN_CACHE": str(cache_path), "SSL_CERT_FILE": str(hub.folder / "bundle.pem")}

    def run(cwd, *words):
        done = subprocess.run(
            [venv / "bin/envkiln", *words, "--json"], cwd=cwd, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, envkiln, hub):
    """Where the runner's image is published."""
    envkiln(tmp_path_factory.mktemp("runner"), "ci", "runner-image", f"--to={hub.address}/ml")
    return f"{hub.address}/ml"


def test_the_runners_image_needs_no_download_for_its_helpers(docker, prefix):
    script = """
from envkiln.store.cache import Cache
from envkiln.tools import all_pins, pins_of, tool, tool_specs
from envkiln.tools.apt import apt_root

wanted = [name for name in tool_specs() if set(pins_of(name)) <= set(all_pins())]
assert "crane" in wanted and all(tool(name, Cache()).exists() for name in wanted)
assert (apt_root(Cache()) / "usr/bin/apt-get").exists()
"""
    docker.run(f"{prefix}/envkiln-runner:py3.12-cpu", "python", "-c", script, flags=USERS["gitlab"])


@pytest.mark.parametrize("kind", ["github", "gitlab"])
def test_a_repository_lives_by_its_workflows(kind, envkiln, prefix, hub, docker, forge, repository, tmp_path):
    name, matrix, work = f"on-{kind}", "ml team/images.yaml", tmp_path / "work"
    repository.wheel("lib", "1.0")
    commit(work, {matrix: MATRIX.format(name=name, index=repository.url)})
    elsewhere = [f"--to={prefix}", f"--runner={prefix}/envkiln-runner:py3.12-cpu"] if kind == "github" else []
    envkiln(work, "init", f"--ci={kind}", "-f", matrix, *elsewhere)
    (lock,) = (one["lock"] for one in envkiln(work, "lock", "-f", matrix))
    commit(work, {})
    git(work, "push", forge.bare, "main")

    write_zip(tmp_path / "advisories/PyPI/all.zip", advisory("PYSEC-1", "lib", "1.1"))
    (cache := tmp_path / "cache").mkdir()
    cache.chmod(0o777)
    flags = [
        *USERS[kind],
        f"--volume={hub.folder}/bundle.pem:/bundle.pem:ro",
        f"--volume={tmp_path}/advisories:/advisories:ro",
        *(f"--env={variable}=/bundle.pem" for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")),
        *("--env=PIP_INDEX_URL", "--env=ENVKILN_ADVISORIES=/advisories"),
    ]
    tokens = {"ENVKILN_COMMENT_TOKEN": forge.token("requests"), "ENVKILN_UPDATE_TOKEN": forge.token("requests", "push")}
    secrets = {"REGISTRY_USER": USER, "REGISTRY_PASSWORD": PASSWORD} if kind == "github" else tokens
    own_registry = {"CI_REGISTRY": hub.address, "CI_REGISTRY_IMAGE": prefix}
    own_registry |= {"CI_REGISTRY_USER": USER, "CI_REGISTRY_PASSWORD": PASSWORD}

    def on(event, failing=(), is_empty=False):
        """Return the jobs' logs, by the last word of their names. Most share a cache, to save time."""
        volume = [] if is_empty else [f"--volume={cache}:/var/tmp/envkiln"]
        runner = Runner(docker, forge, tmp_path, [*flags, *volume], secrets)
        jobs = (runner.on_github if kind == "github" else partial(runner.on_gitlab, predefined=own_registry))(event)
        logs = {id.rpartition("-")[2]: job.log for id, job in jobs.items()}
        for short, job in zip(logs, jobs.values(), strict=True):
            assert job.has_passed == (short not in failing), job.log
            assert not (job.folder / "tmp/ran").exists()
            assert not any(secret in job.log for secret in (PASSWORD, *forge.tokens))
        return logs

    def push(branch, **options):
        git(work, "checkout", "-B", branch)
        commit(work, **options)
        git(work, "push", "--force", forge.bare, f"HEAD:refs/heads/{branch}")

    # The main branch publishes what a build on this host gives, and does so again from an empty runner without a build.
    assert list(on(Event("main"))) == ["publish"]
    (built,) = envkiln(work, "build", "-f", matrix)
    assert hub.digest(f"ml/{name}", "py3.12-cpu") == built["digest"]
    git(work, "push", forge.bare, "HEAD:refs/tags/v1")
    repository.requests.clear()
    assert "passed before" in on(Event(tag="v1"), is_empty=True)["publish"] and not repository.requests
    assert hub.digest(f"ml/{name}", "py3.12-cpu-v1") == built["digest"]

    # Pull requests are tested and get one comment. They publish nothing, and neither do their branches.
    for version in ("1.1", "2.0"):
        repository.wheel("lib", version)
    writes, spec = hub.writes(), (work / matrix).read_text()
    request = forge.open(HOSTILE, title=HOSTILE)
    push(HOSTILE, files={matrix: spec.replace("pip: [lib]", "pip: [lib==2.0]")})
    assert not on(Event(HOSTILE))
    assert "envkiln lock" in on(Event(request=request), failing=["test"])["test"]
    envkiln(work, "lock", "-f", matrix)
    push(HOSTILE, files={})
    assert "  passed  " in on(Event(request=request))["test"]
    (comment,) = forge.comments
    assert "| lib |" in comment["body"]
    push("fork", files={matrix: (work / matrix).read_text() + "    checks: {mine: 'false'}\n"})
    assert "failed: feature: mine" in on(Event(request=forge.open("fork", project=FORK_ID)), failing=["test"])["test"]
    assert (len(forge.comments), hub.writes()) == (1, writes)

    # Each schedule opens its own pull request.
    for task, version in (("fix", "1.1"), ("update", "2.0")):
        assert "publish" not in on(Event(schedule=task))
        proposal = forge.requests[-1]
        assert proposal["head"].endswith(f"/{task}") and "failed" not in proposal["title"]
        assert ("PYSEC-1" in proposal["text"]) == (task == "fix")
        assert json.loads(git(forge.bare, "show", f"{proposal['head']}:{lock}"))["pypi"][0]["version"] == version

    # An update that breaks a check is still proposed. GitLab tests it in the merge request's own pipeline.
    git(work, "checkout", "main")
    push("main", files={matrix: spec + "    checks: {old: \"python -c 'import lib; assert lib.VERSION < str(2)'\"}\n"})
    on(Event(schedule="update"), failing=["relock"])
    assert len(forge.requests) == 4 and ("failed" in proposal["title"]) == (kind == "github")
    if kind == "gitlab":
        assert "failed: feature: old" in on(Event(request=proposal), failing=["test"])["test"]
