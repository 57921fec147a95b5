"""Every edit that a user can make to a project, on made-up packages."""

import gzip
import hashlib
import json
import shutil
from dataclasses import dataclass, field
from functools import partial, reduce

import trustme

from support.packages import commit, git, tar_bytes
from support.workspace import Workspace

SHELL, PLAIN = "environments/shell", "environments/plain"
"""Steps and sources run in the first. Nothing runs in the second, so it can be for any platform."""
CODE = f"{SHELL}/sources/code"
_SHOW = (
    "set +u; mkdir -p $DESTDIR$PREFIX; cp -a . $DESTDIR$PREFIX/code; "
    '{ echo "$* $MODE $CUDAARCHS $CC"; shopt -s globstar; echo /opt/**; }'
)
_RECORD = f"{_SHOW} >$DESTDIR$PREFIX/seen"
_TARBALLS = [tar_bytes({"top/a": text}) for text in ("one", "two")]


def start():
    code = {"path": "code", "builder": "script", "script": _RECORD, "prefix": "/app", "cuda": True}
    shell = {"cuda": "12.4", "conda": ["tool"], "pip": ["lib", "-r list.txt"], "features": ["site"]}
    shell |= {"files": {"/tree": "tree"}, "sources": {"code": code}, "run": ["cat /tree/a /app/code/a >/both"]}
    defaults = {"base": "oci:../base", "python": "3.12", "conda_cli": False, "bytecode": False}
    return {"defaults": defaults, "environments": {"shell": shell, "plain": {}}}


def values(url):
    """By its path in the matrix, what a key may be set to. With None it is left out."""
    tarballs = [
        {"url": f"{url}/{number}.tar", "sha256": hashlib.sha256(data).hexdigest()}
        for number, data in enumerate(_TARBALLS)
    ]
    taken = {"builder": "checkout", "prefix": "/taken"}
    return {
        "defaults/base": ["oci:../base", "oci:../other-base"],
        "defaults/labels": [None, {"a": "1"}, {"a": "2"}],
        f"{PLAIN}/python": ["3.11", "3.12", ["3.11", "3.12"]],
        f"{PLAIN}/platform": ["linux/amd64", "linux/arm64"],
        f"{PLAIN}/pytorch": [None, "2.4", "2.5"],
        f"{PLAIN}/tensorflow": [None, "2.18"],
        f"{PLAIN}/jax": [None, "0.4"],
        f"{PLAIN}/from_pypi": [None, ["jax"]],
        f"{PLAIN}/conda_cli": [False, True],
        f"{PLAIN}/compression": ["gzip", "zstd"],
        f"{PLAIN}/slim": [False, True],
        f"{PLAIN}/awaits": [None, ["tree"]],
        f"{PLAIN}/exclude": [None, [{"python": "3.11", "jax": "0.4"}]],
        f"{PLAIN}/include": [None, [{"python": "3.12", "env": {"INCLUDED": "1"}}]],
        f"{PLAIN}/entrypoint": [None, ["env"], []],
        f"{PLAIN}/ports": [None, [80], ["53/udp"]],
        f"{PLAIN}/volumes": [None, ["/data"]],
        f"{PLAIN}/healthcheck": [
            None,
            "none",
            {"command": ["true"], "interval": "5s", "timeout": "1s", "retries": 2},
            {"command": "true", "start_period": "1m", "start_interval": "1s"},
        ],
        f"{SHELL}/certificates": [None, ["authority.pem"]],
        f"{PLAIN}/stop_signal": [None, "SIGINT"],
        f"{PLAIN}/when": [None, [{"if": {"python": "3.5"}, "refuse": {"why": "is too old", "hint": "take 3.12"}}]],
        f"{PLAIN}/models": [
            None,
            ["acme/tiny"],
            [{"repo": "acme/tiny", "revision": "old"}],
            [{"repo": "acme/tiny", "only": ["*.onnx"]}],
        ],
        f"{PLAIN}/uses": [None, ["compile"]],
        f"{PLAIN}/user": [None, "1000", "root"],
        f"{PLAIN}/command": [None, ["bash"], ["bash", "-l"]],
        f"{PLAIN}/checks": [None, {"a": {"script": "true", "env": {"A": "1"}, "user": "root", "gpu": True}}],
        f"{PLAIN}/pip_dependencies_of": [None, ["wrapper"]],
        f"{PLAIN}/pip_exclude": [None, ["inner"]],
        f"{PLAIN}/pip_overrides": [None, ["inner==1.0"]],
        f"{PLAIN}/exclude_newer": [None, "2100-01-01"],
        f"{PLAIN}/as_of": [None, "2100-01-01"],
        f"{PLAIN}/from": [
            None,
            "environment.yml",
            {"file": "environment.yml", "without": ["aa"], "keep_channels": True},
            {"file": "pyproject.toml", "also": ["environment.yml"]},
            {"file": "pyproject.toml", "extras": ["more"]},
            {"file": "pyproject.toml", "groups": ["dev"]},
        ],
        "environments/beside": [None, {"base_python": True, "python": "3.12", "pip": ["lib"]}],
        "environments/child": [None, {"extends": "shell", "pip": ["wrapper"]}],
        f"{SHELL}/cuda": ["none", "12.1", "12.4"],
        f"{SHELL}/sm": [None, [70], [70, 80]],
        f"{SHELL}/conda": [["tool"], ["tool", "aa=1.0"], ["tool", "aa=2.0"]],
        f"{SHELL}/channels": [None, *([f"{url}/{part}/channel"] for part in ("staging", "prod"))],
        f"{SHELL}/indexes": [
            None,
            *([f"{url}/{part}/simple"] for part in ("staging", "prod")),
            *([{"url": f"{url}/prod/simple", "only": [name]}] for name in ("lib", "other")),
        ],
        f"{SHELL}/pip": [["lib", "-r list.txt"], ["lib", "-r list.txt", "wrapper"]],
        f"{SHELL}/features": [["site"], [{"site": {"word": "two"}}], [{"site": {"word": "three"}}]],
        f"{SHELL}/env": [None, {"MODE": "1"}, {"MODE": "2"}],
        f"{SHELL}/prepend": [None, {"PATH": ["/one"]}, {"PATH": ["/two"]}],
        f"{SHELL}/workdir": [None, "/one", "/two"],
        f"{SHELL}/accounts": [
            None,
            *(
                {"me": {"uid": 1000, "gid": 1000, "home": "/home/me"} | more}
                for more in (
                    *({}, {"uid": 7}, {"gid": 7}, {"home": "/me"}),
                    *({"group": "us"}, {"shell": "/bin/sh"}, {"skeleton": True}),
                )
            ),
        ],
        f"{SHELL}/files": [
            {"/tree": "tree"} | more
            for more in (
                {},
                {"/x": "tree/a"},
                {"/x": {"from": "code/a"}},
                {"/x": {"text": "one\n"}},
                {"/x": {"text": "one\n", "mode": "600"}},
                {"/x": {"text": "one\n", "owner": "1:1"}},
                {"/x": {"link": "tree"}},
                *({"/x": {"url": tarball["url"]}} for tarball in tarballs),
                {"/x": tarballs[0] | {"mode": "600", "owner": "1:1"}},
                {"/x": {"from": "tree", "exclude": ["a"], "include": ["*"]}},
            )
        ],
        f"{SHELL}/when": [
            None,
            *([{key: {"cuda": "12"}, "env": {"WHEN": "1"}}] for key in ("if", "unless")),
        ],
        f"{SHELL}/run": [
            ["cat /tree/a /app/code/a >/both"],
            *([{"script": "echo $A ${MODE-} $PWD $PATH >/said", "env": {"A": word}}] for word in "12"),
            [{"script": "echo $A ${MODE-} $PWD $PATH >/said", "env": {"A": "1"}, "network": True}],
            *([{"script": "echo /tree/* >/said", "reads": paths}] for paths in ([], ["/tree/a"])),
            *(
                [{"script": "echo $PWD $HOME $UID >/tmp/said", "user": "root", "workdir": to}]
                for to in ("/one", "/two")
            ),
            [{"script": "echo $PWD $HOME $UID >/tmp/said", "user": "7", "secrets": ["EDITS_SECRET"]}],
            *([{"block": "apt_get", "options": {"ospackages": [name]}}] for name in ("aa", "bb")),
        ],
        f"{CODE}/path": ["code", "tree"],
        f"{CODE}/only": [None, ["a"]],
        f"{CODE}/exclude": [None, ["b"]],
        f"{CODE}/include": [None, ["*"]],
        f"{CODE}/overlay": [None, "overlay"],
        f"{CODE}/patches": [None, ["change.patch"]],
        f"{CODE}/script": [_RECORD, f"{_RECORD}; : >$DESTDIR$PREFIX/more"],
        f"{CODE}/args": [None, ["one"], ["two"]],
        f"{CODE}/env": [None, {"MODE": "3"}, {"MODE": "4"}],
        f"{CODE}/secrets": [None, ["EDITS_SECRET"]],
        f"{CODE}/against": [None, ["tool"], ["lib"]],
        f"{CODE}/replaces": [None, ["lib"]],
        f"{CODE}/cuda": [True, False],
        f"{CODE}/toolchain": [
            None,
            {"conda": ["aa"]},
            {"pip": ["inner"]},
            {"gcc": 11},
            {"gcc": 12},
            {"nvcc_without": ["*.a"]},
        ],
        f"{SHELL}/sources/taken": [
            None,
            *(
                taken | {"git": f"../{name}", "ref": ref}
                for name, ref in (("up", "main"), ("fork", "main"), ("up", "old"))
            ),
            *(taken | place for place in tarballs),
            *(taken | {"sdist": f"packed=={version}"} for version in ("1.0", "2.0")),
            taken | {"sdist": "packed==2.0", "prefix": "/moved"},
        ],
    }


TEXTS = {
    "tree/a": ["one\n", "two\n", ""],
    "tree/new/b": [None, "one\n"],
    "code/a": ["one\n", "two\n"],
    "overlay/c": ["one\n", "two\n"],
    "change.patch": [f"--- /dev/null\n+++ b/patched\n@@ -0,0 +1 @@\n+{word}\n" for word in ("one", "two")],
    "authority.pem": [trustme.CA().cert_pem.bytes().decode() for _ in range(2)],
    "list.txt": ["", "pinned==1.0\n", "pinned==2.0\n"],
    "features/site.yaml": [f"options: {{word: one}}\nenv:\n  {name}: ${{{{ word }}}}\n" for name in ("MODE", "OTHER")],
    "environment.yml": [f"dependencies: [tool, aa={version}]\n" for version in ("1.0", "2.0")],
    "pyproject.toml": [
        f'project = {{name = "mine", version = "1", optional-dependencies.more = ["{name}"]}}\n'
        'dependency-groups.dev = ["pinned"]\n'
        for name in ("lib", "inner")
    ],
    "needs.yaml": [None, "own: {when: lib, caches: {LIB_CACHE: .lib}, why: it does}"],
    "fleet.yaml": [None, *(f"nodes: {{a: {{gpu: {gpu}, driver: 550}}}}" for gpu in ("A100", "H100"))],
}

REAL_START = {"environments": {"real": {"python": "3.12", "conda_cli": False, "bytecode": False}}}
_HELLO = {"debian": "bookworm/hello", "builder": "checkout", "prefix": "/hello"}
REAL_VALUES = {
    "environments/real/os": [None, "debian-13"],
    "environments/real/apt": [None, ["tree"]],
    "environments/real/bytecode": [False, True],
    "environments/real/sources": [
        None,
        {"hello": _HELLO},
        {"hello": _HELLO | {"toolchain": {"apt": ["tree"], "nvcc": "12.4"}}},
    ],
}
"""What takes a real Debian or a real Python."""


def stock(repository, folder):
    """All that the edits name."""
    for name in ("tool", "conda", "aa"):
        repository.conda(name)
    repository.conda("aa", "2.0")
    for name in ("lib", "inner", "pinned"):
        repository.wheel(name)
    repository.wheel("pinned", "2.0")
    repository.wheel("wrapper", requires=["inner"])
    repository.wheel("jax", "0.4.0")
    repository.conda("cuda-cudart", "12.0")
    for name, version in (("pytorch", "2.4.0"), ("pytorch", "2.5.0"), ("tensorflow", "2.18.0"), ("jax", "0.4.0")):
        repository.conda(name, version, build="cpu_0")
    for name in ("staging", "prod"):
        (part := repository.part(name)).conda("tool", files={f"share/{name}": name})
        part.wheel("lib", files={f"{name}.py": ""})
    for number, data in enumerate(_TARBALLS):
        (repository.folder / f"{number}.tar").write_bytes(data)
        repository.publish("packed", f"packed-{number + 1}.0.tar.gz", gzip.compress(data, mtime=0))
    commit(folder / "up", {"a": "old"})
    git(folder / "up", "tag", "old")
    commit(folder / "up", {"a": "new"})
    shutil.copytree(folder / "up", folder / "fork")
    commit(folder / "fork", {"a": "forked"})


@dataclass
class Editor:
    workspace: Workspace
    document: dict
    done: list = field(default_factory=list)

    def edits(self, values, texts):
        """One for each value that anything may take."""
        keys = (partial(self.set, path, value) for path, listed in values.items() for value in listed)
        files = (partial(self.save, name, text) for name, listed in texts.items() for text in listed)
        return [*keys, *files, *([self.flip_executable] if texts else [])]

    def set(self, path, value):
        *parents, key = path.split("/")
        table = reduce(dict.__getitem__, parents, self.document)
        is_new = table.get(key) != value
        table.pop(key, None)
        table |= {} if value is None else {key: value}
        self.workspace.write("matrix.yaml", json.dumps(self.document, indent=1).encode())
        return self._noted(is_new, path, value)

    def save(self, name, text):
        path = self.workspace.matrix.parent / name
        is_new = (path.read_text() if path.exists() else None) != text
        path.unlink(missing_ok=True) if text is None else self.workspace.write(name, text.encode())
        return self._noted(is_new, name, text)

    def flip_executable(self):
        path = self.workspace.matrix.with_name("tree") / "a"
        path.chmod(path.stat().st_mode ^ 0o100)
        return self._noted(True, "tree/a", "its mode")

    def _noted(self, is_new, *edit):
        self.done += [edit] if is_new else []
        return is_new
