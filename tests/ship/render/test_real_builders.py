"""Real BuildKit and real Apptainer build what `render` writes, on a Debian made here."""

import functools
import gzip
import json
import os
import shutil
import ssl
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from envkiln.base.hashing import file_sha256
from envkiln.model.closure import base_names, debian_closure
from envkiln.store.cache import Cache
from envkiln.store.fetch.mirrors import debian_mirror
from envkiln.tools import tool
from support.packages import repository_in, tar_bytes
from support.registries import memory_registry
from support.workspace import Workspace

pytestmark = [pytest.mark.slow, pytest.mark.needs("mmdebstrap", "micromamba")]

CELL, FOLDER = "small:py3.12-cpu", "small/py3.12-cpu.amd64"
AWKWARD = """it's "$HOME" `id` \\ {{ BASE }} ${PATH} %post #"""
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
LABEL = AWKWARD.replace("{{", "{")
LINES = f"{AWKWARD.replace('{PATH}', '{0}')}\n%post\nBootstrap: docker\nRUN false\\\n"
PACKAGES = """
import importlib.metadata as m, json, glob, subprocess
conda = [json.load(open(path)) for path in glob.glob("/opt/conda/conda-meta/*.json")]
debian = subprocess.check_output(["dpkg-query", "-Wf", "${Package} ${Version}\\n"], text=True)
print(json.dumps({
    "conda": sorted([each["name"], each["version"], each["build"]] for each in conda),
    "pypi": {each.name.lower(): each.version for each in m.distributions() if each.name},
    "debian": dict(line.split() for line in debian.splitlines()),
}))
"""


def matrix(sha256):
    packed = {"url": "$SERVER/code.tar.gz", "sha256": sha256, "patches": "fix.patch", "only": "word"}
    script = 'mkdir "$DESTDIR/opt"; { cat /opt/packed/word; printf %s "$1"; } >"$DESTDIR/opt/scripted"'
    scripted = {"path": "tree", "against": "packed", "replaces": "toolz", "args": AWKWARD}
    small = {
        "python": "3.12",
        "conda_cli": False,
        "features": ["nss", "profiler"],
        "apt": ["jq"],
        "conda": ["toolz"],
        "pip": ["six", "GPUtil"],
        "env": {"AWKWARD": AWKWARD.replace("${", "$${")},
        "labels": {"awkward": LABEL.replace("${", "$${")},
        "accounts": {"ada": {"uid": 4321, "home": "/var/lib/ada"}},
        "workdir": "/work in $progress",
        "command": ["printf", "%s", LINES],
        "files": {"/srv/a $folder": "tree", "/etc/it's text": {"text": LINES, "mode": "604", "owner": "4321:4321"}},
        "run": [{"script": 'printf %s "$OWN" >step.txt', "env": {"OWN": LINES}}],
        "sources": {
            "packed": packed | {"builder": "checkout", "prefix": "/opt/packed"},
            "scripted": scripted | {"builder": "script", "script": script},
        },
    }
    return json.dumps({"environments": {"small": small}})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The address of a folder with a tarball in it, and the tarball's hash."""
    with repository_in(tmp_path_factory.mktemp("served") / "files") as served:
        (path := served.folder / "code.tar.gz").write_bytes(
            gzip.compress(tar_bytes({"code/word": b"old\n", "code/unwanted": b""}))
        )
        yield served.url, file_sha256(path)


@pytest.fixture(scope="module")
def rendered(tmp_path_factory, cache_path, server):
    url, sha256 = server
    workspace = Workspace(tmp_path_factory.mktemp("rendered"), cache_path, {"SERVER": url})
    workspace.write("matrix.yaml", matrix(sha256))
    workspace.write("fix.patch", "--- a/word\n+++ b/word\n@@ -1 +1 @@\n-old\n+new\n")
    tree = workspace.write("tree/a program", "#!/bin/sh\necho ran\n").parent
    (tree / "a program").chmod(0o755)
    (tree / "empty").mkdir()
    (tree / "dangling").symlink_to("nowhere")
    workspace.envkiln("lock")
    workspace.envkiln("render")
    return workspace


@pytest.fixture(scope="module")
def arguments(tmp_path_factory, crane, server):
    """Stands in for Docker Hub. The base trusts what this host does, as one behind a proxy must."""
    folder, debian = tmp_path_factory.mktemp("images"), debian_mirror("debian")
    subprocess.run(["mmdebstrap", "--variant=apt", "bookworm", folder / "base.tar", debian], check=True)
    updates = f"deb {debian_mirror('debian-security')} bookworm-security main\ndeb {debian} bookworm-updates main\n"
    (folder / "updates.list").write_text(updates)
    with tarfile.open(folder / "site.tar", "w", dereference=True) as layer:
        layer.add(ssl.get_default_verify_paths().cafile, "usr/local/share/ca-certificates/host.crt")
        layer.add(folder / "updates.list", "etc/apt/sources.list.d/updates.list")
    with tarfile.open(folder / "micromamba.tar", "w", dereference=True) as layer:
        layer.add(shutil.which("micromamba"), "bin/micromamba")
    with memory_registry(folder / "registry", crane) as registry:
        base, micromamba = (f"{registry.address}/{name}:local" for name in ("base", "micromamba"))
        for image, layers in {base: ["base.tar", "site.tar"], micromamba: ["micromamba.tar"]}.items():
            registry.crane("append", "--new_tag", image, *(f"--new_layer={folder / layer}" for layer in layers))
            registry.crane("mutate", "--set-platform=linux/amd64", image)
        yield {"BASE": base, "MICROMAMBA": micromamba, "SERVER": server[0]}


def assert_as_specified(workspace, run):
    """`run` takes a command, and returns what it prints in the image."""
    cell = workspace.project.cell(CELL)
    lock = workspace.project.locks.current(cell)
    found = json.loads(run("python", "-c", PACKAGES))
    assert found["conda"] == sorted([package.name, package.version, package.build] for package in lock.conda)
    pypi = [*lock.pypi, *(source.sdist for source in lock.sources if source.sdist)]
    assert {package.name for package in pypi} == {"six", "gputil"}
    assert {package.name: package.version for package in pypi}.items() <= found["pypi"].items()
    debs = debian_closure([*base_names(lock.rules, lock.os, lock.debian), "jq"], lock.debian)
    assert {deb.name: deb.version for deb in debs}.items() <= found["debian"].items()
    assert "gcc" not in found["debian"]

    assert len(cell.spec.checks) == 2
    for check in cell.spec.checks.values():
        run("bash", "-euc", f'cd "$(mktemp -d)"\n{check.script}')

    assert run("printenv", "AWKWARD") == AWKWARD + "\n"
    assert run("cat", "/etc/it's text", "/work in $progress/step.txt") == LINES * 2
    assert run("/srv/a $folder/a program") == "ran\n"
    assert run("stat", "-c%F", "/srv/a $folder/empty", "/srv/a $folder/dangling") == "directory\nsymbolic link\n"
    assert run("getent", "passwd", "ada") == "ada:x:4321:4321::/var/lib/ada:/bin/bash\n"
    assert "determined files envkiln\n" in run("grep", "^passwd:", "/etc/nsswitch.conf")
    assert run("cat", "/opt/scripted") == f"new\n{AWKWARD}"
    assert run("find", "/opt/packed", "/mnt", "-type", "f") == "/opt/packed/word\n"
    assert run("find", "/opt/conda", "-path", "*/toolz/*.py") == ""


@pytest.mark.needs("docker", "dockerd", "docker-buildx")
def test_buildkit_builds_the_dockerfile_through_the_bake_file(rendered, arguments, docker):
    folder, target = rendered.path / "dockerfiles", {"args": arguments, "network": "host"}
    (folder / "docker-bake.override.json").write_text(json.dumps({"target": {"small-py3_12-cpu-amd64": target}}))
    subprocess.run(
        ["docker-buildx", "bake", "--allow=network.host"], cwd=folder, env=os.environ | docker.env, check=True
    )

    def run(*command):
        done = docker.attempt("run", "--rm", "--network=none", CELL, *command)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert_as_specified(rendered, run)
    assert run() == LINES
    unknown = docker("run", "--rm", "--network=none", "--user=12345", CELL, "bash", "-c", "whoami; echo ~")
    assert unknown.split() == ["uid12345", "/tmp/envkiln-12345"]
    assert run("pwd") == "/work in $progress\n"
    assert run("stat", "-c%a %u:%g", "/etc/it's text") == "604 4321:4321\n"
    assert json.loads(docker("inspect", CELL))[0]["Config"]["Labels"]["awkward"] == LABEL


@pytest.fixture
def home():
    """Not under pytest's folder, which other users can't enter."""
    with tempfile.TemporaryDirectory(prefix="apptainer-") as name:
        if not os.geteuid():
            shutil.chown(name, NOBODY["user"], NOBODY["group"])
        yield Path(name)


@pytest.mark.needs("fakeroot")
def test_apptainer_builds_the_definition_for_an_ordinary_user(rendered, arguments, home):
    program = tool("apptainer", Cache(home / "tools"))
    shutil.copytree(rendered.path / "dockerfiles", folder := home / "dockerfiles")
    env = dict.fromkeys(["HOME", "APPTAINER_CACHEDIR", "APPTAINER_CONFIGDIR", "APPTAINER_TMPDIR"], str(home))
    env |= {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
    env["PATH"] = f"{program.parent}:/usr/bin:/bin"

    def apptainer(*words):
        user = {} if os.geteuid() else NOBODY
        done = subprocess.run([program, *words], cwd=folder, env=env, capture_output=True, **user)
        assert done.returncode == 0, f"{done.stdout[-4000:].decode()}\n{done.stderr[-4000:].decode()}"
        return done.stdout.decode()

    settings = [f"--build-arg={name}={value}" for name, value in arguments.items()]
    apptainer("build", "--sandbox", "--no-https", *settings, image := home / "image", f"{FOLDER}/Apptainer.def")
    flags = ["--contain", "--no-home", "--cleanenv", "--pwd=/", image]
    assert_as_specified(rendered, functools.partial(apptainer, "exec", *flags))
    assert apptainer("run", *flags) == LINES
    assert json.loads(apptainer("inspect", "--json", image))["data"]["attributes"]["labels"]["awkward"] == LABEL
