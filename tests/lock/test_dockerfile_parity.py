"""A Dockerfile gives the same image under BuildKit as its import does under envkiln, as seen by running both.

Each file in dockerfile_parity/ is a `Case`. A file of its context that starts with `#!` is executable.
"""

import gzip
import json
import os
import subprocess
import threading
from dataclasses import dataclass, field
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.packages import answer, commit, git, tar_bytes
from support.registries import memory_registry
from support.stand_in_bases import DEBIAN, buildkit, load_stand_ins
from support.workspace import Workspace

pytestmark = [
    pytest.mark.slow,
    pytest.mark.needs("docker", "dockerd", "docker-buildx", "git", "micromamba", "mmdebstrap"),
]

CASES = {path.stem: path for path in sorted(Path(__file__).with_name("dockerfile_parity").glob("*.yaml"))}


class ByDesign:
    """All that may differ between the two images. What a base brings and the Dockerfile doesn't name isn't compared."""

    # envkiln has one Python, conda's in /opt/conda, in place of a base's, a venv and a named conda environment. So
    # their folders on PATH differ, their packages are compared in place of their files, and only the minor version
    # of Python must agree.
    PYTHON_PREFIXES = ("/opt/conda/", "/opt/venv/")
    # envkiln sets variables of its own, as a base does. So only those that a case lists are compared, and of PATH the
    # folders that are not the system's.
    SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
    # envkiln puts its init before the entrypoint, or else before the command, so that a signal stops the program.
    INIT = "/usr/local/lib/envkiln/init"
    # envkiln compiles bytecode ahead of time, since a read-only root can't keep any.
    BYTECODE = "__pycache__"
    # envkiln compiles a source in a folder and with a toolchain of its own, so a program's bytes differ. Its mode,
    # its owner and its output don't.
    COMPILED = ("/opt/ngram/bin/ngram",)
    # envkiln may write the user as numbers, which Kubernetes' `runAsNonRoot` needs, and may spell out a default. So
    # the user and the working folder are asked of a container, and only these keys are read from the configuration.
    SETTINGS = ("Entrypoint", "Cmd", "ExposedPorts", "Healthcheck", "StopSignal", "Volumes")


@dataclass
class Case:
    name: str
    context: dict
    output: str
    paths: list
    variables: list
    build_args: dict = field(default_factory=dict)
    repository: dict = field(default_factory=dict)
    apt: list = field(default_factory=list)
    conda: list = field(default_factory=list)
    pip: list = field(default_factory=list)
    labels: list = field(default_factory=list)
    unset: list = field(default_factory=list)
    absent_pip: list = field(default_factory=list)
    absent_paths: list = field(default_factory=list)

    @classmethod
    def named(cls, name):
        return cls(name, **yaml.safe_load(CASES[name].read_text()))

    def write_context(self, folder):
        for name, text in self.context.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)
        git(folder, "init")
        return folder


INSTALLED = """
import glob, importlib.metadata, json, sys
conda = [json.load(open(path)) for path in glob.glob(sys.prefix + "/conda-meta/*.json")]
print(json.dumps({
    "python": "%d.%d" % sys.version_info[:2],
    "conda": {each["name"]: each["version"] for each in conda},
    "pip": {each.name: [each.version, each.requires or []] for each in importlib.metadata.distributions()},
}))
"""


@dataclass
class Running:
    """Asks containers of an image about what a case names."""

    docker: object
    image: str
    case: Case

    def facts(self):
        return {
            "output": self.docker.run(self.image),
            "user": self._run("sh", "-c", 'id; getent passwd "$(id -u)"; pwd').splitlines(),
            "settings": self._settings(),
            "variables": self._variables(),
            "files": self._files(),
            "apt": self._debian_packages(),
            **self._python_packages(),
        }

    def _run(self, program, *words, flags=()):
        return self.docker.run(self.image, *words, flags=[f"--entrypoint={program}", *flags])

    def _settings(self):
        config = json.loads(self.docker("image", "inspect", self.image))[0]["Config"]
        for key in ("Entrypoint", "Cmd"):
            config[key] = [word for word in config.get(key) or () if word != ByDesign.INIT]
        labels = {name: (config.get("Labels") or {}).get(name) for name in self.case.labels}
        return {key: config.get(key) or None for key in ByDesign.SETTINGS} | {"Labels": labels}

    def _variables(self):
        found = dict(entry.split("=", 1) for entry in self._run("env", "-0").split("\0") if entry)
        path = [
            folder
            for folder in found["PATH"].split(":")
            if folder not in ByDesign.SYSTEM_PATH and not folder.startswith(ByDesign.PYTHON_PREFIXES)
        ]
        return {name: found[name] for name in (*self.case.variables, *self.case.unset) if name in found} | {
            "PATH": path
        }

    def _files(self):
        script = r"""
            for path; do
                [ -e "$path" ] || continue
                find "$path" -name "$0" -prune -o -printf '%p\t%y %m %U:%G %l\t' \
                    \( -type f -exec sh -c 'sha256sum <"$0"' {} \; -o -printf '-\n' \)
            done
        """
        paths = [*self.case.paths, *self.case.absent_paths]
        listing = self._run("sh", "-ec", script, ByDesign.BYTECODE, *paths, flags=["--user=0"])
        rows = (line.split("\t") for line in listing.splitlines())
        return {path: (status, None if path in ByDesign.COMPILED else content) for path, status, content in rows}

    def _debian_packages(self):
        if not self.case.apt:
            return {}
        listing = self._run("dpkg-query", "--show", r"--showformat=${Package} ${Version}\n", *self.case.apt)
        return dict(line.split() for line in listing.splitlines())

    def _python_packages(self):
        if not self.case.pip:
            return {"conda": {}, "pip": {}}
        found = json.loads(self._run("python", "-c", INSTALLED))
        installed = {canonicalize_name(name): each for name, each in found["pip"].items()}
        markers = {"python_version": found["python"], "python_full_version": f"{found['python']}.0", "extra": ""}
        pip, waiting = {}, [*self.case.pip, *self.case.absent_pip]
        while waiting:
            if (name := canonicalize_name(waiting.pop())) in installed and name not in pip:
                pip[name], lines = installed[name]
                needs = map(Requirement, lines)
                waiting += [need.name for need in needs if not need.marker or need.marker.evaluate(markers)]
        conda = {name: version for name, version in found["conda"].items() if name in self.case.conda}
        return {"python": found["python"], "conda": conda, "pip": pip}


class FilesAndGit(SimpleHTTPRequestHandler):
    """A shallow clone needs git's smart protocol."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        repository, found, _ = self.path.partition("/info/refs?")
        if not found:
            return super().do_GET()
        refs = b"001e# service=git-upload-pack\n0000" + self._upload_pack(repository, b"", "--advertise-refs")
        return answer(self, 200, refs, {"Content-Type": "application/x-git-upload-pack-advertisement"})

    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"]))
        pack = self._upload_pack(self.path.removesuffix("/git-upload-pack"), request)
        answer(self, 200, pack, {"Content-Type": "application/x-git-upload-pack-result"})

    def _upload_pack(self, repository, request, *flags):
        command = ["git", "upload-pack", "--stateless-rpc", *flags, self.translate_path(repository)]
        env = os.environ | {"GIT_PROTOCOL": self.headers.get("Git-Protocol", "")}
        return subprocess.run(command, input=request, env=env, capture_output=True).stdout


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, code = tmp_path_factory.mktemp("served"), Case.named("sources").repository
    commit(repository := folder / "ngram.git", code)
    git(repository, "tag", "v1.0")
    commit(repository, {name: text.replace("1.0", "2.0") for name, text in code.items()})
    (folder / "corpus-v2.txt").write_text("the cat sat on the mat\n")
    (folder / "stopwords.tar.gz").write_bytes(gzip.compress(tar_bytes({"stopwords/en.txt": b"a\nthe\n"})))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(FilesAndGit, directory=folder)) as started:
        threading.Thread(target=started.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{started.server_port}"
        started.shutdown()


@pytest.fixture(scope="module")
def bases(tmp_path_factory, cache_path, docker, crane):
    """The daemon has the stand-ins, and this registry has the one that envkiln pulls too."""
    load_stand_ins(docker, cache_path)
    with memory_registry(tmp_path_factory.mktemp("bases") / "registry", crane) as registry:
        docker("tag", DEBIAN, name := f"{registry.address}/platform/debian:13")
        docker("push", name)
        yield registry


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return Case.named(request.param)


@pytest.fixture(scope="module")
def build_args(case, server, bases):
    addresses = {"server": server, "registry": bases.address}
    return [f"--build-arg={name}={value.format(**addresses)}" for name, value in case.build_args.items()]


@pytest.fixture(scope="module")
def under_buildkit(tmp_path_factory, docker, case, build_args):
    context = case.write_context(tmp_path_factory.mktemp(case.name))
    buildkit(docker, context, f"--tag=buildkit/{case.name}", *build_args)
    return Running(docker, f"buildkit/{case.name}", case).facts()


def test_buildkit_makes_what_the_case_says(case, under_buildkit):
    """Otherwise two images could agree by both lacking something."""
    assert under_buildkit["output"] == case.output
    assert set(under_buildkit["apt"]) == set(case.apt)
    assert set(under_buildkit["conda"]) == set(case.conda)
    assert set(under_buildkit["pip"]) & {*case.pip, *case.absent_pip} == set(case.pip)
    assert set(under_buildkit["variables"]) == {*case.variables, "PATH"}
    assert set(under_buildkit["files"]) & {*case.paths, *case.absent_paths} == set(case.paths)
    assert all(under_buildkit["settings"]["Labels"].values())


def test_the_import_gives_the_same_image(tmp_path, cache_path, docker, bases, case, build_args, under_buildkit):
    workspace = Workspace(case.write_context(tmp_path / case.name), cache_path, bases.env | docker.env)
    workspace.envkiln("import", "Dockerfile", *build_args)
    workspace.envkiln("build")
    workspace.envkiln("export", "--load=docker")
    (cell,) = workspace.project.cells()
    assert Running(docker, cell.name, case).facts() == under_buildkit
