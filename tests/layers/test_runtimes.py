"""Real runtimes take layers whose wheels were passed through and whose Debian is not the lowest, and agree."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from benchmark.daemons import docker_daemon, free_address, program, reference_registry, serving
from envkiln.store.cache import Cache
from envkiln.tools import tool
from support.workspace import Workspace

pytestmark = [pytest.mark.slow, pytest.mark.mirrors, pytest.mark.needs("docker-registry")]

LISTING = "cd {}; find opt/conda usr/bin -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum"
CONTAINERD = """\
version = 2
root = "{folder}/root"
state = "{folder}/state"
disabled_plugins = ["io.containerd.internal.v1.opt"]
grpc.address = "{folder}/socket"
[plugins."io.containerd.grpc.v1.cri".containerd]
discard_unpacked_layers = true
"""


def said(*words):
    return subprocess.check_output(words, text=True).strip()


def pull_as_kubelet(socket, image):
    """Only a pull through the CRI heeds the setting. Its request is one gRPC frame with two nested fields."""
    spec = b"\n%c%s" % (len(image), image.encode())
    request = b"\n%c%s" % (len(spec), spec)
    curl = [
        "curl",
        "--silent",
        "--http2-prior-knowledge",
        "--noproxy",
        "*",
        "--unix-socket",
        socket,
        "--data-binary",
        "@-",
    ]
    curl += ["-H", "content-type: application/grpc", "http://localhost/runtime.v1.ImageService/PullImage"]
    assert b"sha256:" in subprocess.check_output(curl, input=len(request).to_bytes(5) + request)


@pytest.fixture(scope="module", params=["gzip", "zstd"])
def pushed(request, tmp_path_factory, cache_path):
    """The workspace, the image's reference, and what its files hash to in envkiln's own sandbox."""
    workspace = Workspace(tmp_path_factory.mktemp("runtimes"), cache_path)
    workspace.write("matrix.yaml", "environments:\n  one: {python: 3.12, conda_cli: false, pip: [scipy]}\n")
    workspace.edit("pip:", f"compression: {request.param}, pip:")
    with reference_registry(tmp_path_factory.mktemp("registry"), address := free_address()):
        (built,) = workspace.json("build", "--push", address)
        labels = [layer["holds"] for layer in built["layers"]]
        assert labels.index("debian-12") > next(n for n, label in enumerate(labels) if label.startswith("scipy"))
        yield workspace, f"{address}/one:py3.12-cpu", workspace.shell("one", LISTING.format("/"))


@pytest.mark.needs("zstd")
def test_gnu_tar(pushed, tmp_path):
    project = pushed[0].project
    for layer in project.images.last(project.cells()[0]).layers:
        subprocess.run(["tar", "-xf", layer.path, "-C", tmp_path], check=True)
    assert said("sh", "-c", LISTING.format(tmp_path)) == pushed[2]


@pytest.mark.needs("docker", "dockerd")
def test_docker(pushed):
    """zstd takes Docker 23 or later."""
    with docker_daemon() as docker:
        docker("pull", pushed[1])
        assert docker.run(pushed[1], "sh", "-c", LISTING.format("/")) == pushed[2]


@pytest.mark.needs("podman")
def test_podman(pushed):
    with TemporaryDirectory(prefix="podman-") as folder:
        podman = ["podman", f"--root={folder}/root", f"--runroot={folder}/run", "--storage-driver=overlay"]
        try:
            said(*podman, "pull", "--tls-verify=false", pushed[1])
            assert said("sh", "-c", LISTING.format(said(*podman, "image", "mount", pushed[1]))) == pushed[2]
        finally:
            subprocess.run([*podman, "image", "unmount", "--all"], capture_output=True)
            subprocess.run(["umount", "--quiet", "--recursive", f"{folder}/root/overlay"], capture_output=True)


@pytest.mark.needs("containerd", "ctr", "curl")
def test_containerd_that_discards_what_it_has_unpacked(pushed):
    with TemporaryDirectory(prefix="containerd-") as name:
        folder, image = Path(name), pushed[1]
        (folder / "config.toml").write_text(CONTAINERD.format(folder=folder))
        daemon = [program("containerd"), f"--config={folder}/config.toml"]
        with serving(daemon, folder / "log", (folder / "socket").exists):
            pull_as_kubelet(folder / "socket", image)
            ctr = ["ctr", f"--address={folder}/socket", "--namespace=k8s.io"]
            (root := folder / "mounted").mkdir()
            said(*ctr, "images", "mount", image, root)
            try:
                assert said("sh", "-c", LISTING.format(root)) == pushed[2]
            finally:
                said(*ctr, "images", "unmount", root)
            manifest = json.loads(said(tool("crane", Cache(pushed[0].cache)), "manifest", image))
            assert manifest["layers"][0]["digest"] not in said(*ctr, "content", "list", "--quiet")


def test_apptainer(pushed, tmp_path, monkeypatch):
    monkeypatch.setenv("APPTAINER_CACHEDIR", str(tmp_path / "cache"))
    apptainer = tool("apptainer", Cache(pushed[0].cache))
    said(apptainer, "build", "--no-https", "--sandbox", tmp_path / "root", f"docker://{pushed[1]}")
    assert said("sh", "-c", LISTING.format(tmp_path / "root")) == pushed[2]
