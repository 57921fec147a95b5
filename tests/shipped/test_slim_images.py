"""Slim images of real packages, and the example `serve` under Docker."""

import json
import shutil
import tarfile
import time

import pytest

from support.workspace import CHECKOUT, Workspace

pytestmark = [pytest.mark.slow, pytest.mark.mirrors]

SUPPORT = CHECKOUT / "tests/support"
SERVE = ("-f", "environments/examples/serve.yaml")
TEXTS = ["This is an example sentence", "The quick brown fox jumps over the lazy dog near the river"]
REQUEST = """
import json, sys, urllib.request as web
asked = web.Request("http://127.0.0.1:8000/embed", json.dumps({"texts": sys.argv[1:]}).encode())
asked.add_header("Content-Type", "application/json")
print(web.urlopen(asked).read().decode())
"""


def slim_cell(workspace, keys):
    workspace.write("matrix.yaml", f"environments:\n  api: {{python: 3.12, slim: true, {keys}}}\n")
    return workspace.json("build")[0]


def untrue_records(workspace):
    return workspace.envkiln("run", "api", "--", "python", "-c", (SUPPORT / "untrue_records.py").read_text()).stdout


@pytest.fixture(scope="module")
def api(tmp_path_factory, cache_path):
    workspace = Workspace(tmp_path_factory.mktemp("api"), cache_path)
    return workspace, slim_cell(workspace, "pip: [fastapi, uvicorn]")


def test_a_fastapi_image_is_under_70_mb_and_has_nothing_for_building(api):
    workspace, built = api
    assert built["size"] < 70_000_000
    paths = set()
    for layer in workspace.project.images.last(workspace.project.cells()[0]).layers:
        with tarfile.open(layer.path) as archive:
            paths.update(member.name for member in archive if not member.isdir())
    names = {path.rpartition("/")[2] for path in paths}
    assert not names & {"apt-get", "dpkg", "pip3", "conda", "Python.h", "changelog.Debian.gz", "bash.1.gz"}
    assert not [name for name in names if name.startswith(".wh.") or name.endswith((".a", ".whl"))]
    assert {"usr/share/doc/bash/copyright", "usr/share/common-licenses/GPL-3"} < paths


def test_its_records_are_true_and_the_judges_agree(api):
    workspace, _ = api
    assert not untrue_records(workspace)
    assert not workspace.json("audit", "api")["findings"]
    purls = {one.get("purl", "") for one in json.loads(workspace.envkiln("sbom", "api").stdout)["components"]}
    names = {purl.partition("@")[0] for purl in purls}
    assert {"pkg:deb/debian/libc6", "pkg:pypi/fastapi"} < names
    assert not [name for name in names if name.endswith(("/apt", "/dpkg", "/pip"))]
    assert "libapt" not in workspace.shell("api", "ldconfig -p")
    workspace.envkiln("test", "--profile", "kubernetes")


def test_it_is_still_an_ordinary_system(api):
    script = """
        whoami; touch ~/file; TZ=US/Eastern date -d @0 +%H; tini -s -- ps -p $$ -o comm=
        python -c 'import setuptools, ssl, sysconfig; print(len(ssl.create_default_context().get_ca_certs()) > 100)'
        openssl verify "$(ls /etc/ssl/certs/ISRG*.pem | head -1)" >/dev/null
    """
    assert api[0].shell("api", script, "--user", "12345").split() == ["uid12345", "19", "bash", "True"]


def test_packages_that_import_their_own_tests_and_docs_work_and_steps_have_pip(workspace, repository):
    workspace.write("late/late-1.0-py3-none-any.whl", repository.wheel("late").read_bytes())
    keys = "os: debian-13, bytecode: false, apt: [git], pip: [numpy==2.2.6, botocore], files: {/late: late}"
    slim_cell(workspace, f"{keys}, run: ['pip install --no-index /late/*.whl']")
    assert not untrue_records(workspace)
    script = """
        python -c 'import botocore.client, botocore.docs, late, numpy.testing'; git init -q /tmp/new
        find /opt/conda -path '*/numpy/*/tests/test_*.py' -o -name pip
    """
    assert not workspace.shell("api", script)
    workspace.edit("pip install --no-index /late/*.whl", "apt-get update || true")
    assert "`apt: [apt]`" in workspace.envkiln("build", status=2).stderr
    workspace.edit("[git]", "[git, apt]")
    workspace.edit("apt-get update || true", "apt-get check && dpkg --verify bash")
    workspace.envkiln("build")


@pytest.fixture(scope="module")
def served(tmp_path_factory, cache_path, docker):
    """The example's image in Docker, and the embeddings that it must give."""
    from huggingface_hub import snapshot_download

    workspace = Workspace(tmp_path_factory.mktemp("serve"), cache_path)
    shutil.copytree(CHECKOUT / "environments/examples", workspace.path / "environments/examples")
    (built,) = workspace.json("build", *SERVE, "--relock-missing")
    workspace.envkiln("test", *SERVE, "--profile", "kubernetes")
    workspace.envkiln("export", *SERVE, "--load=docker", env=docker.env)
    files, weights = ["vocab.txt", "model.safetensors"], workspace.path / "weights"
    snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=files, local_dir=weights)
    command = ["python", "-c", (SUPPORT / "minilm.py").read_text(), "/weights", *TEXTS]
    expected = docker.run(built["cell"], *command, flags=["--user=0", f"--volume={weights}:/weights:ro"])
    return built["cell"], json.loads(expected)


@pytest.mark.needs("docker", "dockerd")
@pytest.mark.parametrize(
    ("flags", "uid"), [([], "10001"), (["--read-only", "--user=54321:777", "--cap-drop=ALL"], "54321")]
)
def test_serve_answers_with_the_right_embedding_and_no_network_and_stops_on_sigterm(served, docker, flags, uid):
    image, expected = served
    container = docker("run", "--detach", "--network=none", *flags, image)

    def state():
        return json.loads(docker("inspect", container))[0]["State"]

    try:
        while (now := state())["Health"]["Status"] != "healthy":
            assert now["Running"] and now["Health"]["Status"] == "starting", docker.attempt("logs", container)
            time.sleep(0.2)
        assert docker("exec", container, "stat", "-c", "%u", "/proc/1") == uid
        answer = json.loads(docker("exec", container, "python", "-c", REQUEST, *TEXTS))["embeddings"]
        assert answer == [pytest.approx(row, abs=1e-5) for row in expected]
        docker("stop", "--time=5", container)
        # Docker's SIGKILL would give 137. uvicorn ends by raising the signal again.
        assert state()["ExitCode"] in (0, 143)
        assert "Application shutdown complete" in docker.attempt("logs", container).stderr
    finally:
        docker("rm", "--force", container)
