"""Real Docker with its default profile stands for a CI pod. The cache lies on the container's own overlay."""

import json
import os
import subprocess
import sys
import tarfile
from contextlib import contextmanager

import pytest

from envkiln.model.editions import editions
from released.golden.building import Golden, differences
from released.golden.host import lending_hook
from released.golden.stored import Record, unpack_vendor
from released.records import RELEASES, Recorded, digests_of
from released.test_real_locks import GONE
from support.workspace import CHECKOUT, Workspace

pytestmark = [pytest.mark.slow, pytest.mark.mirrors, pytest.mark.needs("docker", "dockerd")]

USERS = {"root": [], "nobody": ["--user=65534", "--cap-drop=ALL", "--security-opt=no-new-privileges"]}
SHIPPED = "train:pytorch2.10-py3.12-cpu"
_SETTINGS = ("PIP_", "CONDA_", "SSL_", "REQUESTS_", "ENVKILN_DEBIAN_")


class Pod:
    """It has this host's system and this checkout, read-only, and a copy of one folder as /tmp/work."""

    def __init__(self, docker, name):
        self.docker, self.name = docker, name

    def attempt(self, *words, folder="."):
        command = [sys.executable, "-m", "envkiln", *words]
        return self.docker.attempt("exec", f"--workdir=/tmp/work/{folder}", self.name, *command)

    def json(self, *words, folder="."):
        done = self.attempt(*words, "--json", folder=folder)
        if done.returncode and GONE in done.stderr:
            pytest.skip(f"not checked: {next(line for line in done.stderr.splitlines() if GONE in line)}")
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)


@pytest.fixture(scope="module")
def empty_image(docker, tmp_path_factory):
    with tarfile.open(path := tmp_path_factory.mktemp("empty") / "root.tar", "w") as archive:
        (folder := tarfile.TarInfo("tmp")).type, folder.mode = tarfile.DIRTYPE, 0o1777
        archive.addfile(folder)
    return docker("import", path)


@pytest.fixture(params=USERS)
def pod(request, docker, empty_image):
    @contextmanager
    def started(folder, **variables):
        system = [path for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/ssl") if os.path.exists(path)]
        lent = {*system, sys.base_prefix, sys.prefix, str(CHECKOUT)}
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        own = {
            name: value for name, value in os.environ.items() if name.startswith(_SETTINGS) or "_proxy" in name.lower()
        }
        lent |= {value for value in own.values() if value.startswith("/") and os.path.isfile(value)}
        env = own | {"HOME": "/tmp", "ENVKILN_CACHE": "/tmp/cache", **variables}
        flags = [*USERS[request.param], "--network=host", "--init", f"--volume={folder}:/given:ro"]
        flags += [*(f"--volume={path}:{path}:ro" for path in lent), *(f"--env={name}={env[name]}" for name in env)]
        name = docker("run", "--detach", *flags, empty_image, "sleep", "infinity")
        try:
            docker("exec", name, "cp", "-R", "/given", "/tmp/work")
            assert docker("exec", name, "stat", "--file-system", "--format=%T", "/tmp") == "overlayfs"
            assert docker.attempt("exec", name, "unshare", "--user", "true").returncode
            yield Pod(docker, name)
        finally:
            docker("rm", "--force", name)

    return started


@pytest.mark.parametrize("edition", sorted(editions()))
def test_each_edition_gives_its_golden_digests(pod, edition, tmp_path):
    record = Record(edition)
    Golden.copied(tmp_path, record.locks())
    unpack_vendor(tmp_path / "vendor")
    hook = lending_hook(tmp_path / "host") / "sitecustomize.py"
    hook.write_text(hook.read_text().replace(str(tmp_path), "/tmp/work"))
    with pod(tmp_path, PYTHONPATH="/tmp/work/host/hook") as inside:
        offline = ("build", "--frozen", "--offline", "--vendor=/tmp/work/vendor", "--file")
        built = {
            matrix: inside.json(*offline, matrix, *(image["cell"] for image in images), folder="project")
            for matrix, images in record.images().items()
        }
    assert not differences(record.images(), built)


@pytest.mark.parametrize("name", ["real", "heavy"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: f"release {path.name}")
def test_recorded_locks_of_real_packages_give_their_digests(pod, release, name, tmp_path):
    project = Recorded.unpacked(release / name, tmp_path / name, None)
    with pod(project.path) as inside:
        assert digests_of(inside.json("build", "--frozen")) == project.released_images()


def test_a_new_project_is_locked_built_run_and_exported(pod, like_tiny, tmp_path):
    (fresh := Workspace(tmp_path / "fresh", None)).write("matrix.yaml", like_tiny.matrix.read_text())
    with pod(fresh.path) as inside:
        checks = {check["name"]: check["detail"] for check in inside.json("doctor")}
        assert checks["sandbox"].startswith("landlock") and checks["locking Debian packages"].endswith("pinned")
        inside.json("lock")
        (built,) = inside.json("build", "--frozen")
        assert built["digest"] == like_tiny.json("build")[0]["digest"]
        assert inside.attempt("run", built["cell"], "--", "python", "-c", "import six; print(6)").stdout == "6\n"
        assert all(inside.json("export", built["cell"], f"--format={one}") for one in ("sif", "sqsh", "oci-archive"))


def test_the_shipped_cpu_cell_has_its_digest_and_passes_for_determined(pod, tmp_path, cache_path):
    (shipped := Workspace(tmp_path / "shipped", cache_path)).path.mkdir()
    for name in ("environments", "files", "libnss_plugin"):
        subprocess.run(["cp", "-R", CHECKOUT / name, shipped.path], check=True)
    with pod(shipped.path) as inside:
        (there,) = inside.json("build", "--frozen", SHIPPED)
        assert there["digest"] == shipped.json("build", "--frozen", SHIPPED)[0]["digest"]
        results = inside.json("test", SHIPPED, "--profile=determined")
    print(there["digest"], *(result for result in results if result["status"] != "passed"), len(results), sep="\n")
    assert sum(result["status"] == "passed" for result in results) > 40
